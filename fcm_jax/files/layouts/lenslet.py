"""Tells a lenslet image from a photograph, and finds its pitch.

A lenslet image breaks at the edge of every cell. So do JPEG blocks and enlarged photographs, so a
break only proposes a pitch, and the views that it gives must then behave as views. Across one cell
any resampled photograph moves forward, by at most a cell. Views move by their disparity.
"""

import functools
import itertools
from typing import NamedTuple

import cv2
import numpy as np
from jaxtyping import UInt8

from fcm_jax.files.layouts.lenslet_pitch import JPEG_BLOCK, LEAST_CELLS, Break, find_breaks
from fcm_jax.lightfield.options import Grid
from fcm_jax.lightfield.sweep import Sweep, measure_sweep
from fcm_jax.lightfield.types import Picture
from fcm_jax.lightfield.windows import to_grey

_MOST_CELLS = 560
_GRIDS_TRIED = 4
_WEBP_BLOCK = 4
_CAMERA_CELLS = 100
"""A camera's views have more pixels a side than this, and few photographs as many blocks."""
_LYTRO_PITCHES = (10.0, 14.3)


class Lenslets(NamedTuple):
    grid: Grid
    """Pixels per lenslet, down and across. A cropped image's size is no multiple of them."""
    is_clear: bool
    """Whether both axes show what no photograph does. If not, it is only likely."""


def find_lenslets(grey: UInt8[np.ndarray, "H W"], lossy: bool) -> Lenslets | None:
    """The lenslets that a picture has, or may have."""
    down, across = find_breaks(grey.T, lossy), find_breaks(grey, lossy)
    for rows, columns in _likeliest_pairs(down, across, grey.shape)[:_GRIDS_TRIED]:
        cells = _central_cells(grey, rows.pitch, columns.pitch)
        axes = _Axis(cells.transpose(2, 3, 0, 1), rows), _Axis(cells, columns)
        is_whole = not (grey.shape[0] % rows.pitch or grey.shape[1] % columns.pitch)
        if _holds_views(cells, axes, is_whole, lossy):
            is_usual = rows.pitch == columns.pitch or all(axis.moves for axis in axes)
            is_clear = is_usual and all(axis.is_no_photograph for axis in axes)
            return Lenslets((rows.pitch, columns.pitch), is_clear)
    return None


def is_sensor_image(picture: Picture) -> bool:
    """Whether bright discs lie on an exact hexagonal grid along the rows, as microlenses do."""
    side = min(256, min(picture.shape[:2]) // 32 * 32)
    if side < 128:
        return False
    top, left = ((length - side) // 2 for length in picture.shape[:2])
    crop = picture[top : top + side, left : left + side]
    grey = to_grey(crop).astype(np.float32)
    if np.mean(np.diff(grey) == 0) > 0.5:  # A mask or a drawing has flat areas, and a sensor none.
        return False
    # Signs alone, so that the scene's own edges and highlights weigh no more than dim lenses.
    shading = np.sign(grey - cv2.blur(grey, (15, 15)))
    window = cv2.createHanningWindow((side, side), cv2.CV_32F) ** 2
    spectrum = np.fft.fft2(shading * window)
    frequencies = np.fft.fftfreq(side, 1 / side)
    frequencies = frequencies + 1j * frequencies[:, None]
    power = np.abs(spectrum) ** 2 * (np.abs(np.abs(frequencies) - side / 10) < 0.075 * side)
    near = np.abs(frequencies - frequencies.flat[power.argmax()]) < 3
    # Such a grid is three waves, 120 degrees apart, whose crests meet in the discs.
    strongest = np.average(frequencies[near], weights=power[near] + 1e-9)
    waves = strongest * np.exp(2j * np.pi / 3 * np.arange(3))
    at = np.rint([waves.imag, waves.real]).astype(int)
    at[:, 2] = -at[:, 0] - at[:, 1]
    shares = [power[np.ix_(a + np.arange(-2, 3), b + np.arange(-2, 3))].sum() for a, b in at.T]
    if min(shares) <= 0.04 * power.sum() or np.abs(at).min() > 1 + 0.02 * abs(waves[0]):
        return False
    pitch = side / abs(waves[0]) * 2 / 3**0.5
    # Colour is as likely a photograph of a honeycomb, unless the pitch is that of a camera.
    is_raw = np.ptp(crop, axis=-1).max() <= 2 or np.isclose(pitch, _LYTRO_PITCHES, 0.015).any()
    return bool(is_raw and spectrum[*at].prod().real > 0)


def _likeliest_pairs(
    down: dict[int, Break], across: dict[int, Break], shape: tuple[int, ...]
) -> list[tuple[Break, Break]]:
    ranked = []
    for rows, columns in itertools.product(sorted({*down, *across}), repeat=2):
        pair = down.get(rows, Break(rows)), across.get(columns, Break(columns))
        clear = all(found.is_clear for found in pair)
        fits = shape[0] % rows == 0 and shape[1] % columns == 0
        # A scene may vary along one axis only, and an image may have lost its last few pixels.
        lenient = rows == columns >= 5 and rows % JPEG_BLOCK
        cells = min(shape[0] // rows, shape[1] // columns)
        allowed = (clear and fits) or (lenient and (clear or (fits and cells >= 2 * LEAST_CELLS)))
        if allowed and cells >= LEAST_CELLS:
            odds = _odds(pair[0]) * _odds(pair[1]) * (6 if rows == columns else 1)
            ranked.append((odds, pair))
    return [pair for _, pair in sorted(ranked, key=lambda entry: -entry[0])]


def _odds(found: Break) -> float:
    may_be_blocks = found.pitch % JPEG_BLOCK == 0 and not found.rim
    return min(found.strength / 8, 0.1) + 0.005 if may_be_blocks else found.strength + 0.005


def _holds_views(
    cells: UInt8[np.ndarray, "y u x v"], axes: tuple["_Axis", "_Axis"], is_whole: bool, lossy: bool
) -> bool:
    down, across = (axis.found for axis in axes)
    if lossy and down.pitch != across.pitch and any(axis.may_be_blocks for axis in axes):
        return False
    # Sampling a repeated pattern gives moire, which moves as views do. Only the breaks tell then.
    if _repeats(cells) and not all(axis.is_broken and axis.found.jump for axis in axes):
        return False
    if all(axis.repeats_pixels and not axis.found.rim for axis in axes):
        return False
    if all(axis.moves for axis in axes):
        return True
    if not is_whole or not _shows_scene(cells):
        return False
    is_square = down.pitch == across.pitch >= 5 and down.pitch % JPEG_BLOCK
    for one, other in (axes, axes[::-1]):
        agrees = other.is_broken or (is_square and not other.is_continuous)
        may_be_blocks = lossy and other.found.pitch == _WEBP_BLOCK and not other.departs
        if agrees and not may_be_blocks and one.found.is_clear and one.moves:
            return True
    if lossy and down.pitch != across.pitch and down.pitch * across.pitch % JPEG_BLOCK == 0:
        return False
    return all(axis.stands_still(lossy) for axis in axes)


def _central_cells(grey: np.ndarray, rows: int, columns: int) -> UInt8[np.ndarray, "y u x v"]:
    height, width = grey.shape[0] // rows, grey.shape[1] // columns
    cells = grey[: height * rows, : width * columns].reshape(height, rows, width, columns)
    top, left = max(0, height - _MOST_CELLS) // 2, max(0, width - _MOST_CELLS) // 2
    return cells[top : top + _MOST_CELLS, :, left : left + _MOST_CELLS]


def _shows_scene(cells: UInt8[np.ndarray, "y u x v"]) -> bool:
    """Neighbouring pixels of a view are alike; the squares of a chequer or a tiled wall are not."""
    view = cells.mean(axis=(1, 3), dtype=np.float32)
    return bool(max(np.diff(view, axis=0).var(), np.diff(view, axis=1).var()) < 1.6 * view.var())


def _repeats(cells: UInt8[np.ndarray, "y u x v"]) -> bool:
    """Whether a quarter of the central view comes again elsewhere in it."""
    view = cells[:, cells.shape[1] // 2, :, cells.shape[3] // 2].astype(np.float32)
    detail = view - cv2.blur(view, (5, 5))
    quarter = detail[: len(view) // 2, : view.shape[1] // 2]
    matches = cv2.matchTemplate(detail, quarter, cv2.TM_CCOEFF_NORMED)
    return bool(quarter.std() > 0.5 and max(matches[3:, :3].max(), matches[:, 3:].max()) > 0.8)


def _leaves_cell(sweep: Sweep, slack: float) -> bool:
    """Whether a shift is clearly backward, sideways, or forward by over a cell."""
    return sweep.outside > 0.3 or abs(sweep.along - 0.5) > 0.5 + slack + 4 * sweep.error


class _Axis:
    """The evidence along one axis, from the well-lit views of the cells' middle rows."""

    def __init__(self, cells: UInt8[np.ndarray, "y u x v"], found: Break) -> None:
        margin = cells.shape[1] // 3
        views = cells[:, margin : cells.shape[1] - margin].mean(axis=1, dtype=np.float32)
        brightness = views[::4, ::4].mean(axis=(0, 1))
        lit = np.flatnonzero(brightness >= 0.7 * brightness.max())
        self.found = found
        self.views = views[..., lit[0] : lit[-1] + 1] if len(lit) > 1 else views
        self.camera_sized = min(self.views.shape[:2]) >= _CAMERA_CELLS
        # Blocks and sharpening push a photograph a little past standing still or one cell.
        is_suspect = found.pitch % JPEG_BLOCK == 0 or 0 < found.roughness < 0.7
        self.slack = 0.25 if is_suspect else 0.05
        self.span = self.views.shape[-1] - 1
        self.sweep = self._sweep(self.span)
        # The shift against a photograph's: 1 there, and 0 where the views are the same.
        self.pace = self.sweep.along * found.pitch / self.span
        self.pace_error = self.sweep.error * found.pitch / self.span

    def _sweep(self, steps: int) -> Sweep:
        first = (self.span - steps) // 2
        before, after = self.views[..., first], self.views[..., first + steps]
        return measure_sweep(before, after, allowed=1 + self.slack)

    @functools.cached_property
    def moves(self) -> bool:
        """The views show parallax that no resampling of a photograph gives."""
        # A first-order fit loses a shift of several pixels, so nearer views are tried too.
        nearer = (self._sweep(steps) for steps in (3, 1) if steps < self.span)
        return _leaves_cell(self.sweep, self.slack) or any(_leaves_cell(s, 0.25) for s in nearer)

    @property
    def repeats_pixels(self) -> bool:
        """Two neighbouring views are the very same, as in an enlargement that does not blend."""
        return not np.diff(self.views).any(axis=(0, 1)).all()

    @property
    def departs(self) -> bool:
        """The picture's pace through a cell is not a photograph's."""
        return abs(self.pace - 1) > 0.15 + 3 * self.pace_error

    @property
    def is_no_photograph(self) -> bool:
        """The cells' edges show, and the views' pace is measured on detail and is their own."""
        has_own_pace = self.moves or (self.departs and self.sweep.contrast > 2.5)
        is_vignetted = self.found.rim > 0.3 and self.camera_sized
        return is_vignetted or (self.found.is_clear and has_own_pace)

    @property
    def is_continuous(self) -> bool:
        """The picture runs through the cells as a photograph's does."""
        return abs(self.pace - 1) + 2 * self.pace_error < 0.3 and not self.moves

    @property
    def may_be_blocks(self) -> bool:
        """The pitch is JPEG's, and the picture is smooth enough for its blocks to show."""
        return self.found.pitch % JPEG_BLOCK == 0 and not self.found.rim and self.sweep.contrast < 4

    @property
    def is_broken(self) -> bool:
        """The cells' edges show, and JPEG blocks are not the cause."""
        found = self.found
        if found.pitch % JPEG_BLOCK == 0:
            return bool(found.rim or (found.jump > 1.2 and not self.may_be_blocks))
        return bool(found.rim or found.jump > (0.15 if found.pitch > 2 else 0.6))

    def stands_still(self, lossy: bool) -> bool:
        """The views hardly move, as near the plane of focus, yet they are no enlargement."""
        found, departs, camera_sized = self.found, self.departs, self.camera_sized
        if found.rim:
            deep = found.rim > 0.3 or (camera_sized and found.pitch % JPEG_BLOCK != 0)
            return departs or (deep and found.pitch >= 5)
        if self.repeats_pixels:
            return False
        textured = self.sweep.contrast > 1.5
        # Compression blurs repeated pixels a little, and faint ones more.
        repeats = textured and -0.1 < self.pace < 0.3 + 0.4 / self.sweep.contrast
        if lossy and repeats and found.hint + found.jump > 1.6:
            return False
        if found.pitch <= 4:
            return (
                not lossy and textured and departs and found.jump > 0.15 and found.roughness > 1.6
            )
        if found.pitch % JPEG_BLOCK == 0:
            return not self.may_be_blocks and departs and found.jump > 1
        if textured and departs:
            return found.jump > 0.03
        # Detail that runs through the cells is a photograph's, unless a break says otherwise.
        if textured and (not found.jump or (lossy and not camera_sized)):
            return False
        # A scaled JPEG has blocks of any pitch, though mostly even, where it has no noise.
        grain = np.abs(np.diff(self.views[::4, ::4])).mean()
        noisy = grain > 0.3 and found.roughness > 1.7
        if camera_sized and (noisy or (found.pitch % 2 and found.roughness > 1.4)):
            return bool(found.jump or (found.hint > 0.1 and (noisy or not textured)))
        # Compression would have taken the grain from so faint a picture.
        is_uncompressed = grain > 0.8 and found.roughness > 2 and not textured
        return bool(noisy and found.jump > (0.1 if is_uncompressed else 0.4))
