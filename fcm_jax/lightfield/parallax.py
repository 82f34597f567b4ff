"""How far the picture moves from view to view, and whether it moves the way it should."""

import dataclasses
from typing import TypeAlias

import cv2
import numpy as np
from jaxtyping import Complex, Float, UInt8

from fcm_jax.lightfield.geometry import transform_plane
from fcm_jax.lightfield.options import combine_view_axes, is_auto, parse_view_axes
from fcm_jax.lightfield.types import LightField
from fcm_jax.lightfield.windows import to_grey

__all__ = [
    "Parallax",
    "clearest_parallax",
    "combine_view_axes",
    "correct_view_axes",
    "find_disorder",
    "measure_parallax",
]

Grey: TypeAlias = UInt8[np.ndarray, "H W"]
Vectors: TypeAlias = Float[np.ndarray, "points 2"]
"""x, y in pixels. NaN where a point was lost."""

_POINTS = 160
_WINDOW = 15
_LONGEST_SIDE = 800
_WIDEST_REACH = 3
_LEAST_SHIFT = 0.15
"""Pixels, over the whole baseline. A point that moves less says nothing about direction."""
_LEAST_VOTES = 10
_ORDER_POINTS = 48
_ORDER_SIDE = 288
_LEAST_STEP = 0.08
"""Pixels. Between the views of a real camera, smaller steps are too uneven to show an order."""
_DIRECTIONS = {
    "none": (1, 0, 0, 1),
    "flip-rows": (1, 0, 0, -1),
    "swap": (0, 1, 1, 0),
    "swap,flip-rows": (0, -1, 1, 0),
}
"""(x, y) per view column, then per view row, up to sign, by the correction that they call for."""


@dataclasses.dataclass(frozen=True)
class Parallax:
    """Disparity in pixels per view step: positive where the picture moves right and down."""

    low: float
    high: float
    view_axes: str | None = None
    """The `--view-axes` value that mends the light field, where parallax clearly asks for one."""
    confirmed: bool = False
    """Parallax clearly agrees with the view axes as they are."""


def measure_parallax(light_field: LightField, reduction: int = 1) -> Parallax | None:
    """Tracks corners along the central row and column of views. None for a photograph.

    The range is the 5th to 95th percentile, and 0 to 0 where nothing can be tracked.
    The views are made `reduction` times smaller first, which averages noise away.
    """
    rows, columns, height, width = light_field.shape[:4]
    if rows == columns == 1:
        return None
    shrink = reduction * -(-max(height, width) // _LONGEST_SIDE)
    centre = _grey(light_field[rows // 2, columns // 2], shrink)
    points = _corners(centre)
    if not len(points):
        return Parallax(0.0, 0.0)
    across, across_span = _motion(light_field[rows // 2], centre, points, shrink)
    down, down_span = _motion(light_field[:, columns // 2], centre, points, shrink)
    verdict = _vote(across, down, _LEAST_SHIFT / min(across_span, down_span))
    view_axes = None if verdict == "none" else verdict
    swapped = "swap" in (view_axes or "")
    along_x, along_y = (down[:, 0], across[:, 1]) if swapped else (across[:, 0], down[:, 1])
    disparity = shrink * (along_x if columns > 1 else along_y)
    disparity = disparity[np.isfinite(disparity)]
    low, high = np.percentile(disparity, [5, 95]) if len(disparity) else (0, 0)
    return Parallax(float(low), float(high), view_axes, confirmed=verdict == "none")


def clearest_parallax(light_field: LightField) -> Parallax:
    """Tries smaller and smaller copies of noisy views, until their axes are clear."""
    for reduction in (1, 2, 4):
        parallax = measure_parallax(light_field, reduction) or Parallax(0.0, 0.0)
        if parallax.confirmed or parallax.view_axes:
            break
    return parallax


def correct_view_axes(light_field: LightField, view_axes: str | None) -> tuple[LightField, str]:
    """Applies `--view-axes` without copying. Also returns the value that `auto` stood for."""
    if is_auto(view_axes):
        view_axes = clearest_parallax(light_field).view_axes
    symmetry = parse_view_axes(view_axes)
    # An even axis is flipped about its central view, so its first view has no place to go.
    rows, columns = light_field.shape[:2]
    top, left = bool(symmetry & 2) and rows % 2 == 0, bool(symmetry & 1) and columns % 2 == 0
    return transform_plane(light_field[int(top) :, int(left) :], symmetry), view_axes or "none"


def find_disorder(light_field: LightField) -> str | None:
    """How the views are out of order, where their parallax clearly shows it.

    Between two views, each point moves by its own disparity times the camera's step. In the right
    order that step is the same all over the grid; a misplaced view makes one go back or sideways.
    """
    rows, columns, height, width = light_field.shape[:4]
    if min(rows, columns) < 2:
        return None
    shrink = -(-max(height, width) // _LONGEST_SIDE)
    top, left = (max(0, side - _ORDER_SIDE * shrink) // 2 for side in (height, width))
    middles = light_field[:, :, top : height - top, left : width - left]
    views = np.array([[_grey(view, shrink) for view in row] for row in middles])
    points = _corners(views[rows // 2, columns // 2])[:_ORDER_POINTS]
    if len(points) < _LEAST_VOTES:
        return None
    shifts = [_shifts(grid, points) for grid in (views, views.swapaxes(0, 1))]
    steps = np.split(_camera_steps(np.vstack(shifts)), [len(shifts[0])])
    grids = steps[0].reshape(rows, -1), steps[1].reshape(columns, -1)
    # From every second line of views, so that in a snaking order all of them run the same way.
    usual = [_median(lines[len(lines) // 2 % 2 :: 2]) for lines in grids]
    wrong = 0
    for name, lines, own, other in zip(("row", "column"), grids, usual, usual[::-1], strict=True):
        if np.count_nonzero(lines) < lines.size / 4:
            continue
        if own and min(abs(other / own / (lines.shape[1] + 1) - sign) for sign in (1, -1)) < 0.25:
            return "they lie on one line, as on a rail or in a Looking Glass quilt"
        ratios = lines / (own or lines.flat[np.abs(lines).argmax()])
        turns = np.array([abs(_median(line) + 1) < 0.5 for line in ratios])
        if turns[1 - len(lines) // 2 % 2 :: 2].mean() > 0.5:
            return f"they are in snaking order, with every second {name} reversed"
        wrong += np.sum((ratios.real < -0.6) | (np.abs(ratios.imag) > 0.75))
    return "some lie in the wrong places" if wrong > 1 else None


def _shifts(views: UInt8[np.ndarray, "U V H W"], points: Vectors) -> Complex[np.ndarray, "pairs P"]:
    """Each point's x + iy shift from each view to the next in its row. NaN beside a dark view."""
    brightness = views[..., ::8, ::8].mean(axis=(2, 3))
    lit = brightness > 0.6 * np.median(brightness)
    if min(lit.shape) > 11:  # At the rim of a Lytro's aperture, views mix light from two lenslets.
        lit &= np.hypot(*np.ix_(*(np.linspace(-1, 1, side) for side in lit.shape))) < 0.9
    shifts = np.full((len(views), views.shape[1] - 1, len(points)), np.nan, complex)
    for row, column in np.argwhere(lit[:, 1:] & lit[:, :-1]):
        shift = _track(views[row, column], views[row, column + 1], points, None) @ [1, 1j]
        # A point that was lost without notice must not outweigh the rest.
        limit = 3 * np.quantile(np.nan_to_num(np.abs(shift)), 0.75)
        shifts[row, column] = np.where(np.abs(shift) <= limit, shift, np.nan)
    return shifts.reshape(-1, len(points))


def _camera_steps(shifts: Complex[np.ndarray, "pairs P"]) -> Complex[np.ndarray, " pairs"]:
    """Fits shift = step * disparity. 0 where the step is too small, or explains too little."""
    found, shifts = np.isfinite(shifts), np.nan_to_num(shifts)
    sizes = np.linalg.norm(shifts, axis=1) + 1e-9
    disparity = np.linalg.svd(shifts / sizes[:, None], full_matrices=False)[2][0]
    norms = found @ np.abs(disparity) ** 2 + 1e-9
    steps = shifts @ disparity.conj() / norms
    fits = np.abs(steps) ** 2 * norms > 0.75 * sizes**2
    is_large = np.abs(steps) > _LEAST_STEP * len(disparity) ** 0.5
    return steps * (fits & is_large & (found.sum(axis=1) >= _LEAST_VOTES))


def _median(steps: Complex[np.ndarray, "..."]) -> complex:
    known = steps[steps != 0]
    return complex(np.median(known.real), np.median(known.imag)) if len(known) else 0


def _grey(view: np.ndarray, shrink: int) -> Grey:
    grey = to_grey(view)
    size = (max(1, grey.shape[1] // shrink), max(1, grey.shape[0] // shrink))
    return cv2.resize(grey, size, interpolation=cv2.INTER_AREA)


def _corners(centre: Grey) -> Vectors:
    """Points all over the picture, where a shift along either axis shows."""
    margin = _WINDOW // 3
    inside = np.zeros_like(centre)
    inside[margin:-margin, margin:-margin] = 1
    spacing = max(3.0, 0.6 * (centre.size / _POINTS) ** 0.5)
    smooth = cv2.GaussianBlur(centre, (0, 0), 1)
    corners = cv2.goodFeaturesToTrack(smooth, _POINTS, 0.003, spacing, mask=inside, blockSize=7)
    return np.empty((0, 2), np.float32) if corners is None else corners.reshape(-1, 2)


def _motion(line: np.ndarray, centre: Grey, points: Vectors, shrink: int) -> tuple[Vectors, int]:
    """Each point's shift per step along a line of views, and the steps it was measured over."""
    middle = len(line) // 2
    if len(line) == 1:
        return np.full_like(points, np.nan), 1

    def track(steps: int, guess: Vectors | None = None) -> Vectors:
        view = _grey(line[middle + steps], shrink)
        return _track(centre, view, points, None if guess is None else guess * steps) / steps

    first = track(-1)
    if len(line) == 2:
        return first, 1
    # Outer views are often dark, and views that were not stored are black.
    brightness = line[:, ::8, ::8].mean(axis=(1, 2, 3))
    reach = min(_WIDEST_REACH, len(line) - 1 - middle)
    while reach > 1 and brightness[[middle - reach, middle + reach]].min() < brightness[middle] / 2:
        reach -= 1
    if np.nanmedian(np.append(np.hypot(*first.T), 0)) > 2:
        reach = 1
    guess = np.nan_to_num(first)
    back, forth = track(-reach, guess), track(reach, guess)
    motion = (back + forth) / 2
    # A point of the scene moves in a straight line; noise does not.
    steady = np.hypot(*(back - forth).T) < 0.5 * np.hypot(*motion.T) + 0.1 / reach
    return np.where(steady[:, None], motion, np.nan), 2 * reach


def _track(centre: Grey, view: Grey, points: Vectors, guess: Vectors | None) -> Vectors:
    # Vignetting would read as motion along the brightness gradient.
    view = cv2.convertScaleAbs(view, alpha=(cv2.mean(centre)[0] + 1) / (cv2.mean(view)[0] + 1))
    start = points + (0 if guess is None else guess)
    ends, found, _ = cv2.calcOpticalFlowPyrLK(
        centre,
        view,
        points,
        start.astype(np.float32),
        winSize=(_WINDOW, _WINDOW),
        maxLevel=4 if guess is None else 0,
        flags=cv2.OPTFLOW_USE_INITIAL_FLOW,
    )
    return np.where(found.astype(bool), ends - points, np.nan)


def _vote(across: Vectors, down: Vectors, least: float) -> str | None:
    """The correction that nearly every moving point asks for, if there is one."""
    motion = np.hstack([across, down])
    size = np.linalg.norm(motion, axis=1)
    moving = size > least * 2**0.5
    directions = motion[moving] / size[moving, None]
    for view_axes, direction in _DIRECTIONS.items():
        votes = np.sum(np.abs(directions @ direction) / 2**0.5 > 0.85)
        if votes >= max(_LEAST_VOTES, 0.75 * len(directions), 0.15 * len(motion)):
            return view_axes
    return None
