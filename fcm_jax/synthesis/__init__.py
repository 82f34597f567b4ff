"""The renderer of synthetic light fields."""
