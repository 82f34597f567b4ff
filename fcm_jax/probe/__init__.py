"""Frozen features and linear SVMs."""
