"""Backbone weights from files or the hub, and the feature cache."""
