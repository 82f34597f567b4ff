"""How far a picture moves between two nearby views, to a small fraction of a pixel."""

import dataclasses

import cv2
import numpy as np
from einops import rearrange
from jaxtyping import Float

_TILE = 16
_BLUR = 1.2
_MARGIN = 0.12
"""Pixels by which a shift must leave a range to count as outside it."""


@dataclasses.dataclass(frozen=True)
class Sweep:
    """A first-order fit, tile by tile, of `after - before = shift * gradient`."""

    along: float
    """The mean shift along x, in pixels. Positive if `after` samples the scene further right."""
    error: float
    """The standard error of `along`."""
    outside: float
    """The share of the picture's detail that clearly moves, and not by the allowed shifts."""
    contrast: float
    """The slope of the picture, in levels per pixel, where it has detail."""


def measure_sweep(
    before: Float[np.ndarray, "H W"], after: Float[np.ndarray, "H W"], allowed: float
) -> Sweep:
    """Compares two views. Shifts from 0 to `allowed` along x do not count as `outside`."""
    after = after * np.float32((before.mean() + 1) / (after.mean() + 1))
    mean = cv2.GaussianBlur((before + after) / 2, (0, 0), _BLUR)
    change = _tiles(cv2.GaussianBlur(after - before, (0, 0), _BLUR))
    slope_y, slope_x = (_tiles(slope) for slope in np.gradient(mean))
    xx, xy, yy = _dot(slope_x, slope_x), _dot(slope_x, slope_y), _dot(slope_y, slope_y)
    cx, cy, cc = _dot(change, slope_x), _dot(change, slope_y), _dot(change, change)

    ridge = 0.01 * (xx + yy) + 1e-4
    xx, yy = xx + ridge, yy + ridge
    by_any_shift = (cx * cx * yy - 2 * cx * cy * xy + cy * cy * xx) / (xx * yy - xy * xy)
    nearest = np.clip(cx / xx, 0, allowed)
    excess = by_any_shift - (2 * nearest * cx - nearest**2 * xx)
    # Blurring leaves a tile far fewer independent samples than pixels.
    noise = np.maximum(cc - by_any_shift, 0) * 4 * np.pi * _BLUR**2 / change.shape[1]
    clear = (excess > 12 * noise) & (excess > _MARGIN**2 * (xx + yy) / 2)

    along = cx.sum() / xx.sum()
    error = np.sqrt(np.sum((cx - along * xx) ** 2 + noise * xx)) / xx.sum()
    weights = np.sqrt(xx + yy)
    outside = (weights @ clear - np.max(weights * clear)) / weights.sum()  # one tile is chance
    contrast = np.sqrt(np.average(xx + yy, weights=xx + yy))
    return Sweep(float(along), float(error), float(outside), float(contrast))


def _tiles(plane: Float[np.ndarray, "H W"]) -> Float[np.ndarray, "tiles pixels"]:
    """Without their means, so that a difference in brightness is no shift."""
    plane = plane[1:-1, 1:-1]
    height, width = (side // max(1, side // _TILE) for side in plane.shape)
    plane = plane[: len(plane) // height * height, : plane.shape[1] // width * width]
    tiles = rearrange(plane, "(a y) (b x) -> (a b) (y x)", y=height, x=width)
    return tiles - tiles.mean(axis=1, keepdims=True)


def _dot(a: np.ndarray, b: np.ndarray) -> Float[np.ndarray, " tiles"]:
    return np.einsum("tp,tp->t", a, b).astype(np.float64) / a.shape[1]
