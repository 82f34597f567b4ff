"""A material map, and what goes with it."""

import copy
import dataclasses
import functools
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple, Self

import numpy as np
from jaxtyping import Bool, Float16, Float32, UInt8
from numpy.typing import ArrayLike

from fcm_jax.errors import InputError
from fcm_jax.inference.other_views import Alignment
from fcm_jax.inference.refinement import pixel_probabilities
from fcm_jax.inference.regions import Region, find_regions, selected_pixels
from fcm_jax.lightfield.types import OTHER, OTHER_NAME, LabelMap, Picture

_MIN_MATERIAL_SHARE = 0.05
_SUBJECT_SPREAD = 0.25  # a standard deviation, as a share of the side
# The share of the leader's probability that a class must reach in some cell to win a pixel.
_CONTENDER = 0.5


@dataclasses.dataclass(frozen=True)
class Cells:
    """Equal cells, laid from the picture's top left corner."""

    probabilities: Float32[np.ndarray, "h w outputs"]
    features: Float32[np.ndarray, "h w 256"] | None
    size: tuple[float, float]
    """A cell's height and width in pixels. The last cells may reach past the picture."""
    notes: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if not np.isfinite(self.probabilities).all():
            raise InputError(
                "the model's probabilities are not finite. Its weights may be damaged."
            )

    @classmethod
    def over(cls, view: Picture, probabilities: Float32[np.ndarray, "h w outputs"]) -> Self:
        """Cells that cover the view exactly, and have no features."""
        rows, columns, _ = probabilities.shape
        return cls(probabilities, None, (view.shape[0] / rows, view.shape[1] / columns))


class Preference(NamedTuple):
    """The labels of a video's last frame, and the leads by which other classes replace them."""

    labels: LabelMap
    margins: Float32[np.ndarray, "H W"]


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
    opaque: Bool[np.ndarray, "H W"] | None = dataclasses.field(default=None, repr=False)
    """Set if the photograph has transparent pixels. Those are "other", and count in no figure."""
    preference: Preference | None = dataclasses.field(default=None, repr=False)
    alignment: Alignment | None = dataclasses.field(default=None, repr=False)
    views_used: str | None = None
    """What a light field's views were used for, in words. None for a photograph."""

    def for_same_scene(self, view: Picture) -> Self:
        """This map, with what has been worked out of it, for a frame that differs only by noise."""
        same = copy.copy(self)
        vars(same).update(view=view, _choices=self._choices)
        return same

    @property
    def labels(self) -> LabelMap:
        return self._choices[0]

    @property
    def confidence_map(self) -> Float16[np.ndarray, "H W"]:
        """The probability of each pixel's label."""
        return self._choices[1]

    @functools.cached_property
    def confidence(self) -> float:
        """The mean probability of the chosen class over the pixels, from 0 to 1."""
        return float(self._visible(self.confidence_map).mean(dtype=np.float64))

    @functools.cached_property
    def probabilities(self) -> Float32[np.ndarray, "H W classes+1"]:
        """Indexed by label id. "Other" has zero unless the model was trained to segment."""
        found = np.zeros((*self.view.shape[:2], len(self.classes) + 1), np.float32)
        outputs, rest = found[..., self._first_id :], np.empty(found.shape[:2], np.float32)
        for rows, strip in self._strips():
            outputs[rows, :, self._contends], rest[rows] = np.moveaxis(strip[:-1], 0, -1), strip[-1]
        if not self._contends.all():
            others = self.cells.probabilities[..., ~self._contends]
            for rows, strip in pixel_probabilities(others, self.cells.size, self.view, False):
                outputs[rows, :, ~self._contends] = np.moveaxis(strip * rest[rows], 0, -1)
        if self.opaque is not None:
            found[~self.opaque] = np.arange(found.shape[-1]) == OTHER
        return found

    @property
    def features(self) -> Float32[np.ndarray, "h w 256"] | None:
        """One vector for each cell of `cells.size` pixels. A classifier of `fcm probe` has none."""
        return self.cells.features

    @property
    def disparity(self) -> Float32[np.ndarray, "H W"] | None:
        """In pixels per view. None if the views were not aligned; `views_used` says why."""
        return self.alignment.geometry.disparity if self.alignment else None

    @functools.cached_property
    def all_views(self) -> UInt8[np.ndarray, "U V H W"] | None:
        """The labels of every view, in the input's own order. None if `disparity` is."""
        return self.alignment.to_every_view(self.labels) if self.alignment else None

    @functools.cached_property
    def shares(self) -> dict[str, float]:
        """The fraction of the picture that each class covers, the largest first."""
        return area_shares(self._visible(self.labels), self.classes)

    @property
    def material(self) -> str:
        """The main subject's material, or "other" if there is next to no material."""
        return main_subject(self.labels, self.classes, self.opaque)

    @functools.cached_property
    def regions(self) -> list[Region]:
        """Each connected region of a material, the largest first, without the specks."""
        least_area = min(self.labels.size / 1000, math.prod(self.cells.size) / 2)
        return find_regions(self.labels, self.confidence_map, self.classes, least_area)

    def material_of(self, box_or_mask: ArrayLike) -> str:
        """The main material in a box (left, top, right, bottom) in pixels, or in a mask [H, W]."""
        inside = self.labels[selected_pixels(box_or_mask, self.labels.shape)]
        return main_material(area_shares(inside, self.classes))

    @property
    def overruled_lead(self) -> Float32[np.ndarray, "H W"]:
        """By how much the most probable class leads a label that `preference` has kept."""
        return self._choices[2]

    @functools.cached_property
    def _choices(self) -> tuple[LabelMap, Float16[np.ndarray, "H W"], Float32[np.ndarray, "H W"]]:
        labels, highest = (np.empty(self.view.shape[:2], kind) for kind in (np.uint8, np.float16))
        overruled = np.zeros(labels.shape, np.float32)
        ids = np.flatnonzero(self._contends) + self._first_id
        for rows, strip in self._strips():
            best = strip[:-1].max(0)
            for label, plane in zip(ids[::-1], strip[-2::-1], strict=True):  # faster than `argmax`
                np.copyto(labels[rows], np.uint8(label), where=plane == best)
            if self.preference:
                held = self.preference.labels[rows]
                y, x = np.divmod(np.flatnonzero(labels[rows] != held), held.shape[1])
                lead = best[y, x] - strip[ids.searchsorted(held[y, x]), y, x]
                kept = lead < self.preference.margins[rows][y, x]
                y, x, lead = y[kept], x[kept], lead[kept]
                labels[rows][y, x], overruled[rows][y, x] = held[y, x], lead
                best[y, x] -= lead
            highest[rows] = best
        if self.opaque is not None:
            labels[~self.opaque], highest[~self.opaque] = OTHER, 1
        return labels, highest, overruled

    def _visible(self, plane: np.ndarray) -> np.ndarray:
        """The values of the opaque pixels, or of all if none is."""
        return (
            plane[self.opaque] if self.opaque is not None and self.opaque.any() else plane.ravel()
        )

    @property
    def _first_id(self) -> int:
        """The label of the model's first output: 1 unless it has one for "other"."""
        return len(self.classes) + 1 - self.cells.probabilities.shape[-1]

    @functools.cached_property
    def _contends(self) -> Bool[np.ndarray, " outputs"]:
        """Which classes may label a pixel. Only those are refined one by one, to save time."""
        cells = self.cells.probabilities
        contends = (cells >= _CONTENDER * cells.max(-1, keepdims=True)).any(axis=(0, 1))
        if self.preference:
            contends[np.bincount(self.preference.labels.ravel()).nonzero()[0] - self._first_id] = 1
        return contends

    def _strips(self) -> Iterator[tuple[slice, Float32[np.ndarray, "contenders+1 rows W"]]]:
        """The probability of each contender, and last that of all other classes together."""
        cells, size = self.cells.probabilities, self.cells.size
        planes = np.dstack([cells[..., self._contends], cells[..., ~self._contends].sum(-1)])
        return pixel_probabilities(planes, size, self.view, self.refine, self.disparity)


def area_shares(labels: UInt8[np.ndarray, "..."], classes: Sequence[str]) -> dict[str, float]:
    names = (OTHER_NAME, *classes)
    parts = np.array_split(labels.ravel(), 64)  # `bincount` copies its input as 64-bit numbers
    counts = np.sum([np.bincount(part, minlength=len(names)) for part in parts], 0)
    order = np.argsort(-counts, kind="stable")
    return {names[label]: float(counts[label] / labels.size) for label in order}


def centre_weights(rows: int, columns: int) -> Float32[np.ndarray, "rows columns"]:
    """How likely each place is to show a picture's subject: a Gaussian that sums to 1."""
    y, x = ((np.arange(length) + 0.5) / length - 0.5 for length in (rows, columns))
    weights = np.exp(-(y[:, None] ** 2 + x**2) / (2 * _SUBJECT_SPREAD**2))
    return (weights / weights.sum()).astype(np.float32)


def main_subject(
    labels: LabelMap, classes: Sequence[str], opaque: Bool[np.ndarray, "H W"] | None = None
) -> str:
    """The material with the most area, where the middle of the picture counts most."""
    sample = (slice(None, None, max(1, min(labels.shape) // 128)),) * 2
    weights = centre_weights(*labels[sample].shape)
    if opaque is not None and opaque[sample].any():
        weights *= opaque[sample]
    counted, names = weights > 0, (OTHER_NAME, *classes)
    central = np.bincount(labels[sample][counted], weights[counted]) / weights.sum()
    areas = np.bincount(labels[sample][counted]) / counted.sum()
    return main_material({names[k]: max(central[k], areas[k]) for k in np.argsort(-central)})


def main_material(shares: dict[str, float]) -> str:
    large = (name for name, share in shares.items() if share >= _MIN_MATERIAL_SHARE)
    return next((name for name in large if name != OTHER_NAME), next(iter(shares)))
