"""The pitches at which a picture breaks along one axis, as it does at the edge of a lenslet."""

import dataclasses
import itertools

import numpy as np
from jaxtyping import Bool, Float, UInt8

JPEG_BLOCK = 8
LEAST_CELLS = 12

_PITCHES = range(2, 33)
_LINES = 512
_LINE_WIDTH = 4
_GOLDEN_RATIO = (1 + 5**0.5) / 2


@dataclasses.dataclass(frozen=True)
class Break:
    """What happens every `pitch` pixels, in units of the picture's mean step between pixels."""

    pitch: int
    jump: float = 0.0
    """How far the step over a cell's edge exceeds every step inside."""
    turn: float = 0.0
    """The same for a dip in the step or a change of slope, which some disparities give instead."""
    rim: float = 0.0
    """The share of light that a cell loses at its edges."""
    hint: float = 0.0
    """The step over the edge against the mean inside, chance or not: compression blurs a jump."""
    roughness: float = 0.0
    """Changes of slope against steps: 3.2 in noise, and under 1.5 in an enlarged picture."""

    @property
    def is_clear(self) -> bool:
        """More than a hint."""
        return bool(self.jump or self.turn or self.rim)

    @property
    def strength(self) -> float:
        """For ranking. Vignetting comes first, as it bends the steps at other pitches too."""
        return 100 * self.rim + max(self.jump, self.turn / 2, self.hint / 4)


def find_breaks(grey: UInt8[np.ndarray, "H W"], lossy: bool) -> dict[int, Break]:
    """The breaks along x, by pitch."""
    height, width = grey.shape
    if min(height, width) < 2 * LEAST_CELLS:
        return {}
    profiles = _profiles(sample_lines(grey))
    folds = [_fold(profiles, pitch) for pitch in _PITCHES if width >= LEAST_CELLS * pitch]
    breaks = {found.pitch: found for found in folds if found.strength}
    echoes = {
        _echo(part, whole, lossy)
        for part, whole in itertools.combinations(breaks.values(), 2)
        if whole.pitch % part.pitch == 0 and (width % whole.pitch == 0 or width % part.pitch)
    }
    return {pitch: found for pitch, found in breaks.items() if pitch not in echoes}


def sample_lines(grey: UInt8[np.ndarray, "H W"]) -> Float[np.ndarray, "lines W"]:
    """Lines a few rows thick, against noise; unevenly spaced, against any period."""
    places = np.arange(min(_LINES, len(grey) // 2)) * _GOLDEN_RATIO % 1
    tops = np.unique((places * (len(grey) - _LINE_WIDTH + 1)).astype(int))
    return grey[tops[:, None] + np.arange(_LINE_WIDTH)].mean(axis=1, dtype=np.float32)


def _profiles(lines: Float[np.ndarray, "lines W"]) -> Float[np.ndarray, "3 W"]:
    """For each column: the step to the next, the change of slope there, and its brightness."""
    steps = np.diff(lines, append=lines[:, -1:])
    kinks = np.diff(steps, n=2, prepend=steps[:, :1], append=steps[:, -1:])
    return np.stack([_rms(steps), _rms(kinks), lines.mean(axis=0)])


def _rms(lines: Float[np.ndarray, "lines W"]) -> Float[np.ndarray, " W"]:
    """Squares let the few edges in a sky outweigh its noise and its JPEG blocks."""
    return np.sqrt(np.einsum("lx,lx->x", lines, lines) / len(lines)) + 1e-3


def _echo(part: Break, whole: Break, lossy: bool) -> int | None:
    """Of a pitch and its multiple, the one that breaks only because the other does."""
    if part.rim or whole.rim:
        return part.pitch if whole.rim > 1.1 * part.rim else whole.pitch
    if whole.pitch % JPEG_BLOCK == 0 and part.pitch % JPEG_BLOCK:
        return part.pitch if whole.jump > 8 * part.strength and part.pitch <= 4 else None
    if lossy and part.pitch % JPEG_BLOCK == 0 and whole.jump > 0.1 * part.jump:
        return part.pitch
    # At half the true pitch every second edge is a true one, which gives half the jump.
    if part.hint > max(0.85 * whole.hint, 0.03) and whole.turn < 8 * part.strength:
        return whole.pitch
    if whole.jump > 1.6 * part.jump and whole.strength > part.strength:
        return part.pitch
    return whole.pitch if part.jump > whole.jump else None


def _fold(profiles: Float[np.ndarray, "3 W"], pitch: int) -> Break:
    count = (profiles.shape[1] - 1) // pitch
    steps, kinks, brightness = profiles[:, : count * pitch].reshape(3, count, pitch)
    # One hard line in the scene must not pass for the edge of every cell.
    busy = steps.mean(axis=1, keepdims=True)
    damping = np.minimum(1, np.sort(busy, axis=0)[count * 4 // 5] / busy)
    steps, kinks = steps * damping, kinks * damping
    usable = np.ones((count, pitch), bool)
    if pitch % JPEG_BLOCK:
        usable.flat[JPEG_BLOCK - 1 :: JPEG_BLOCK] = False
    step = _edge_excess(steps, usable)
    kink = _edge_excess(kinks, usable) if pitch > 2 else 0.0
    means = np.average(steps, axis=0, weights=usable)
    hint = means[-1] / means[:-1].mean() - 1
    return Break(
        pitch,
        jump=max(step, 0.0),
        turn=max(-step, kink, 0.0),
        rim=_rim(brightness),
        hint=float(hint) if hint > 0.01 and pitch >= 5 else 0.0,
        roughness=float(kinks.mean() / steps.mean()),
    )


def _edge_excess(
    cells: Float[np.ndarray, "cells pitch"], usable: Bool[np.ndarray, "cells pitch"]
) -> float:
    """How far the last phase lies beyond all others; 0 unless it does so cell after cell."""
    means = np.average(cells, axis=0, weights=usable)
    rival = means[:-1].argmax() if means[-1] > means[:-1].mean() else means[:-1].argmin()
    excess = (means[-1] - np.clip(means[-1], means[:-1].min(), means[:-1].max())) / means.mean()
    edge, other = cells[usable[:, -1] & usable[:, rival]][:, [-1, rival]].T
    if abs(excess) < 0.01 or len(edge) < 4:
        return 0.0
    lead = (edge - other) / (edge + other) * np.sign(excess)
    if lead.mean() * len(lead) ** 0.5 <= 3 * lead.std():
        return 0.0
    # A few lines drawn on a regular grid would pass for any pitch that divides their spacing.
    widespread = np.quantile(lead, 0.5 if cells.shape[1] <= 4 else 0.7) > 0.4 * lead.mean()
    return float(excess) if widespread else 0.0


def _rim(cells: Float[np.ndarray, "cells pitch"]) -> float:
    """How much darker a cell is at both edges, if it is bright in the middle alone."""
    brightness = cells.mean(axis=0)
    loss = 1 - (brightness[[0, -1]].max() + 1) / (brightness.max() + 1)
    if loss < 0.03:
        return 0.0
    bright = np.flatnonzero(brightness > (brightness.max() + brightness.min()) / 2)
    off_centre = abs(bright.mean() - (len(brightness) - 1) / 2)
    in_one_piece = bright[-1] - bright[0] < len(bright)
    lit = cells[cells.max(axis=1) > 0.2 * cells.max()]
    everywhere = np.mean(lit[:, brightness.argmax()] > lit[:, [0, -1]].max(axis=1)) > 0.85
    is_rim = in_one_piece and everywhere and off_centre <= len(brightness) / 10
    return float(loss) if is_rim else 0.0
