"""The paper's patches: windows of which more than half is one class."""

import logging
from collections.abc import Sequence

import numpy as np
from jaxtyping import Int32

from fcm_jax.data.scenes import SceneSet
from fcm_jax.lightfield.types import IGNORE, OTHER, LabelMap
from fcm_jax.text import format_count, format_list

log = logging.getLogger(__name__)


def patch_label(labels: LabelMap, y: int, x: int, size: int) -> int:
    """The class of more than half of all the patch's pixels, or 0 if there is none."""
    window = labels[y : y + size, x : x + size]
    if not window.size:
        return OTHER
    # The central pixel is usually right, and comparing is much faster than a histogram.
    label = int(window[window.shape[0] // 2, window.shape[1] // 2])
    if 2 * np.count_nonzero(window == label) <= size * size:
        counts = np.bincount(window.ravel())
        label = int(counts.argmax()) if 2 * counts.max() > size * size else OTHER
    return OTHER if label == IGNORE else label


def grid_patches(scenes: SceneSet, indices: Sequence[int], size: int) -> Int32[np.ndarray, "P 4"]:
    """(scene index, y, x, label id) of each labelled patch, at a stride of half a patch."""
    stride = max(1, size // 2)
    rows, too_small = [], []
    for index in indices:
        labels = scenes.labels(index)
        height, width = labels.shape
        if min(height, width) < size:
            too_small.append(scenes.scenes[index].name)
        for y in range(0, height - size + 1, stride):
            for x in range(0, width - size + 1, stride):
                if label := patch_label(labels, y, x, size):
                    rows.append((index, y, x, label))
    if too_small:
        log.info(
            f"No patches from {format_count(len(too_small), 'scene')} smaller than {size}x{size}: "
            f"{format_list(too_small)}. A smaller --patch-size would use them."
        )
    return np.array(rows, np.int32).reshape(-1, 4)
