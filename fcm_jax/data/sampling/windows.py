"""Which windows a model learns from, and what it should say of each. No pixels are read here."""

import dataclasses
from collections.abc import Sequence
from typing import NamedTuple, Protocol

import numpy as np
from jaxtyping import Float, Float32, Int, Int32

from fcm_jax.data.patches import grid_patches, patch_label
from fcm_jax.data.scenes import SceneSet
from fcm_jax.lightfield.geometry import SYMMETRIES, transform_plane
from fcm_jax.lightfield.types import IGNORE
from fcm_jax.models.config import ModelConfig

CROP_CELLS = 4
"""Cells along each side of a dense model's training crop."""


class Windows(NamedTuple):
    places: Int32[np.ndarray, "B 4"]
    """Scene index, top, left and symmetry."""
    targets: Float32[np.ndarray, "B ... labels"]
    """The share of each class, and then of each set. Ignored pixels have no share."""


class Sampler(Protocol):
    @property
    def size(self) -> int:
        """The side of a window in pixels."""

    @property
    def grid(self) -> Int32[np.ndarray, "examples columns"]:
        """The fixed examples that make an epoch. The first columns are scene index, y and x."""

    def draw(
        self, ids: Int[np.ndarray, " B"], uniforms: Float[np.ndarray, "B 3"] | None
    ) -> Windows:
        """The numbered examples, moved and turned by `uniforms`, which are uniform in [0, 1)."""


def make_sampler(
    scenes: SceneSet, indices: Sequence[int], model: ModelConfig, training: bool = False
) -> Sampler:
    """Patches or crops. In a mix of sources, those of rare classes are repeated for training."""
    balance = training and scenes.source.kind == "mix"
    if model.task == "segment":
        side = CROP_CELLS * model.cell
        grid = _grid_crops(scenes, indices, side)
        if balance:
            crops = (scenes.labels_with_sets(i)[y : y + side, x : x + side] for i, y, x in grid)
            grid = _repeat_rare(
                grid, np.array([np.bincount(c[c != IGNORE]).argmax() for c in crops])
            )
        return Crops(scenes, grid, model)
    grid = grid_patches(scenes, indices, model.patch_size)
    # Frozen features exist for the grid's patches only.
    max_shift = 0 if model.spec.backbone == "frozen" else model.patch_size // 4
    return Patches(
        scenes, _repeat_rare(grid, grid[:, 3]) if balance else grid, model.patch_size, max_shift
    )


def class_weights(amounts: Float[np.ndarray, " K"]) -> Float[np.ndarray, " K"]:
    """The inverse square root of each class's amount, which is 1 for a class of average size."""
    mean = amounts.sum() / max(np.count_nonzero(amounts), 1)
    return np.sqrt(mean / np.where(amounts > 0, amounts, np.inf))


def _repeat_rare(grid: Int32[np.ndarray, "P C"], labels: Int[np.ndarray, " P"]) -> np.ndarray:
    if not len(grid):
        return grid
    weights = class_weights(np.bincount(labels))[labels]
    return np.repeat(grid, np.rint(weights / weights.min()).astype(int), axis=0)


@dataclasses.dataclass(frozen=True)
class Patches:
    scenes: SceneSet
    grid: Int32[np.ndarray, "examples 4"]
    size: int
    max_shift: int
    """How far a patch may be moved. It stays put if it would lose its class."""

    def draw(
        self, ids: Int[np.ndarray, " B"], uniforms: Float[np.ndarray, "B 3"] | None
    ) -> Windows:
        rows = self.grid[ids]
        places = _jitter(rows, uniforms, self.max_shift)
        for place, (index, y, x, label) in zip(places, rows.tolist(), strict=True):
            scene = self.scenes.scenes[index]
            top = min(max(int(place[1]), 0), scene.size[0] - self.size)
            left = min(max(int(place[2]), 0), scene.size[1] - self.size)
            if (
                scene.has_mask
                and patch_label(self.scenes.labels(index), top, left, self.size) != label
            ):
                top, left = y, x
            place[1:3] = top, left
        classes = np.arange(1, len(self.scenes.classes) + 1)
        return Windows(places, (rows[:, 3:] == classes).astype(np.float32))


@dataclasses.dataclass(frozen=True)
class Crops:
    scenes: SceneSet
    grid: Int32[np.ndarray, "examples 3"]
    model: ModelConfig

    @property
    def size(self) -> int:
        return CROP_CELLS * self.model.cell + 2 * self.model.margin

    def draw(
        self, ids: Int[np.ndarray, " B"], uniforms: Float[np.ndarray, "B 3"] | None
    ) -> Windows:
        places = _jitter(self.grid[ids], uniforms, CROP_CELLS * self.model.cell // 4)
        targets = np.stack([self._targets(*place) for place in places.tolist()])
        places[:, 1:3] -= self.model.margin
        return Windows(places, targets)

    def _targets(self, index: int, top: int, left: int, symmetry: int) -> np.ndarray:
        cell, side = self.model.cell, CROP_CELLS * self.model.cell
        inside = self.scenes.labels_with_sets(index)[
            max(top, 0) : top + side, max(left, 0) : left + side
        ]
        labels = np.full((side, side), IGNORE)
        labels[max(-top, 0) :, max(-left, 0) :][: inside.shape[0], : inside.shape[1]] = inside
        along = np.arange(side) // cell
        bins = (along[:, None] * CROP_CELLS + along) * 256 + labels
        counts = np.bincount(bins.ravel(), minlength=CROP_CELLS**2 * 256)
        counts = counts.reshape(CROP_CELLS, CROP_CELLS, 256)[..., : len(self.scenes.members)]
        return transform_plane(counts, symmetry).astype(np.float32) / cell**2


def _grid_crops(scenes: SceneSet, indices: Sequence[int], side: int) -> Int32[np.ndarray, "P 3"]:
    """Crops that cover each scene once, less those with nothing but ignored pixels."""
    rows = []
    for index in indices:
        labels = scenes.labels_with_sets(index)
        rows += [
            (index, y, x)
            for y in range(0, labels.shape[0], side)
            for x in range(0, labels.shape[1], side)
            if labels[y : y + side, x : x + side].min() != IGNORE
        ]
    return np.array(rows, np.int32).reshape(-1, 3)


def _jitter(
    rows: np.ndarray, uniforms: np.ndarray | None, max_shift: int
) -> Int32[np.ndarray, "B 4"]:
    places = np.zeros((len(rows), 4), np.int32)
    places[:, :3] = rows[:, :3]
    if uniforms is not None:
        places[:, 1:3] += (uniforms[:, :2] * (2 * max_shift + 1)).astype(np.int32) - max_shift
        places[:, 3] = uniforms[:, 2] * SYMMETRIES
    return places
