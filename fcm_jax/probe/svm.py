"""One-against-rest linear SVMs, with C and the probabilities' sharpness set on training data."""

import collections
import dataclasses
import warnings
from collections.abc import Sequence
from typing import Self

import numpy as np
import scipy.optimize
import scipy.special
from jaxtyping import Bool, Float, Int
from sklearn.exceptions import ConvergenceWarning
from sklearn.svm import LinearSVC
from tqdm import tqdm

from fcm_jax import cache
from fcm_jax.probe.datasets import Item
from fcm_jax.probe.scores import score
from fcm_jax.probe.splits import by_class
from fcm_jax.runs.classifier import LinearSvms

COSTS = (1.0, 0.3, 3.0, 0.1, 10.0)
"""The values of C that are tried. The earlier wins a tie, and the first serves if none can be."""
FOLDS = 4

_NEVER_HELD_OUT = -1
# Past this many pictures, one fold is enough to choose C by.
_PLENTY = 4000
# Scores run from -1 to 1, and a picture that clears both margins should be all but certain.
_USUAL_SHARPNESS = 4.0


@dataclasses.dataclass(frozen=True)
class Examples:
    """Training pictures as the SVMs see them."""

    rows: Float[np.ndarray, "pictures rows E"]
    labels: Int[np.ndarray, " pictures"]
    weights: Float[np.ndarray, " pictures"]
    opposes: Bool[np.ndarray, " pictures"]
    """Whether a picture is a negative for the other classes."""
    folds: Int[np.ndarray, " pictures"]

    def __getitem__(self, chosen: Bool[np.ndarray, " pictures"]) -> Self:
        return type(self)(*(array[chosen] for array in vars(self).values()))


@dataclasses.dataclass(frozen=True)
class Fit:
    """Fitted SVMs, and how they were chosen."""

    linear: LinearSvms
    cost: float
    validation_map: float | None
    """Cross-validated on the training pictures; None if they are too few."""


def make_examples(
    items: Sequence[Item],
    rows: Float[np.ndarray, "pictures rows E"],
    seed: int,
    opposing: Sequence[Item] = (),
) -> Examples:
    """Weighs every class alike, and within it every dataset. Copies share a fold."""
    sizes = collections.Counter((item.label, item.dataset) for item in items)
    datasets = collections.Counter(label for label, _ in sizes)
    weights = np.array([1 / sizes[i.label, i.dataset] / datasets[i.label] for i in items])
    dealt: list[str] = []
    for members in by_class(items):
        groups = sorted(
            {item.group for item in members}, key=lambda g: cache.digest("fold", seed, g)
        )
        dealt += groups if len(groups) > 1 else []
    fold_of = {group: place % FOLDS for place, group in enumerate(dealt)}
    negatives = set(opposing or items)
    return Examples(
        rows,
        labels=np.array([item.label for item in items]),
        weights=weights / weights.mean(),
        opposes=np.array([item in negatives for item in items]),
        folds=np.array([fold_of.get(item.group, _NEVER_HELD_OUT) for item in items]),
    )


def fit(examples: Examples, costs: Sequence[float] = COSTS) -> Fit:
    """Fits the SVMs on all examples, with the C whose cross-validated mAP is highest."""
    # A fold is usable if every class keeps a picture that the others can take as a negative.
    classes = set(examples.labels)
    folds = [
        fold
        for fold in sorted(set(examples.folds) - {_NEVER_HELD_OUT})
        if set(examples.labels[examples.folds != fold]) == classes
        and len(set(examples.labels[examples.opposes & (examples.folds != fold)])) > 1
    ]
    folds = folds[:1] if len(examples.labels) > _PLENTY else folds
    held_out = np.isin(examples.folds, folds)
    labels = examples.labels[held_out]
    if len(set(labels)) < 2:
        return Fit(_fit_each_cost(examples, costs[:1])[0], costs[0], None)

    decisions = np.zeros((len(costs), len(examples.labels), len(classes)))
    for fold in tqdm(folds, "choosing C", unit="fold", disable=None, leave=False):
        tested = examples.folds == fold
        for index, linear in enumerate(_fit_each_cost(examples[~tested], costs)):
            decisions[index, tested] = linear.scores(examples.rows[tested])
    maps = [round(score(each[held_out], labels).map or 0, 6) for each in decisions]
    best = int(np.argmax(maps))
    [linear] = _fit_each_cost(examples, [costs[best]])
    sharpness = _sharpness(decisions[best, held_out], labels)
    return Fit(dataclasses.replace(linear, sharpness=sharpness), costs[best], maps[best])


def _fit_each_cost(examples: Examples, costs: Sequence[float]) -> list[LinearSvms]:
    _, repeats, width = examples.rows.shape
    labels, weights, opposes = (
        np.repeat(array, repeats)
        for array in (examples.labels, examples.weights / repeats, examples.opposes)
    )
    # liblinear penalises the intercept. On centred rows that costs the classes nothing unequal.
    rows = examples.rows.reshape(-1, width).astype(np.float64)
    mean = np.average(rows, axis=0, weights=weights)
    rows -= mean
    # The solution lies in the span of the rows, so a few rows are solved for in that basis.
    basis = np.linalg.qr(rows.T)[0] if 2 * len(rows) < width else None
    rows = rows if basis is None else rows @ basis

    fitted = []
    for cost in costs:
        sides = [(labels == label, (labels == label) | opposes) for label in np.unique(labels)]
        svms = [_fit_one(rows[used], own[used], weights[used], cost) for own, used in sides]
        kernel = np.concatenate([svm.coef_ for svm in svms]).T
        kernel = kernel if basis is None else basis @ kernel
        bias = np.concatenate([svm.intercept_ for svm in svms]) - mean @ kernel
        fitted.append(
            LinearSvms(kernel.astype(np.float32), bias.astype(np.float32), _USUAL_SHARPNESS)
        )
    return fitted


def _fit_one(rows: np.ndarray, positive: np.ndarray, weights: np.ndarray, cost: float) -> LinearSVC:
    with warnings.catch_warnings():
        # Stopping a little short at a large C is harmless: cross-validation judges the result.
        warnings.simplefilter("ignore", ConvergenceWarning)
        return LinearSVC(C=cost, dual=True, tol=0.01, random_state=0).fit(rows, positive, weights)


def _sharpness(decisions: Float[np.ndarray, "pictures K"], labels: np.ndarray) -> float:
    """Temperature scaling. Platt's soft targets keep a few right answers from meaning certainty."""
    pictures, count = decisions.shape
    doubt = 1 / (pictures + 2)
    targets = np.where(np.eye(count, dtype=bool)[labels], 1 - doubt, doubt / (count - 1))

    def loss(log_sharpness: float) -> float:
        return -np.sum(targets * scipy.special.log_softmax(np.exp(log_sharpness) * decisions, 1))

    return float(np.exp(scipy.optimize.minimize_scalar(loss, bounds=(0, 5), method="bounded").x))
