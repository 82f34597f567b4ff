"""Maps of a sequence of frames that change only where the picture does."""

import dataclasses
from collections.abc import Callable, Iterable, Iterator

import cv2
import numpy as np
from jaxtyping import Bool

from fcm_jax.inference.prediction import Prediction, Preference
from fcm_jax.lightfield.geometry import central_view
from fcm_jax.lightfield.types import LightField
from fcm_jax.workers import prefetch

_BLOCKS = 64  # along the longer side; a block's mean has little of the sensor's noise
_SMALLEST_BLOCK = 8  # pixels
_REACH = 3  # blocks over which a thing sways the labels around it
_CHANGE = 6  # grey levels
# By how much a new class's probability must pass that of the pixel's label so far.
_MOVING_MARGIN, _FLAT_MARGIN, _STILL_MARGIN = 0.1, 0.3, 2.0
# When more of the blocks change, the camera is moving, and the others are flat and not still.
_CAMERA_MOVES = 1 / 3

Changed = Bool[np.ndarray, "rows columns"] | None
"""Which blocks differ from when they last did. None for the first frame of its size."""


def steady_maps(
    predict: Callable[[LightField], Prediction], frames: Iterable[LightField]
) -> Iterator[Prediction]:
    """A frame in which nothing has changed keeps the last map, and the model does not run."""

    def work(item: tuple[LightField, Changed]) -> tuple[LightField, Changed, Prediction | None]:
        frame, changed = item
        return frame, changed, predict(frame) if changed is None or changed.any() else None

    for frame, changed, fresh in prefetch(work, _with_changes(frames)):
        if changed is None:
            assert fresh
            last = fresh
        elif fresh is None:
            last = last.for_same_scene(np.array(central_view(frame)))
        else:
            near = cv2.dilate(changed.view(np.uint8), np.ones((2 * _REACH + 1,) * 2, np.uint8))
            elsewhere = _FLAT_MARGIN if changed.mean() > _CAMERA_MOVES else _STILL_MARGIN
            coarse = np.where(near, _MOVING_MARGIN, elsewhere).astype(np.float32)
            margins = np.asarray(cv2.resize(coarse, last.labels.shape[::-1]), np.float32)
            last = dataclasses.replace(fresh, preference=Preference(last.labels, margins))
        yield last


def _with_changes(frames: Iterable[LightField]) -> Iterator[tuple[LightField, Changed]]:
    size, reference = None, np.empty((0, 0, 3), np.int16)
    for frame in frames:
        view = central_view(frame)
        side = max(_SMALLEST_BLOCK, max(view.shape) // _BLOCKS)
        grid = [max(1, length // side) for length in view.shape[1::-1]]
        blocks = cv2.resize(view, grid, interpolation=cv2.INTER_AREA).astype(np.int16)
        if view.shape != size:
            size, reference = view.shape, blocks
            yield frame, None
            continue
        # Against each block's last change, not the last frame, so that a slow drift adds up.
        changed = np.abs(blocks - reference).max(-1) > _CHANGE
        reference[changed] = blocks[changed]
        yield frame, changed
