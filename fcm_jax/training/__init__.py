"""Optimiser, steps, devices and the loop."""
