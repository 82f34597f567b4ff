"""The light field as an array, and the geometry of its views."""
