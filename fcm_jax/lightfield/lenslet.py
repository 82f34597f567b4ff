"""Finds the lenslet pitch of a picture."""

import numpy as np

from fcm_jax.lightfield.options import Grid
from fcm_jax.lightfield.samples import to_grey
from fcm_jax.lightfield.types import Picture


def find_lenslet_grid(picture: Picture, lossy: bool) -> Grid | None:
    """The views per lenslet, or None."""
    grey = to_grey(picture)
    rows, columns = _pitch(grey.T), _pitch(grey)
    return (rows, columns) if rows and columns else None


def _pitch(grey: np.ndarray) -> int:
    lines = grey[:: len(grey) // 200 + 1].astype(np.int16)
    steps = np.abs(np.diff(lines, append=lines[:, -1:])).mean(0)
    best = (1.15, 0)
    for pitch in range(3, 21):
        if len(steps) % pitch == 0 and len(steps) >= 16 * pitch and pitch % 4:
            folded = steps.reshape(-1, pitch)[:-1].mean(0)
            if folded[:-1].max() > 0:
                best = max(best, (folded[-1] / folded[:-1].max(), pitch))
    return best[1]
