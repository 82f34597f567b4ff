"""How far the picture moves from view to view, and whether it moves the way it should."""

import dataclasses
from typing import TypeAlias

import cv2
import numpy as np
from jaxtyping import Float, UInt8

from fcm_jax.lightfield.geometry import transform_plane
from fcm_jax.lightfield.options import combine_view_axes, is_auto, parse_view_axes
from fcm_jax.lightfield.samples import to_grey
from fcm_jax.lightfield.types import LightField

__all__ = [
    "Parallax",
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


def measure_parallax(light_field: LightField) -> Parallax | None:
    """Tracks corners along the central row and column of views. None for a photograph.

    The range is the 5th to 95th percentile, and 0 to 0 where nothing can be tracked.
    """
    rows, columns, height, width = light_field.shape[:4]
    if rows == columns == 1:
        return None
    shrink = -(-max(height, width) // _LONGEST_SIDE)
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


def correct_view_axes(light_field: LightField, view_axes: str | None) -> tuple[LightField, str]:
    """Applies `--view-axes` without copying. Also returns the value that `auto` stood for."""
    if is_auto(view_axes):
        parallax = measure_parallax(light_field)
        view_axes = parallax.view_axes if parallax else None
    symmetry = parse_view_axes(view_axes)
    # An even axis is flipped about its central view, so its first view has no place to go.
    rows, columns = light_field.shape[:2]
    top, left = bool(symmetry & 2) and rows % 2 == 0, bool(symmetry & 1) and columns % 2 == 0
    return transform_plane(light_field[int(top) :, int(left) :], symmetry), view_axes or "none"


def find_disorder(light_field: LightField) -> str | None:
    """How the views are out of order, where their parallax clearly shows it.

    Every step from a view to its neighbour must move the picture as the steps through the centre
    do. A view in the wrong place makes some step go backward or sideways.
    """
    rows, columns, height, width = light_field.shape[:4]
    if min(rows, columns) < 2:
        return None
    shrink = -(-max(height, width) // _LONGEST_SIDE)
    views = np.array([[_grey(view, shrink) for view in row] for row in light_field])
    points = _corners(views[rows // 2, columns // 2])[:_ORDER_POINTS]
    if len(points) < _LEAST_VOTES:
        return None
    steps = _steps(views, points), _steps(views.swapaxes(0, 1), points)
    # Every second line of views, so that in a snaking order all of them run the same way.
    alike = (np.ma.masked_invalid(lines[len(lines) // 2 % 2 :: 2]) for lines in steps)
    across, down = (np.ma.median(lines, axis=(0, 1)).filled(0) for lines in alike)
    axes = ("row", steps[0], across, down), ("column", steps[1], down, across)
    wrong = 0
    for name, lines, own, other in axes:
        if np.sqrt(np.mean(own**2) * 2) < _LEAST_STEP:
            continue
        ratio = _multiples(other, [own])[0] / (lines.shape[1] + 1)
        if abs(abs(ratio) - 1) < 0.25:
            return "they lie on one line, as on a rail or in a Looking Glass quilt"
        found = np.array([[_multiples(step, [own, other]) for step in line] for line in lines])
        direction = np.sign(np.median(np.nan_to_num(found[..., 0]).round(), axis=1))
        turns = direction[1:] * direction[:-1]
        if np.sum(turns < 0) > max(np.sum(turns > 0), len(lines) > 2):
            return f"they are in snaking order, with every second {name} reversed"
        wrong += np.sum((found[..., 0] < -0.7) | (np.abs(found[..., 1]) > 0.8))
    return "some lie in the wrong places" if wrong > 1 else None


def _steps(views: UInt8[np.ndarray, "U V H W"], points: Vectors) -> Float[np.ndarray, "U V-1 P 2"]:
    """How each point moves from each view to the next in its row. NaN beside a dark view."""
    brightness = views[..., ::8, ::8].mean(axis=(2, 3))
    lit = brightness > 0.6 * np.median(brightness)
    if min(lit.shape) > 11:  # At the rim of a Lytro's aperture, views mix light from two lenslets.
        lit &= np.hypot(*np.ix_(*(np.linspace(-1, 1, side) for side in lit.shape))) < 0.9
    steps = np.full((len(views), views.shape[1] - 1, *points.shape), np.nan, np.float32)
    for row, column in np.argwhere(lit[:, 1:] & lit[:, :-1]):
        steps[row, column] = _track(views[row, column], views[row, column + 1], points, None)
    return steps


def _multiples(step: Vectors, basis: list[Vectors]) -> Float[np.ndarray, " basis"]:
    """The step as a sum of multiples of the basis. NaN unless that explains nearly all of it."""
    design = np.stack(basis, axis=-1)
    kept = np.isfinite(step).all(axis=1)
    if kept.sum() >= _LEAST_VOTES:
        # Points that were lost without notice must not outweigh the rest.
        sizes = np.linalg.norm(step, axis=1)
        kept &= sizes <= 3 * np.quantile(sizes[kept], 0.75)
        design, target = design[kept].reshape(-1, len(basis)), step[kept].ravel()
        multiples = np.linalg.lstsq(design, target, rcond=0.15)[0]
        if np.sum((design @ multiples - target) ** 2) < 0.25 * np.sum(target**2):
            return multiples
    return np.full(len(basis), np.nan)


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
