"""Single labelled pixels as training examples, which suits scribbles and pictures of any size."""

import dataclasses
from collections.abc import Sequence

import numpy as np
from jaxtyping import Float, Int, Int32

from fcm_jax.data.sampling.windows import Windows, class_weights
from fcm_jax.data.scenes import SceneSet

_PER_SCENE = {True: 512, False: 128}  # on average, for training and for validation
_FEWEST = {True: 64_000, False: 8_000}
# The middle of a picture is most likely to show its folder's class.
_SPREAD = 0.17  # standard deviation, as a share of the side


@dataclasses.dataclass(frozen=True)
class Points:
    grid: Int32[np.ndarray, "examples 4"]
    """Scene index, y, x and label id."""
    labels: int
    size: int = 1

    def draw(
        self, ids: Int[np.ndarray, " B"], uniforms: Float[np.ndarray, "B 3"] | None
    ) -> Windows:
        rows = self.grid[ids]
        targets = rows[:, 3, None, None, None] == np.arange(self.labels)
        return Windows(np.pad(rows[:, :3], ((0, 0), (0, 1))), targets.astype(np.float32))


def draw_points(scenes: SceneSet, indices: Sequence[int], training: bool) -> Points:
    """Draws pixels so that the scenes of a source weigh the same, however much of each is labelled.

    Each label of each scene is one piece of evidence. A source weighs a little less than in
    proportion to those, so a large one does not drown a small one. For training, rare classes are
    drawn somewhat more often: a full balance makes a model see them where they are not.
    """
    labels = len(scenes.members)
    pixels = np.array([scenes.label_counts(index) for index in indices]).reshape(-1, labels)
    if not pixels.any():
        return Points(np.empty((0, 4), np.int32), labels)
    weights = pixels / np.maximum(pixels.sum(1, keepdims=True), 1)
    datasets = np.array([scenes.scenes[index].dataset for index in indices])
    for rows in (datasets == dataset for dataset in np.unique(datasets)):
        weights[rows] *= np.count_nonzero(weights[rows]) ** 0.75 / max(weights[rows].sum(), 1)
    if training:
        singles = len(scenes.classes) + 1
        weights[:, :singles] *= np.sqrt(class_weights(weights[:, :singles].sum(0)))
    total = max(_PER_SCENE[training] * len(indices), _FEWEST[training])
    counts = np.ceil(total * weights / weights.sum()).astype(int)

    rng, grid = np.random.default_rng(0), []
    for row, label in np.argwhere(counts):
        scene, count = scenes.scenes[index := indices[row]], counts[row, label]
        if scene.has_mask:
            where = np.flatnonzero(scenes.labels_with_sets(index) == label)
            y, x = np.unravel_index(rng.choice(where, count), scene.size)
        else:
            y, x = (rng.normal(0.5, _SPREAD, (count, 2)).clip(0, 0.999) * scene.size).T
        grid.append(np.column_stack(np.broadcast_arrays(index, y, x, label)).astype(np.int32))
    return Points(np.concatenate(grid), labels)
