"""Runs a network over scenes, and counts. Each scene gives one confusion matrix."""

import dataclasses
import heapq
from collections.abc import Callable, Sequence
from typing import TypeAlias

import numpy as np
import scipy.sparse
from jaxtyping import Float

from fcm_jax.data.patches import grid_patches
from fcm_jax.evaluation.selection import Selection
from fcm_jax.inference.network import Network
from fcm_jax.inference.prediction import Cells, Prediction, main_subject
from fcm_jax.lightfield.geometry import centre_of
from fcm_jax.lightfield.palette import display_palette
from fcm_jax.lightfield.types import IGNORE, LabelMap, Picture, Views
from fcm_jax.reporting import metrics
from fcm_jax.reporting.evaluation_report import Example
from fcm_jax.reporting.maps import thumbnail
from fcm_jax.workers import with_progress

_MISTAKES = 18
_MAPS = 10
_CONFIDENCE_BINS = 10


SparseConfusion: TypeAlias = scipy.sparse.csr_array
"""A confusion matrix as one sparse row. A scene shows few of the classes."""
Confidence: TypeAlias = Float[np.ndarray, "H W"] | None
Mapper: TypeAlias = Callable[[int], tuple[LabelMap, Confidence]]
"""From a scene's index to its map."""


@dataclasses.dataclass(frozen=True)
class Counts:
    per_scene: Sequence[SparseConfusion]
    examples: Sequence[Example]
    more_scores: dict[str, float | None] = dataclasses.field(default_factory=dict)


def score_patches(
    network: Network, names: tuple[str, ...], selection: Selection, center_only: bool = False
) -> Counts:
    """Every patch of the grid, once. The examples are confident mistakes, one to a scene."""
    scenes, size = selection.scenes, network.module.config.patch_size
    grid = grid_patches(scenes, selection.indices, size)
    matrices, mistakes = [], []
    for index in with_progress(np.unique(grid[:, 0]).tolist(), "Scoring"):
        rows = grid[grid[:, 0] == index]
        rows = rows[selection.label_ids[rows[:, 3]] != IGNORE]
        if not len(rows):
            continue
        views, truth = _views(selection, index, center_only), selection.label_ids[rows[:, 3]] - 1
        probabilities = np.asarray(network.classify(views, rows[:, 1:3]).probabilities)
        predicted = probabilities.argmax(-1)
        matrices.append(
            SparseConfusion(metrics.confusion(truth, predicted, len(names)).reshape(1, -1))
        )

        confidence = np.where(predicted == truth, 0, probabilities.max(-1))
        if confidence[worst := confidence.argmax()]:
            y, x = rows[worst, 1:3]
            caption = (
                f"{names[truth[worst]]} taken for {names[predicted[worst]]} "
                f"({confidence[worst]:.0%}) in {scenes.scenes[index].name}"
            )
            picture = np.array(centre_of(views)[y : y + size, x : x + size])
            mistakes.append((confidence[worst], Example(caption, (picture,))))
            mistakes = heapq.nlargest(_MISTAKES, mistakes, key=lambda mistake: mistake[0])
    return Counts(matrices, [example for _, example in mistakes])


def predicted_maps(
    cells: Callable[[Views | Sequence[Picture]], Cells],
    classes: tuple[str, ...],
    selection: Selection,
    center_only: bool = False,
    refine: bool = True,
) -> Mapper:
    def mapper(index: int) -> tuple[LabelMap, Confidence]:
        views = _views(selection, index, center_only)
        prediction = Prediction(classes, centre_of(views), cells(views), refine)
        return prediction.labels, prediction.confidence_map

    return mapper


def score_maps(mapper: Mapper, classes: tuple[str, ...], selection: Selection) -> Counts:
    """Every pixel that is not ignored. The examples span the range from best scene to worst."""

    def truth_of(index: int) -> LabelMap:
        return selection.label_ids[selection.scenes.labels(index)]

    matrices, accuracies, named = [], {}, []
    confidences, hits = np.zeros((2, _CONFIDENCE_BINS + 1))
    for index in with_progress(selection.indices, "Scoring"):
        (labels, confidence), truth = mapper(index), truth_of(index)
        main = main_subject(labels, classes)
        labels = selection.as_the_data_names(index, labels)
        if not (matrix := metrics.confusion(truth, labels, len(classes) + 1)).any():
            continue
        matrices.append(SparseConfusion(matrix.reshape(1, -1)))
        accuracies[index] = metrics.accuracy(matrix)
        if (areas := matrix[1:].sum(1)).any():
            named.append(main == classes[areas.argmax()])
        if confidence is None:
            continue
        confidence = confidence[truth != IGNORE].astype(np.float32)
        bins = (confidence * _CONFIDENCE_BINS).astype(np.uint8)
        confidences += np.bincount(bins, confidence, len(hits))
        hits += np.bincount(bins, (truth == labels)[truth != IGNORE], len(hits))

    ranked = sorted(accuracies, key=lambda index: -accuracies[index])
    examples, colours = [], display_palette(classes)
    for rank in np.linspace(0, len(ranked) - 1, min(_MAPS, len(ranked))).round().astype(int):
        labels, truth = mapper(index := ranked[rank])[0], truth_of(ranked[rank])
        caption = (
            f"{selection.scenes.scenes[index].name}: central view, truth, prediction. "
            f"{accuracies[index]:.1%} of its pixels are right."
        )
        pictures = (centre_of(selection.scenes.views(index)), colours[truth], colours[labels])
        examples.append(Example(caption, tuple(map(thumbnail, pictures))))
    pixels = max(1, sum(matrix.sum() for matrix in matrices))
    more_scores = {
        "main_material_accuracy": float(np.mean(named)) if named else None,
        "confidence": float(confidences.sum() / pixels) if confidences.any() else None,
        "calibration_error": float(np.abs(confidences - hits).sum() / pixels)
        if confidences.any()
        else None,
    }
    return Counts(matrices, examples, more_scores)


def _views(selection: Selection, index: int, center_only: bool) -> Views | list[Picture]:
    views = selection.scenes.views(index)
    return [centre_of(views)] * len(views) if center_only else views
