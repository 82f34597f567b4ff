"""From cells to pixels, with edges that follow the central view.

This is the fast guided filter (He and Sun, 2015): in each window a class's probability is fitted
as a linear function of colour, on a small copy of the picture, and then applied to the full one.
The fit is made twice, the second time to the first one's result.
"""

from collections.abc import Iterator

import cv2
import numpy as np
from jaxtyping import Float32

from fcm_jax.lightfield.types import Picture
from fcm_jax.lightfield.windows import blending_matrix, shrink

_SAMPLES = 4  # along a cell's side, where the fit is made
_RADIUS = 6  # of a window, in samples
_SMOOTHNESS = 1e-4  # the colour variance below which a window counts as flat
_STRIP_VALUES = 1 << 22

Plane = Float32[np.ndarray, "H W"]


def pixel_probabilities(
    cells: Float32[np.ndarray, "h w K"],
    size: tuple[float, float],
    view: Picture,
    refine: bool = True,
) -> Iterator[tuple[slice, Float32[np.ndarray, "K rows W"]]]:
    """Each class's probability at every pixel, in strips of rows so that memory stays low."""
    (height, width), planes = view.shape[:2], np.moveaxis(cells, -1, 0).astype(np.float32)
    if refine:
        planes = _fit_to_colours(planes, size, view)
        size = height / planes.shape[1], width / planes.shape[2]
    down, across = map(_blending, view.shape[:2], planes.shape[1:3], size)
    step = max(1, _STRIP_VALUES // (width * len(planes)))
    for top in range(0, height, step):
        rows = slice(top, top + step)
        near = down[rows].any(0)
        if refine:
            colours, blend = view[rows].astype(np.float32) / 255, down[rows, near]
            wide = (cv2.resize(plane[near], (width, near.sum())) for plane in planes)
            weights = np.stack([_apply(np.tensordot(blend, line, 1), colours) for line in wide])
        else:
            weights = down[rows, near] @ planes[:, near] @ across.T
        yield rows, weights / np.maximum(weights.sum(0), 1e-9)


def _fit_to_colours(
    planes: Float32[np.ndarray, "K h w"], size: tuple[float, float], view: Picture
) -> Float32[np.ndarray, "K y x 4"]:
    """Each class's slopes along red, green and blue, and its offset."""
    shape = view.shape[:2]
    small = tuple(min(n, max(1, round(_SAMPLES * n / c))) for n, c in zip(shape, size, strict=True))
    step = shape[0] / small[0], shape[1] / small[1]
    guide = shrink(view, *small) / 255
    down, across = map(_blending, small, planes.shape[1:], np.divide(size, step))
    mean = _window_mean(guide)
    products = _window_mean((guide[..., None] * guide[..., None, :]).reshape(*small, 9))
    covariance = products.reshape(*small, 3, 3) - mean[..., None] * mean[..., None, :]
    inverse = np.linalg.inv(covariance + _SMOOTHNESS * np.eye(3, dtype=np.float32))

    def fit(plane: Plane) -> Float32[np.ndarray, "h w 4"]:
        level = _window_mean(plane)[..., None]
        cross = _window_mean(guide * plane[..., None]) - mean * level
        slope = np.einsum("...ij,...j->...i", inverse, cross)
        return _window_mean(np.dstack([slope, level - (slope * mean).sum(-1, keepdims=True)]))

    return np.stack([fit(_apply(fit(plane), guide)) for plane in down @ planes @ across.T])


def _apply(line: Float32[np.ndarray, "H W 4"], colours: Float32[np.ndarray, "H W 3"]) -> Plane:
    return np.maximum(np.einsum("...i,...i->...", line[..., :3], colours) + line[..., 3], 0)


def _window_mean(image: np.ndarray) -> np.ndarray:
    return cv2.blur(image, (2 * _RADIUS + 1,) * 2, borderType=cv2.BORDER_REFLECT)


def _blending(pixels: int, cells: int, size: float) -> Float32[np.ndarray, "pixels cells"]:
    return blending_matrix((np.arange(pixels) + 0.5) / size, cells)
