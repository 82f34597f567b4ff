"""A material map, and what goes with it."""

import dataclasses
import functools
from collections.abc import Iterator

import numpy as np
from jaxtyping import Float32

from fcm_jax.inference.refinement import class_planes
from fcm_jax.lightfield.types import OTHER_NAME, LabelMap, Picture


@dataclasses.dataclass(frozen=True)
class Cells:
    """Equal cells, laid from the picture's top left corner."""

    probabilities: Float32[np.ndarray, "h w outputs"]
    features: Float32[np.ndarray, "h w 256"] | None
    size: tuple[float, float]
    """A cell's height and width in pixels. The last cells may reach past the picture."""


@dataclasses.dataclass(frozen=True, eq=False)
class Prediction:
    """Maps have the size of the central view, and are aligned with it."""

    classes: tuple[str, ...]
    """Label id k stands for `classes[k - 1]`, and 0 for "other"."""
    view: Picture = dataclasses.field(repr=False)
    cells: Cells = dataclasses.field(repr=False)
    refine: bool = True
    notes: tuple[str, ...] = ()
    """What a user should know before trusting this map."""

    @functools.cached_property
    def labels(self) -> LabelMap:
        labels = np.zeros(self.view.shape[:2], np.uint8)
        highest = np.zeros(labels.shape, np.float32)
        for label, plane in self._planes():
            labels[plane > highest] = label
            np.maximum(highest, plane, out=highest)
        return labels

    @functools.cached_property
    def probabilities(self) -> Float32[np.ndarray, "H W classes+1"]:
        """Indexed by label id. "Other" has zero unless the model was trained to segment."""
        weights = np.zeros((*self.view.shape[:2], len(self.classes) + 1), np.float32)
        for label, plane in self._planes():
            weights[..., label] = plane
        weights /= weights.sum(-1, keepdims=True)
        return weights

    @property
    def features(self) -> Float32[np.ndarray, "h w 256"] | None:
        """One vector for each cell of `cells.size` pixels. A classifier of `fcm probe` has none."""
        return self.cells.features

    @functools.cached_property
    def shares(self) -> dict[str, float]:
        """The fraction of the picture that each class covers, the largest first."""
        names = (OTHER_NAME, *self.classes)
        counts = np.bincount(self.labels.ravel(), minlength=len(names))
        order = np.argsort(-counts, kind="stable")
        return {names[label]: float(counts[label] / self.labels.size) for label in order}

    @property
    def material(self) -> str:
        """The class that covers most pixels."""
        return next(iter(self.shares))

    def _planes(self) -> Iterator[tuple[int, Float32[np.ndarray, "H W"]]]:
        """Each label id that the model has an output for, and its weight at every pixel."""
        probabilities, size = self.cells.probabilities, self.cells.size
        first = len(self.classes) + 1 - probabilities.shape[-1]
        return enumerate(class_planes(probabilities, size, self.view, self.refine), first)
