"""Scene sets, their labels, their splits and their duplicates."""
