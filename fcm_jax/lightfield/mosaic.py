"""Finds the grid of a mosaic of views."""

from fcm_jax.lightfield.options import Grid
from fcm_jax.lightfield.types import Picture


def find_mosaic_grid(picture: Picture, lossy: bool) -> Grid | None:
    """Not detected yet: mosaics need --layout and --grid."""
    return None
