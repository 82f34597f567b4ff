"""Folders of pictures in; a classifier, its scores and a report out."""

import itertools
import logging
from collections.abc import Sequence
from typing import Any

import numpy as np
from jaxtyping import Float

from fcm_jax.errors import InputError
from fcm_jax.pretrained.backbones import split_joined
from fcm_jax.pretrained.sources import find_weights
from fcm_jax.pretrained.weights import Backbone, joined_fingerprint, load_joined
from fcm_jax.probe import outputs, svm
from fcm_jax.probe.datasets import collect, find_negatives
from fcm_jax.probe.options import ProbeOptions
from fcm_jax.probe.outputs import Outcome, Trial
from fcm_jax.probe.pictures import Pictures
from fcm_jax.probe.recipes import Recipe
from fcm_jax.probe.scores import score
from fcm_jax.probe.splits import Protocol, Split, make_split
from fcm_jax.runs.classifier import Classifier
from fcm_jax.text import format_count, format_list

log = logging.getLogger(__name__)


def run_probe(probe: ProbeOptions) -> dict[str, Any]:
    """Writes the classifier, `metrics.json` and `report.html`, and returns the metrics.

    Every recipe meets the same split.
    """
    if not probe.train:
        raise InputError("name a folder of class folders with --train.")
    if probe.c is not None and not 0 < probe.c < np.inf:
        raise InputError(f"--c {probe.c} must be a positive number.")
    out, named = probe.out.expanduser(), probe.recipes()
    protocol = Protocol(probe.protocol, probe.test_share, probe.fold, probe.shots, probe.seed)
    outputs.check_folder(out)
    collection = collect(probe.train, probe.test, probe.alias)
    negatives = find_negatives(probe.negatives) if probe.negatives else []
    for recipe in named.values():  # So that no table stops hours in, at its last row.
        for name, _ in split_joined(recipe.backbone, recipe.layer):
            find_weights(name, probe.weights)
    pictures = Pictures([*collection.train, *collection.test, *negatives], probe.read)
    split = make_split(collection, protocol, pictures.group, negatives)
    _announce(split, collection.classes)
    out.mkdir(parents=True, exist_ok=True)

    trials: dict[Recipe, Trial] = {}
    for network, recipes in itertools.groupby(
        dict.fromkeys(named.values()), lambda recipe: (recipe.backbone, recipe.layer)
    ):
        backbones = load_joined(network[0], probe.weights, network[1], probe.precision)
        for recipe in recipes:
            trials[recipe] = _try(probe, recipe, backbones, collection.classes, split, pictures)
    rows = {name: trials[recipe] for name, recipe in named.items()}
    outcome = Outcome(collection, protocol, probe.ap, split, rows)
    return outputs.write(out, outcome, pictures)


def _try(
    probe: ProbeOptions,
    recipe: Recipe,
    backbones: Sequence[Backbone],
    classes: tuple[str, ...],
    split: Split,
    pictures: Pictures,
) -> Trial:
    rows = pictures.features(split.train, backbones, recipe.training)
    examples = svm.make_examples(split.train, rows, pictures.group, probe.seed, split.opposes)
    fit = svm.fit(examples, svm.COSTS if probe.c is None else [probe.c])
    decisions: Float[np.ndarray, "pictures K"] = np.zeros((0, len(classes)))
    if split.test:
        decisions = fit.linear.scores(pictures.features(split.test, backbones, recipe.testing))
    scores = score(decisions, np.array([item.label for item in split.test], int), probe.ap)
    weights = str(probe.weights.expanduser().absolute()) if probe.weights else None
    layers = {getattr(backbone.module, "layer", None) for backbone in backbones} - {None}
    layer = layers.pop() if len(layers) == 1 else None
    network = recipe.backbone, layer, joined_fingerprint(backbones), weights
    seen = pictures.identifiers(split.train)
    classifier = Classifier(classes, fit.linear, recipe.testing, *network, seen, probe.precision)
    return Trial(recipe, fit, classifier, decisions, scores)


def _announce(split: Split, classes: Sequence[str]) -> None:
    log.info(
        f"Training on {format_count(len(split.train), 'picture')}, testing on {len(split.test):,}."
    )
    tested = {item.label for item in split.test}
    if split.test and (untested := [n for label, n in enumerate(classes) if label not in tested]):
        log.info(f"These classes have no test picture, and so no AP: {format_list(untested, 12)}.")
