"""Maps of a sequence of frames that do not flicker, and follow the evidence.

A pixel keeps its label until the leads of other classes over it, added up over the frames in a row
in which it trails, pass a margin. So a steady lead always wins, however slight, and noise seldom.
"""

import dataclasses
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple, Self

import cv2
import numpy as np
from jaxtyping import Bool, Float32

from fcm_jax.inference.prediction import Prediction, Preference
from fcm_jax.lightfield.geometry import central_view
from fcm_jax.lightfield.types import LightField, Picture
from fcm_jax.workers import prefetch

_BLOCKS = 64  # along the longer side
_SMALLEST_BLOCK = 8  # pixels
_REACH = 3  # blocks over which a thing sways the labels around it
_BLOCK_CHANGE, _PIXEL_CHANGE = 6, 24  # grey levels
_FOCUS_CHANGE = 0.3  # in the logarithm of sharpness
_MOVING_MARGIN, _STILL_MARGIN = 0.1, 1.0  # of probability, near a changed block and elsewhere
# Frames after the last change at which the model runs once more, and between its later runs.
_SETTLED, _REFRESH = 6, 24
_STILL_WEIGHT = 12  # frames that the map of such a run counts for


class _Step(NamedTuple):
    frame: LightField
    changed: Bool[np.ndarray, "rows columns"] | None
    """Which blocks have changed. None for the first frame of its size."""
    weight: int
    """The number of frames that this one's map counts for. With 0, the model does not run."""


def steady_maps(
    predict: Callable[[LightField], Prediction], frames: Iterable[LightField]
) -> Iterator[Prediction]:
    """Most frames in which nothing has changed keep the last map."""

    def work(step: _Step) -> tuple[_Step, Prediction | None]:
        return step, predict(step.frame) if step.weight else None

    for step, fresh in prefetch(work, _steps(frames)):
        if fresh and step.changed is None:
            last, trailed = fresh, np.zeros(fresh.view.shape[:2], np.float32)
        elif fresh and step.changed is not None:
            left = (_margins(step.changed, trailed.shape) - trailed) / step.weight
            last = dataclasses.replace(fresh, preference=Preference(last.labels, left))
            trailed = (trailed + step.weight * last.overruled_lead) * (last.overruled_lead > 0)
        else:
            last = last.for_same_scene(np.array(central_view(step.frame)))
        yield last


def _margins(
    changed: Bool[np.ndarray, "rows columns"], shape: tuple[int, ...]
) -> Float32[np.ndarray, "H W"]:
    near = cv2.dilate(changed.view(np.uint8), np.ones((2 * _REACH + 1,) * 2, np.uint8))
    coarse = np.where(near, _MOVING_MARGIN, _STILL_MARGIN).astype(np.float32)
    return np.asarray(cv2.resize(coarse, shape[::-1]))


def _steps(frames: Iterable[LightField]) -> Iterator[_Step]:
    """Compares with the last frame that had changed, so that a slow drift adds up."""
    reference, still_for = None, 0
    for frame in frames:
        look = _Appearance(central_view(frame))
        changed = look.changes_from(reference) if reference else None
        still_for = 0 if changed is None or changed.any() else still_for + 1
        if still_for == 0:
            reference = look
            yield _Step(frame, changed, 1)
        else:
            yield _Step(frame, changed, _STILL_WEIGHT if still_for % _REFRESH == _SETTLED else 0)


class _Appearance:
    """What a frame shows, with little of the sensor's noise."""

    def __init__(self, view: Picture) -> None:
        side = max(_SMALLEST_BLOCK, max(view.shape) // _BLOCKS)
        self.grid = [max(1, length // side) for length in view.shape[1::-1]]
        grey = cv2.cvtColor(view, cv2.COLOR_RGB2GRAY)
        self.pixels, self.colours = cv2.blur(grey, (3, 3)), self._blocks(view)
        # This is all that changes as a lens focuses.
        self.sharpness = cv2.blur(self._blocks(np.float32(cv2.absdiff(grey, self.pixels))), (3, 3))

    def changes_from(self, earlier: Self) -> Bool[np.ndarray, "rows columns"] | None:
        if self.pixels.shape != earlier.pixels.shape:
            return None
        recoloured = cv2.absdiff(self.colours, earlier.colours).max(-1) > _BLOCK_CHANGE
        refocused = np.abs(np.log((self.sharpness + 1) / (earlier.sharpness + 1))) > _FOCUS_CHANGE
        small_things = cv2.absdiff(self.pixels, earlier.pixels) > _PIXEL_CHANGE
        return recoloured | refocused | (self._blocks(np.float32(small_things)) > 0)

    def _blocks(self, picture: Any) -> np.ndarray:
        return cv2.resize(picture, self.grid, interpolation=cv2.INTER_AREA)
