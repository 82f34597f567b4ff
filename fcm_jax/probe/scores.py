"""Average precision and accuracy."""

import dataclasses
from typing import Literal, TypeAlias

import numpy as np
from jaxtyping import Bool, Float, Int
from sklearn import metrics

from fcm_jax.probe.datasets import NO_CLASS
from fcm_jax.reporting.metrics import accuracy, confusion

Definition: TypeAlias = Literal["all-points", "11-point"]

DEFINITIONS: dict[Definition, str] = {
    "all-points": "the mean of the precisions at the ranks of the positives, not interpolated",
    "11-point": "the mean, over recalls 0, 0.1, ..., 1, of the best precision at or past each "
    "(PASCAL VOC 2007)",
}


@dataclasses.dataclass(frozen=True)
class Scores:
    """How well a classifier did. A class with no test pictures has no AP and no curve."""

    ap: dict[int, float]
    curves: dict[int, tuple[Float[np.ndarray, " n"], Float[np.ndarray, " n"]]]
    """Recall and precision."""
    confusion: Int[np.ndarray, "true predicted"]

    @property
    def map(self) -> float | None:
        """The mean of the APs."""
        return float(np.mean(list(self.ap.values()))) if self.ap else None

    @property
    def accuracy(self) -> float | None:
        """The share of pictures whose own class scores highest."""
        return float(accuracy(self.confusion)) if self.confusion.any() else None


def score(
    decisions: Float[np.ndarray, "pictures K"],
    labels: Int[np.ndarray, " pictures"],
    definition: Definition = "all-points",
) -> Scores:
    """Ranks each class's pictures against those of `NO_CLASS`, or if there are none, the rest."""
    count = decisions.shape[1]
    unlabelled = labels == NO_CLASS
    ap, curves = {}, {}
    for label in range(count):
        positive = labels == label
        ranked = positive | unlabelled if unlabelled.any() else np.ones_like(positive)
        if positive.any() and not positive[ranked].all():
            curves[label] = _curve(positive[ranked], decisions[ranked, label])
            ap[label] = _average_precision(*curves[label], definition)
    predicted = decisions[~unlabelled].argmax(axis=1)
    return Scores(ap, curves, confusion(labels[~unlabelled], predicted, count))


def _curve(
    positive: Bool[np.ndarray, " pictures"], decisions: Float[np.ndarray, " pictures"]
) -> tuple[np.ndarray, np.ndarray]:
    precision, recall, _ = metrics.precision_recall_curve(positive, decisions)
    return recall[-2::-1], precision[-2::-1]  # Without the made-up point at no recall.


def _average_precision(recall: np.ndarray, precision: np.ndarray, definition: Definition) -> float:
    if definition == "11-point":
        return float(np.mean([precision[recall >= step / 10].max() for step in range(11)]))
    return float(np.diff(recall, prepend=0) @ precision)
