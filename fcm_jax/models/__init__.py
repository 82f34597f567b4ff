"""Pure Flax modules. Nothing here reads a file."""
