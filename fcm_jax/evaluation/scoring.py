"""Runs a network over scenes, and counts. Each scene gives one confusion matrix."""

import dataclasses
import heapq
from collections.abc import Sequence

import numpy as np
import scipy.special
from jaxtyping import Int

from fcm_jax.data.patches import grid_patches
from fcm_jax.evaluation.selection import Selection
from fcm_jax.inference.network import Network
from fcm_jax.inference.prediction import Prediction
from fcm_jax.lightfield.geometry import centre_of
from fcm_jax.lightfield.palette import palette
from fcm_jax.lightfield.types import IGNORE, LabelMap, Picture, Views
from fcm_jax.reporting import metrics
from fcm_jax.reporting.evaluation_report import Example
from fcm_jax.reporting.maps import thumbnail
from fcm_jax.workers import with_progress

_MISTAKES = 18
_MAPS = 10


@dataclasses.dataclass(frozen=True)
class Counts:
    per_scene: Int[np.ndarray, "scenes K K"]
    examples: Sequence[Example]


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
        probabilities = scipy.special.softmax(network.classify(views, rows[:, 1:3]).logits, -1)
        predicted = probabilities.argmax(-1)
        matrices.append(metrics.confusion(truth, predicted, len(names)))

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
    per_scene = np.array(matrices, np.int64).reshape(-1, len(names), len(names))
    return Counts(per_scene, [example for _, example in mistakes])


def score_maps(
    network: Network,
    classes: tuple[str, ...],
    selection: Selection,
    center_only: bool = False,
    refine: bool = True,
) -> Counts:
    """Every pixel that is not ignored. The examples span the range from best scene to worst."""

    def maps(index: int) -> tuple[Picture, LabelMap, LabelMap]:
        views = _views(selection, index, center_only)
        centre = centre_of(views)
        prediction = Prediction(classes, centre, network.cells(views), refine)
        return centre, selection.label_ids[selection.scenes.labels(index)], prediction.labels

    matrices = {
        index: metrics.confusion(*maps(index)[1:], len(classes) + 1)
        for index in with_progress(selection.indices, "Scoring")
    }
    matrices = {index: matrix for index, matrix in matrices.items() if matrix.any()}
    ranked = sorted(matrices, key=lambda index: -metrics.accuracy(matrices[index]))
    examples, colours = [], palette(classes)
    for rank in np.linspace(0, len(ranked) - 1, min(_MAPS, len(ranked))).round().astype(int):
        index = ranked[rank]
        view, truth, predicted = maps(index)
        caption = (
            f"{selection.scenes.scenes[index].name}: central view, truth, prediction. "
            f"{metrics.accuracy(matrices[index]):.1%} of its pixels are right."
        )
        pictures = (view, colours[truth], colours[predicted])
        examples.append(Example(caption, tuple(map(thumbnail, pictures))))
    side = len(classes) + 1
    return Counts(np.array(list(matrices.values()), np.int64).reshape(-1, side, side), examples)


def _views(selection: Selection, index: int, center_only: bool) -> Views | list[Picture]:
    views = selection.scenes.views(index)
    return [centre_of(views)] * len(views) if center_only else views
