"""The windows and pixels that a model learns from."""
