"""Moving pictures between the views of a light field, by its disparity."""

import cv2
import numpy as np
from jaxtyping import Float32

from fcm_jax.lightfield.types import LightField, Picture


def align_views(light_field: LightField, disparity: Float32[np.ndarray, "H W"]) -> LightField:
    """Every view, with each point moved to where the central view shows it."""
    rows, columns = light_field.shape[:2]
    aligned = np.empty_like(light_field)
    for row, column in np.ndindex(rows, columns):
        offset = row - rows // 2, column - columns // 2
        aligned[row, column] = align_view(light_field[row, column], offset, disparity)
    return aligned


def align_view(
    view: Picture, offset: tuple[int, int], disparity: Float32[np.ndarray, "H W"]
) -> Picture:
    """One view, `offset` rows and columns from the centre. A hidden point shows what hides it."""
    y, x = _places(offset, disparity)
    return cv2.remap(view, x, y, cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE)


def _places(
    offset: tuple[int, int], disparity: Float32[np.ndarray, "H W"]
) -> tuple[Float32[np.ndarray, "H W"], Float32[np.ndarray, "H W"]]:
    """The y and x at which a view shows each pixel of the central one."""
    y, x = (np.arange(side, dtype=np.float32) for side in disparity.shape)
    return y[:, None] + disparity * float(offset[0]), x + disparity * float(offset[1])
