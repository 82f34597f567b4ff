"""From a stored model and a light field to a material map."""
