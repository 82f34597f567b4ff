"""Metrics as sums and counts, figures and HTML reports."""
