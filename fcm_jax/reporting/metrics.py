"""Scores from confusion matrices, whose rows are the truth. Leading axes are carried through."""

import math
from collections.abc import Callable, Iterator

import numpy as np
import scipy.sparse
from jaxtyping import Float, Int, Integer

from fcm_jax.lightfield.types import IGNORE, OTHER

RESAMPLES = 1000

Confusion = Int[np.ndarray, "... K K"]
Score = Callable[[Confusion], np.ndarray]


def confusion(
    truth: Integer[np.ndarray, "..."], predicted: Integer[np.ndarray, "..."], classes: int
) -> Int[np.ndarray, "K K"]:
    """Counts pairs of ids below `classes`. What is `IGNORE` on either side is left out."""
    counted = (truth != IGNORE) & (predicted != IGNORE)
    pairs = truth[counted].astype(np.int64) * classes + predicted[counted]
    return np.bincount(pairs, minlength=classes**2).reshape(classes, classes)


def accuracy(counts: Confusion) -> Float[np.ndarray, "..."]:
    return _ratio(_hits(counts).sum(-1), counts.sum((-2, -1)))


def class_accuracy(counts: Confusion) -> Float[np.ndarray, "... K"]:
    """NaN for a class that the truth lacks."""
    return _ratio(_hits(counts), counts.sum(-1))


def mean_class_accuracy(counts: Confusion) -> Float[np.ndarray, "..."]:
    return _mean_of_present(class_accuracy(counts))


def pixel_accuracy(counts: Confusion) -> Float[np.ndarray, "..."]:
    """Over pixels that truly are a material, as the dataset's authors score their maps."""
    return _ratio(
        _hits(counts)[..., OTHER + 1 :].sum(-1), counts[..., OTHER + 1 :, :].sum((-2, -1))
    )


def class_iou(counts: Confusion) -> Float[np.ndarray, "... K"]:
    """Intersection over union; NaN for a class that the truth lacks."""
    union = counts.sum(-1) + counts.sum(-2) - _hits(counts)
    return _ratio(_hits(counts), union * (counts.sum(-1) > 0))


def mean_iou(counts: Confusion) -> Float[np.ndarray, "..."]:
    return _mean_of_present(class_iou(counts))


def resample_scenes(per_scene: scipy.sparse.csr_array) -> Iterator[Int[np.ndarray, "some K K"]]:
    """Bootstrap totals, a few at a time, from a flattened matrix for each scene.

    Whole scenes are drawn, since patches of one scene fail together.
    """
    scenes, side = per_scene.shape[0], math.isqrt(per_scene.shape[1])
    draws = np.random.default_rng(0).multinomial(scenes, np.full(scenes, 1 / scenes), RESAMPLES)
    return ((some @ per_scene).reshape(-1, side, side) for some in np.split(draws, 20))


def interval(resampled: Float[np.ndarray, " resamples"]) -> tuple[float, float] | None:
    """The central 95% of the resamplings in which the score exists."""
    values = resampled[~np.isnan(resampled)]
    if not len(values):
        return None
    low, high = np.quantile(values, [0.025, 0.975])
    return float(low), float(high)


def _hits(counts: Confusion) -> np.ndarray:
    return np.diagonal(counts, axis1=-2, axis2=-1)


def _ratio(part: np.ndarray, whole: np.ndarray) -> np.ndarray:
    return np.where(whole > 0, part / np.maximum(whole, 1), np.nan)


def _mean_of_present(values: np.ndarray) -> np.ndarray:
    return _ratio(np.nansum(values, -1), (~np.isnan(values)).sum(-1))
