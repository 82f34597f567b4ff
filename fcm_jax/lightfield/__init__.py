"""Files to one array, the geometry of views, and label maps."""
