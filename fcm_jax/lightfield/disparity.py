"""The dense disparity of a light field."""

import math
from typing import NamedTuple

import cv2
import numpy as np
from jaxtyping import Bool, Float32, Int

from fcm_jax.errors import InputError
from fcm_jax.lightfield import stereo
from fcm_jax.lightfield.geometry import as_light_field, central_view
from fcm_jax.lightfield.parallax import correct_view_axes
from fcm_jax.lightfield.types import LightField
from fcm_jax.lightfield.windows import shrink, to_grey

_MOST_PIXELS = 600_000  # larger views are matched at a half, a third... of their size
_MOST_GRAIN = 12.0  # grey levels; so are noisier ones
_COARSE_SIZE = (96, 128)  # the same for all pictures, so that it is compiled once
_WIDEST_SEARCH = 10.0  # pixels per view, or a fiftieth of the longer side if that is more
_WIDEST_REACH = 4  # views from the centre
_LEVELS = 32  # disparities that are tried; half as many if that is fine enough
_LARGEST_STEP = 0.6  # pixels that the outermost view may move from one level to the next
_LUMA = np.array([[0.299, 0.587, 0.114]])


class Geometry(NamedTuple):
    """Both maps have the size of the central view, and are aligned with it."""

    disparity: Float32[np.ndarray, "H W"]
    """In pixels per view: positive where the picture moves right and down with the view."""
    confidence: Float32[np.ndarray, "H W"]
    """From 0, where disparity is only filled in from the surroundings, to 1."""


def estimate_disparity(light_field: LightField) -> Geometry:
    """The disparity of `uint8[U, V, H, W, 3]`, of 3x3 views or more, and its confidence.

    Swapped or flipped view axes are corrected first, where parallax clearly shows them.
    """
    light_field = as_light_field(light_field)
    rows, columns = light_field.shape[:2]
    if min(rows, columns) < 3:
        raise InputError(f"disparity needs 3x3 views or more, and this has {rows}x{columns}.")
    return match_views(correct_view_axes(light_field, "auto")[0])


def match_views(light_field: LightField) -> Geometry:
    """`estimate_disparity`, for a light field whose view axes are known to be right."""
    height, width = light_field.shape[2:4]
    lit = lit_views(light_field)
    low, high = _disparity_range(light_field, lit)
    by_noise = _grain(to_grey(central_view(light_field))) / _MOST_GRAIN
    factor = math.ceil(max(math.sqrt(height * width / _MOST_PIXELS), by_noise))
    # Outer views measure more finely, as long as no match can fall between two levels.
    by_step = _LARGEST_STEP * _LEVELS * factor / (high - low)
    by_margin = (stereo.MARGIN - 1) * factor / max(-low, high)
    reach = max(1, int(min(_WIDEST_REACH, (max(lit.shape) - 1) // 2, by_step, by_margin)))
    levels = np.linspace(low, high, _LEVELS // 2 if by_step > 2 * reach else _LEVELS)
    rings = [_ring(lit, radius) for radius in sorted({math.ceil(reach / 2), reach})]
    size = math.ceil(height / factor), math.ceil(width / factor)
    maps = _match(light_field, np.vstack(rings), levels, size)
    return Geometry(*(cv2.resize(plane, (width, height)) for plane in maps))


def lit_views(light_field: LightField) -> Bool[np.ndarray, "U V"]:
    """A Lytro's outer views are dark, and views that were not stored are black."""
    brightness = light_field[:, :, ::8, ::8].mean(axis=(2, 3, 4))
    return brightness >= 0.6 * central_view(brightness)


def _disparity_range(light_field: LightField, lit: Bool[np.ndarray, "U V"]) -> tuple[float, float]:
    """A little more than what a wide search finds in small copies of the nearest views."""
    sides = light_field.shape[2:4]
    widest = min(max(_WIDEST_SEARCH, max(sides) / 50), min(sides) / 4)
    levels = np.linspace(-widest, widest, _LEVELS)
    disparity, confidence = _match(light_field, _ring(lit, 1), levels, _COARSE_SIZE)
    sure = disparity[confidence >= confidence.max() / 3]
    low, high = np.percentile(sure, [0.5, 99.5]) if confidence.max() > 0.1 else (0, 0)
    slack = 0.1 * (high - low) + widest / 40
    return low - slack, high + slack


def _ring(lit: Bool[np.ndarray, "U V"], radius: int) -> Int[np.ndarray, "8 2"]:
    """On each arm, the farthest lit view within `radius`, as an offset from the centre."""
    centre = np.array(lit.shape) // 2
    farthest = (np.array(lit.shape) - 1) // 2
    ring = np.zeros((8, 2), int)
    for step in range(1, radius + 1):
        offsets = np.array(stereo.ARMS) * np.minimum(step, farthest)
        ring = np.where(lit[*(centre + offsets).T][:, None], offsets, ring)
    return ring


def _match(
    light_field: LightField,
    offsets: Int[np.ndarray, "views 2"],
    levels: np.ndarray,
    size: tuple[int, int],
) -> Geometry:
    """Matches copies of this size. Disparity stays in pixels of the whole views."""
    offsets = np.vstack([offsets, (0, 0)])
    places = offsets + np.array(light_field.shape[:2]) // 2
    greys = [cv2.transform(shrink(light_field[*place], *size), _LUMA) for place in places]
    noise = 0.3 + 0.2 * _grain(greys[-1])
    # Sizes are rounded up, so that similar ones share a compilation.
    padding = np.zeros((2, 2), int)
    padding[:, 1] = np.maximum(np.subtract(_COARSE_SIZE, size), np.negative(size) % 32)

    def detail(grey: np.ndarray) -> np.ndarray:
        """Without the view's own gain, and without most shading, which vignetting changes."""
        grey = grey * float((greys[-1].mean() + 1) / (grey.mean() + 1) / noise)
        shading = cv2.bilateralFilter(grey, 5, 12, 3)  # a plain blur would draw halos around edges
        return np.pad(grey - 0.8 * shading, padding + stereo.MARGIN, "edge")

    colours = cv2.GaussianBlur(shrink(central_view(light_field), *size), (0, 0), 0.5) / noise
    maps = stereo.match(
        np.stack([detail(grey) for grey in greys]),
        np.float32(offsets * np.divide(size, light_field.shape[2:4])),
        np.float32(levels),
        np.pad(np.moveaxis(colours, -1, 0), [(0, 0), *padding], "edge"),
    )
    disparity, *costs = (np.asarray(plane)[: size[0], : size[1]] for plane in maps)
    least, typical = (cv2.GaussianBlur(cost, (0, 0), 2) for cost in costs)
    confidence = np.clip((typical - least) / (typical + 0.01), 0, 1)
    return Geometry(cv2.medianBlur(disparity, 5), confidence)


def _grain(grey: np.ndarray) -> float:
    """The deviation of a picture's finest detail: its noise, or more if it is finely textured."""
    curve = np.array([1.0, -2.0, 1.0]) / 6**0.5
    return 1.48 * float(
        np.median(np.abs(cv2.sepFilter2D(grey, cv2.CV_32F, curve, curve)[::2, ::2]))
    )
