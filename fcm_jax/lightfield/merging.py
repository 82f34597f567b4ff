"""A central view with less noise, from as many aligned views as its noise calls for."""

import cv2
import numpy as np
from einops import rearrange
from jaxtyping import Float32

from fcm_jax.lightfield.disparity import lit_views
from fcm_jax.lightfield.geometry import central_view, view_offsets
from fcm_jax.lightfield.types import LightField, Picture
from fcm_jax.lightfield.warping import align_view

_CLEAN = 1 / 50  # noise, as a share of the mean level, that calls for no merging
_FEWEST_VIEWS, _MOST_VIEWS = 3, 49
_TILE = 8
_GAMMA = 2.2
_LINEAR = (np.arange(256, dtype=np.float32) / 255) ** _GAMMA


def merge_views(
    light_field: LightField, disparity: Float32[np.ndarray, "H W"]
) -> tuple[Picture, int]:
    """The merged view, and how many views it holds. A clean central view is returned as it is."""
    centre, lit = np.array(central_view(light_field)), lit_views(light_field)
    offsets, places = view_offsets(light_field.shape[:2])[lit], np.argwhere(lit)
    nearest = np.argsort(np.hypot(*offsets.T), kind="stable")[1:_MOST_VIEWS]

    def aligned(index: int) -> Picture:
        return align_view(light_field[*places[index]], offsets[index], disparity)

    noise = min((_noise(centre, aligned(index)) for index in nearest[:2]), default=0.0)
    wanted = round((noise / (_CLEAN * centre.mean() + 0.3)) ** 2)
    if wanted < _FEWEST_VIEWS:
        return centre, 1
    total = cv2.LUT(centre, _LINEAR)
    weights, brightness = np.ones(centre.shape[:2], np.float32), np.array(cv2.mean(total)[:3])
    for index in nearest[: wanted - 1]:
        light = cv2.LUT(view := aligned(index), _LINEAR)
        gain = (brightness + 1e-4) / (np.array(cv2.mean(light)[:3]) + 1e-4)
        weight = _agreement(centre, cv2.transform(view, np.diag(gain ** (1 / _GAMMA))), noise)
        cv2.accumulateProduct(cv2.transform(light, np.diag(gain)), cv2.merge([weight] * 3), total)
        weights += weight
    merged = cv2.pow(total / weights[..., None], 1 / _GAMMA)
    return cv2.convertScaleAbs(merged, alpha=255), 1 + len(nearest[: wanted - 1])


def _noise(centre: Picture, view: Picture) -> float:
    """The deviation of one view's noise, from tiles where little else makes two views differ."""
    height, width = (side // _TILE * _TILE for side in centre.shape[:2])
    first, second = (
        rearrange(picture[:height, :width], "(a y) (b x) c -> (a b) (y x c)", y=_TILE, x=_TILE)
        for picture in (centre, view)
    )
    spread = (first.astype(np.float32) - second).std(axis=1) / 2**0.5
    spread = spread[spread > 0]  # black and burnt-out tiles hide their noise
    return float(np.quantile(spread, 0.3)) if len(spread) else 0.0


def _agreement(centre: Picture, view: Picture, noise: float) -> Float32[np.ndarray, "H W"]:
    """Near 1 where two views differ by noise alone, and near 0 where a point is hidden in one."""
    difference = cv2.blur(cv2.subtract(view, centre, dtype=cv2.CV_32F), (3, 3))
    # Of noise alone, this leaves a mean square of 2/9 of its variance.
    squared = cv2.blur(cv2.transform(difference * difference, np.full((1, 3), 1 / 3)), (3, 3))
    return 1 / (1 + (squared / (1.5 * noise**2)) ** 2)
