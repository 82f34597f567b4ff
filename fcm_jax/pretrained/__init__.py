"""Pretrained backbones, their weights and their features."""
