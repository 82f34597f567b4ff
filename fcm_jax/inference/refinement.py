"""From cells to pixels, with edges that follow the central view.

This is the fast guided filter (He and Sun, 2015): in each window a class's probability is fitted
as a linear function of colour, on a small copy of the picture, and then applied to the full one.
"""

from collections.abc import Iterator

import cv2
import numpy as np
from jaxtyping import Float32

from fcm_jax.lightfield.types import Picture

_SAMPLES = 4  # along a cell's side, where the fit is made
_RADIUS = 6  # of a window, in samples
_SMOOTHNESS = 1e-4  # the colour variance below which a window counts as flat
_PASSES = 2

Plane = Float32[np.ndarray, "H W"]


def class_planes(
    cells: Float32[np.ndarray, "h w K"],
    size: tuple[float, float],
    view: Picture,
    refine: bool = True,
) -> Iterator[Plane]:
    """Each class's weight at every pixel, one class at a time so that memory stays low.

    Weights are at least zero, and their sum over the classes is near one.
    """
    shape = view.shape[:2]
    if not refine:
        for plane in np.moveaxis(cells, -1, 0):
            yield _enlarge(plane, size, shape)
        return

    small = tuple(min(n, max(1, round(_SAMPLES * n / c))) for n, c in zip(shape, size, strict=True))
    step = shape[0] / small[0], shape[1] / small[1]
    colours = view.astype(np.float32) / 255
    guide = cv2.resize(colours, small[::-1], interpolation=cv2.INTER_AREA)
    cell = size[0] / step[0], size[1] / step[1]
    planes = [_enlarge(plane, cell, small) for plane in np.moveaxis(cells, -1, 0)]

    mean = _window_mean(guide)
    products = _window_mean((guide[..., None] * guide[..., None, :]).reshape(*small, 9))
    covariance = products.reshape(*small, 3, 3) - mean[..., None] * mean[..., None, :]
    inverse = np.linalg.inv(covariance + _SMOOTHNESS * np.eye(3, dtype=np.float32))

    def fit(plane: Plane) -> Float32[np.ndarray, "h w 4"]:
        level = _window_mean(plane)[..., None]
        cross = _window_mean(guide * plane[..., None]) - mean * level
        slope = np.einsum("...ij,...j->...i", inverse, cross)
        return _window_mean(np.dstack([slope, level - (slope * mean).sum(-1, keepdims=True)]))

    for plane in planes:
        for _ in range(_PASSES - 1):
            plane = _apply(fit(plane), guide)
        yield _apply(cv2.resize(fit(plane), shape[::-1]), colours)


def _apply(line: Float32[np.ndarray, "H W 4"], colours: Float32[np.ndarray, "H W 3"]) -> Plane:
    return np.maximum(np.einsum("...i,...i->...", line[..., :3], colours) + line[..., 3], 0)


def _window_mean(image: np.ndarray) -> np.ndarray:
    return cv2.blur(image, (2 * _RADIUS + 1,) * 2, borderType=cv2.BORDER_REFLECT)


def _enlarge(plane: Plane, cell: tuple[float, float], shape: tuple[int, ...]) -> Plane:
    """Linear blending between cell centres, which lie at (index + 0.5) * cell."""

    def weights(pixels: int, cells: int, size: float) -> np.ndarray:
        places = np.clip((np.arange(pixels) + 0.5) / size - 0.5, 0, cells - 1)
        return np.maximum(1 - np.abs(places[:, None] - np.arange(cells)), 0).astype(np.float32)

    rows, columns = map(weights, shape, plane.shape, cell)
    return rows @ plane.astype(np.float32) @ columns.T
