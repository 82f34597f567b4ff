"""Labelled scenes, wherever they came from."""

import dataclasses
from pathlib import Path
from typing import Literal

import numpy as np
from jaxtyping import Bool, Int

from fcm_jax import cache
from fcm_jax.data.labels.class_table import SET_MARK
from fcm_jax.lightfield.types import IGNORE, OTHER, OTHER_NAME, LabelMap, Views


@dataclasses.dataclass(frozen=True)
class Scene:
    """What is known of a scene without reading its pixels."""

    name: str
    """`Class/stem`, or the stem alone where there are no class folders. Unique in its set."""
    material: str
    """The class of its folder, which may be "other". With none, the rarest class in its mask."""
    digest: str
    """Of the central view's pixels: equal for copies, however they are named or stored."""
    size: tuple[int, int]
    """Height and width of a view."""
    grid: tuple[int, int]
    """View rows and view columns in the source, however many of them are read."""
    has_mask: bool
    disparity: tuple[float, float] | None
    """Lowest and highest, in pixels per view. None where it cannot be measured."""
    perceptual_hash: str | None = None
    """Of the central view: close for copies that were resized or compressed again."""
    dataset: int = 0
    """Which of the mixed sources it comes from."""
    split_key: str | None = None
    """What decides its side of a split in place of `digest`, whose pixels may vary by processor."""
    side: str | None = None
    """Its side of a split, where a folder such as train/ or valid/ says so."""


@dataclasses.dataclass(frozen=True)
class Source:
    """Where scenes came from, as a run records it."""

    kind: Literal["lf_material", "synthetic", "folder", "mix"]
    locations: tuple[str, ...]
    """What `open_scenes` takes to open them again: names or absolute paths."""
    description: str
    fingerprint: str
    """Of the scenes' content, names and labels. Paths, dates and the views read play no part."""
    is_paper_dataset: bool
    seed: int | None = None
    """Of synthetic scenes, whose names mean other scenes under another seed."""

    @property
    def location(self) -> str:
        return " + ".join(self.locations)


@dataclasses.dataclass(frozen=True)
class SceneSet:
    """Scenes whose pixels lie decoded in the cache. Safe to share between threads."""

    source: Source
    classes: tuple[str, ...]
    """Label id k stands for `classes[k - 1]`."""
    scenes: tuple[Scene, ...] = dataclasses.field(repr=False)
    views_per_side: int
    whole_grid: bool
    view_files: tuple[Path, ...] = dataclasses.field(repr=False)
    label_files: tuple[Path | None, ...] = dataclasses.field(repr=False)
    sets: tuple[str, ...] = ()
    """Labels such as "Fabric|Leather". Their ids follow those of the classes."""
    lacking: tuple[frozenset[str], ...] = (frozenset(),)
    """For each mixed source, the classes that only the others have. Its "other" allows those."""

    @property
    def members(self) -> Bool[np.ndarray, "labels classes+1"]:
        """For each label id, whether it allows "other" and each class."""
        names = (OTHER_NAME, *self.classes)
        in_sets = [[name in label.split(SET_MARK) for name in names] for label in self.sets]
        return np.vstack([np.eye(len(names), dtype=bool), *in_sets])

    def lacks(self, index: int) -> Bool[np.ndarray, " classes+1"]:
        """By label id, the classes that a scene's source says nothing for or against."""
        lacking = self.lacking[self.scenes[index].dataset]
        return np.array([name in lacking for name in (OTHER_NAME, *self.classes)])

    def views(self, index: int) -> Views:
        """A read-only memory map of a scene's views, in the order of `view_positions`."""
        pixels = cache.map_bytes(self.view_files[index])
        return pixels.reshape(-1, *self.scenes[index].size, 3)

    def labels(self, index: int) -> LabelMap:
        """A scene's label map, in which a pixel that has a set of classes is ignored."""
        labels = self.labels_with_sets(index)
        return (
            np.where(labels > len(self.classes), np.uint8(IGNORE), labels) if self.sets else labels
        )

    def label_counts(self, index: int) -> Int[np.ndarray, " labels"]:
        """A scene's pixels of "other", of each class and of each set."""
        counts = np.bincount(self.labels_with_sets(index).ravel(), minlength=IGNORE)
        return counts[: 1 + len(self.classes) + len(self.sets)]

    def labels_with_sets(self, index: int) -> LabelMap:
        """A scene's read-only label map. With no mask, every pixel has its folder's class."""
        scene, file = self.scenes[index], self.label_files[index]
        if file is not None:
            return cache.map_bytes(file).reshape(scene.size)
        label = OTHER if scene.material == OTHER_NAME else self.classes.index(scene.material) + 1
        return np.broadcast_to(np.uint8(label), scene.size)
