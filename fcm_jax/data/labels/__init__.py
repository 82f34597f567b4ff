"""What labelling tools export: one file for each format, and what masks' values mean."""
