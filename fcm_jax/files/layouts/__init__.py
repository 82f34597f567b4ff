"""The ways in which a light field's views are stored, one layout a file."""
