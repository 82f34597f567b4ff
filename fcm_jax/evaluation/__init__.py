"""From a stored model and a split to scores and a report."""
