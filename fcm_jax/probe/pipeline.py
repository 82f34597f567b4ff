"""Folders of pictures in; a classifier, its scores and a report out."""

import dataclasses
import itertools
import logging
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from jaxtyping import Float

from fcm_jax.data.wording import counted, some
from fcm_jax.errors import InputError
from fcm_jax.lightfield.types import ReadOptions
from fcm_jax.models.backbones import build_backbone
from fcm_jax.pretrained.sources import find_weights
from fcm_jax.pretrained.weights import Backbone, load_backbone
from fcm_jax.probe import outputs, svm
from fcm_jax.probe.datasets import collect, find_negatives
from fcm_jax.probe.outputs import Outcome, Trial
from fcm_jax.probe.pictures import Pictures
from fcm_jax.probe.recipes import Recipe
from fcm_jax.probe.scores import Definition, score
from fcm_jax.probe.splits import Protocol, Split, make_split
from fcm_jax.runs.classifier import Classifier

log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class Probe:
    """One experiment: every recipe meets the same split."""

    train: Sequence[Path]
    test: Path | None = None
    negatives: Path | None = None
    aliases: Sequence[str] = ()
    recipes: Mapping[str, Recipe] = dataclasses.field(default_factory=lambda: {"": Recipe()})
    weights: Path | None = None
    protocol: Protocol = dataclasses.field(default_factory=Protocol)
    costs: Sequence[float] = svm.COSTS
    ap: Definition = "all-points"
    read: ReadOptions = dataclasses.field(default_factory=ReadOptions)


def run_probe(probe: Probe, out: Path) -> dict[str, Any]:
    """Writes the classifier, `metrics.json` and `report.html` to `out`, and returns the metrics."""
    if not all(0 < cost < np.inf for cost in probe.costs):
        raise InputError(f"--c {some(probe.costs)} must be a positive number.")
    outputs.check_folder(out)
    collection = collect(probe.train, probe.test, probe.aliases)
    negatives = find_negatives(probe.negatives) if probe.negatives else []
    for recipe in probe.recipes.values():  # So that no table stops hours in, at its last row.
        build_backbone(recipe.backbone, recipe.layer)
        find_weights(recipe.backbone, probe.weights)
    pictures = Pictures([*collection.train, *collection.test, *negatives], probe.read)
    split = make_split(collection, probe.protocol, pictures.group, negatives)
    _announce(split, collection.classes)
    out.mkdir(parents=True, exist_ok=True)

    trials: dict[Recipe, Trial] = {}
    for network, recipes in itertools.groupby(
        dict.fromkeys(probe.recipes.values()), lambda recipe: (recipe.backbone, recipe.layer)
    ):
        backbone = load_backbone(network[0], probe.weights, network[1])
        for recipe in recipes:
            trials[recipe] = _try(probe, recipe, backbone, collection.classes, split, pictures)
    rows = {name: trials[recipe] for name, recipe in probe.recipes.items()}
    outcome = Outcome(collection, probe.protocol, probe.ap, split, rows)
    return outputs.write(out, outcome, pictures)


def _try(
    probe: Probe,
    recipe: Recipe,
    backbone: Backbone,
    classes: tuple[str, ...],
    split: Split,
    pictures: Pictures,
) -> Trial:
    rows = pictures.features(split.train, backbone, recipe.training)
    seed = probe.protocol.seed
    fit = svm.fit(
        svm.make_examples(split.train, rows, pictures.group, seed, split.opposes), probe.costs
    )
    decisions: Float[np.ndarray, "pictures K"] = np.zeros((0, len(classes)))
    if split.test:
        decisions = fit.linear.scores(pictures.features(split.test, backbone, recipe.testing))
    scores = score(decisions, np.array([item.label for item in split.test], int), probe.ap)
    weights = str(probe.weights.expanduser().absolute()) if probe.weights else None
    layer = getattr(backbone.module, "layer", None)
    classifier = Classifier(
        classes, fit.linear, recipe.testing, backbone.name, layer, backbone.fingerprint, weights
    )
    return Trial(recipe, fit, classifier, decisions, scores)


def _announce(split: Split, classes: Sequence[str]) -> None:
    log.info(f"Training on {counted(len(split.train), 'picture')}, testing on {len(split.test):,}.")
    tested = {item.label for item in split.test}
    if split.test and (untested := [n for label, n in enumerate(classes) if label not in tested]):
        log.info(f"These classes have no test picture, and so no AP: {some(untested, 12)}.")
