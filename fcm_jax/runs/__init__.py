"""What is stored: configs, checkpoints, saved classifiers and their format versions."""
