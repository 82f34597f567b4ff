"""From cells to pixels, with edges that follow the central view's colours and its depth.

This is the fast guided filter (He and Sun, 2015): in each window a class's probability is fitted
as a linear function of a guide, on a small copy of the picture, and then applied to the full one.
The fit is made twice, the second time to the first one's result.
"""

import functools
from collections.abc import Iterator
from typing import TypeAlias

import cv2
import numpy as np
from jaxtyping import Float32

from fcm_jax.lightfield.types import Picture
from fcm_jax.lightfield.windows import blending_matrix, shrink

_SAMPLES = 4  # along a cell's side, where the fit is made
_RADIUS = 6  # of a window, in samples
_RADIUS_WITH_DEPTH = 9  # depth tells surfaces apart over a wider window than colour alone does
_SMOOTHNESS = 1e-4  # the variance below which a window of the guide counts as flat
_STRIP_VALUES = 1 << 17  # so that a strip stays in the processor's cache
_DEPTH_CONTRAST = 0.1  # a scene's range of disparity, where a colour runs from 0 to 1
_FLAT_SCENE = 0.2  # pixels per view added to that range, so that errors alone make no edges

Plane: TypeAlias = Float32[np.ndarray, "H W"]
Planes: TypeAlias = Float32[np.ndarray, "K h w"]
Lines: TypeAlias = Float32[np.ndarray, "channels K h w"]
"""Each class's slope along each channel of the guide, and last its offset."""


def pixel_probabilities(
    cells: Float32[np.ndarray, "h w K"],
    size: tuple[float, float],
    view: Picture,
    refine: bool = True,
    disparity: Plane | None = None,
) -> Iterator[tuple[slice, Float32[np.ndarray, "K rows W"]]]:
    """Each class's probability at every pixel, in strips of rows so that memory stays low."""
    (height, width), lines = view.shape[:2], np.moveaxis(cells, -1, 0).astype(np.float32)[None]
    depths = [] if disparity is None else [_depth_guide(disparity)]
    if refine:
        lines = _fit_to_guide(lines[0], size, view, depths)
        size = height / lines.shape[2], width / lines.shape[3]
    down, across = map(_blending, view.shape[:2], lines.shape[2:], size)
    step = max(16, _STRIP_VALUES // (width * cells.shape[-1]))
    for top in range(0, height, step):
        rows = slice(top, top + step)
        near = down[rows].any(0)
        if refine:
            narrow = lines[:, :, near].reshape(-1, lines.shape[-1])
            wide = cv2.resize(narrow, (width, len(narrow))).reshape(*lines.shape[:2], -1, width)
            colours = np.moveaxis(view[rows], -1, 0).astype(np.float32, order="C") / 255
            weights = _apply(down[rows, near] @ wide, [*colours, *(each[rows] for each in depths)])
        else:
            weights = down[rows, near] @ (lines[0][:, near] @ across.T)
        weights *= 1 / np.maximum(weights.sum(0), 1e-9)
        yield rows, weights


def _depth_guide(disparity: Plane) -> Plane:
    """Disparity on the scale of colours, whatever the camera's baseline and focus."""
    low, high = np.percentile(disparity[::4, ::4], [2, 98]).tolist()
    return (disparity - low) * (_DEPTH_CONTRAST / (high - low + _FLAT_SCENE))


def _fit_to_guide(
    planes: Planes, size: tuple[float, float], view: Picture, depths: list[Plane]
) -> Lines:
    shape = view.shape[:2]
    small = tuple(min(n, max(1, round(_SAMPLES * n / c))) for n, c in zip(shape, size, strict=True))
    step = shape[0] / small[0], shape[1] / small[1]
    channels = [shrink(view, *small) / 255, *(shrink(depth, *small) for depth in depths)]
    guide = np.ascontiguousarray(np.moveaxis(np.dstack(channels), -1, 0))
    down, across = map(_blending, small, planes.shape[1:], np.divide(size, step))
    window_mean = functools.partial(_window_mean, radius=_RADIUS_WITH_DEPTH if depths else _RADIUS)
    mean = window_mean(guide)
    covariance = window_mean(guide[:, None] * guide) - mean[:, None] * mean
    ridge = _SMOOTHNESS * np.eye(len(guide), dtype=np.float32)
    inverse = np.linalg.inv(covariance.transpose(2, 3, 0, 1) + ridge).transpose(2, 3, 0, 1).copy()

    def fit(planes: Planes) -> Lines:
        level = window_mean(planes)
        cross = window_mean(guide[:, None] * planes) - mean[:, None] * level
        slopes = np.einsum("ijyx,jkyx->ikyx", inverse, cross)
        offset = level - np.einsum("ikyx,iyx->kyx", slopes, mean)
        return window_mean(np.concatenate([slopes, offset[None]]))

    return fit(_apply(fit(down @ planes @ across.T), list(guide)))


def _apply(lines: Lines, guide: list[Plane]) -> Planes:
    """Overwrites `lines`."""
    total = lines[-1]
    for slopes, channel in zip(lines[:-1], guide, strict=True):
        total += np.multiply(slopes, channel, out=slopes)
    return np.maximum(total, 0, out=total)


def _window_mean(
    planes: Float32[np.ndarray, "... h w"], radius: int
) -> Float32[np.ndarray, "... h w"]:
    means = np.empty(planes.shape, np.float32)
    for index in np.ndindex(planes.shape[:-2]):
        cv2.blur(planes[index], (2 * radius + 1,) * 2, means[index], borderType=cv2.BORDER_REFLECT)
    return means


def _blending(pixels: int, cells: int, size: float) -> Float32[np.ndarray, "pixels cells"]:
    return blending_matrix((np.arange(pixels) + 0.5) / size, cells)
