"""Moving pictures between the views of a light field, by its disparity."""

from typing import TypeAlias

import cv2
import numpy as np
from jaxtyping import Float32, Int, UInt8

from fcm_jax.lightfield.geometry import view_offsets
from fcm_jax.lightfield.types import LightField, Picture

Plane: TypeAlias = Float32[np.ndarray, "H W"]
Offset: TypeAlias = tuple[int, int] | Int[np.ndarray, "2"]
"""A view's rows and columns from the central one."""


def align_views(light_field: LightField, disparity: Plane) -> LightField:
    """Every view, with each point moved to where the central view shows it."""
    aligned, offsets = np.empty_like(light_field), view_offsets(light_field.shape[:2])
    for place in np.ndindex(light_field.shape[:2]):
        aligned[place] = align_view(light_field[place], offsets[place], disparity)
    return aligned


def align_view(view: Picture, offset: Offset, disparity: Plane) -> Picture:
    """One view. A point that is hidden in it gets the colour of what hides it."""
    y, x = _places(offset, disparity)
    return cv2.remap(view, x, y, cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE)


def carry_to_view(
    values: UInt8[np.ndarray, "H W"], offset: Offset, disparity: Plane, near_sign: int
) -> UInt8[np.ndarray, "H W"]:
    """A map of the central view, as another view sees it. Nearer points hide farther ones.

    `near_sign` is 1 if nearer points have the larger disparity, and -1 if the smaller.
    """
    height, width = values.shape
    y, x = (np.rint(place).astype(np.int32) for place in _places(offset, disparity))
    nearness = near_sign * disparity
    # With nearness in the upper bits, the greatest key at a pixel is that of the nearest point.
    keys = (256 * (nearness - nearness.min())).astype(np.int32) << 8 | values
    inside = (y >= 0) & (y < height) & (x >= 0) & (x < width)
    landed = np.full(values.shape, -1, np.int32)
    np.maximum.at(landed.ravel(), (y * width + x)[inside], keys[inside])

    # A gap opens behind a near object as it moves. It shows more of what lies on the other side.
    carried, gaps = np.where(landed < 0, values, landed.astype(np.uint8)), np.argwhere(landed < 0)
    steps = int(np.abs(offset).max())
    for distance in range(1, int(steps * np.ptp(disparity)) + 3 if steps else 0):
        back = np.rint(near_sign * distance / steps * np.array(offset)).astype(int)
        found = landed[*np.clip(gaps - back, 0, (height - 1, width - 1)).T]
        carried[*gaps[found >= 0].T] = found[found >= 0].astype(np.uint8)
        gaps = gaps[found < 0]
    return carried


def _places(offset: Offset, disparity: Plane) -> tuple[Plane, Plane]:
    """The y and x at which a view shows each pixel of the central one."""
    y, x = (np.arange(side, dtype=np.float32) for side in disparity.shape)
    return y[:, None] + disparity * float(offset[0]), x + disparity * float(offset[1])
