"""Scene folders, splits, patches and the TFDS builder."""
