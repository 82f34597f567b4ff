"""Folders of pictures in; a classifier, its scores and a report out."""

import itertools
import logging
from collections.abc import Sequence
from typing import Any

import numpy as np
from jaxtyping import Float

from fcm_jax import cache
from fcm_jax.data.duplicates import identifiers
from fcm_jax.pretrained.backbones import split_joined
from fcm_jax.pretrained.features import FeatureExtractor
from fcm_jax.pretrained.samples import join, pool
from fcm_jax.pretrained.sources import find_weights
from fcm_jax.pretrained.weights import Backbone, joined_fingerprint, load_joined
from fcm_jax.probe import outputs, svm
from fcm_jax.probe.datasets import Item, collect
from fcm_jax.probe.options import ProbeOptions
from fcm_jax.probe.outputs import Trial
from fcm_jax.probe.scores import score
from fcm_jax.probe.splits import Sides, choose_sides
from fcm_jax.probe.variants import ProbeVariant
from fcm_jax.runs.classifier import Classifier, Sampling
from fcm_jax.text import format_count
from fcm_jax.workers import with_progress

log = logging.getLogger(__name__)


def run_probe(probe: ProbeOptions) -> dict[str, Any]:
    """Writes the classifier, `metrics.json` and `report.html`, and returns the metrics.

    Every variant meets the same split.
    """
    probe.check()
    out, named = probe.out.expanduser(), probe.variants()
    outputs.check_folder(out)
    collection = collect(probe)
    sides = choose_sides(collection, probe)
    for variant in named.values():  # So that no table stops hours in, at its last row.
        for name, _ in split_joined(variant.backbone, variant.layer):
            find_weights(name, probe.weights)
    trained = format_count(len(sides.train), "picture")
    log.info(f"Training on {trained}, testing on {len(sides.test):,}.")
    out.mkdir(parents=True, exist_ok=True)

    trials: dict[ProbeVariant, Trial] = {}
    for network, variants in itertools.groupby(
        dict.fromkeys(named.values()), lambda variant: (variant.backbone, variant.layer)
    ):
        backbones = load_joined(network[0], probe.weights, network[1], probe.precision)
        for variant in variants:
            trials[variant] = _try(probe, variant, backbones, collection.classes, sides)
    rows = {name: trials[variant] for name, variant in named.items()}
    return outputs.write(out, probe, collection, sides, rows)


def describe(
    items: Sequence[Item], backbones: Sequence[Backbone], sampling: Sampling
) -> Float[np.ndarray, "pictures rows E"]:
    """What an SVM sees of each picture."""
    store, parts = cache.Cache(), []
    for backbone in backbones:
        pictures = (item.views()[0] for item in with_progress(items, backbone.name))
        extractor = FeatureExtractor(backbone, store)
        described = extractor.of_samples(pictures, sampling.augmentation, sampling.grey)
        parts.append(np.stack([pool(found, sampling.pooling) for found in described]))
    return join(parts)


def _try(
    probe: ProbeOptions,
    variant: ProbeVariant,
    backbones: Sequence[Backbone],
    classes: tuple[str, ...],
    sides: Sides,
) -> Trial:
    rows = describe(sides.train, backbones, variant.training)
    examples = svm.make_examples(sides.train, rows, probe.seed, sides.opposing)
    fit = svm.fit(examples, svm.COSTS if probe.c is None else [probe.c])
    decisions: Float[np.ndarray, "pictures K"] = np.zeros((0, len(classes)))
    if sides.test:
        decisions = fit.linear.scores(describe(sides.test, backbones, variant.testing))
    scores = score(decisions, np.array([item.label for item in sides.test], int), probe.ap)
    weights = str(probe.weights.expanduser().absolute()) if probe.weights else None
    layers = {getattr(backbone.module, "layer", None) for backbone in backbones} - {None}
    layer = layers.pop() if len(layers) == 1 else None
    network = variant.backbone, layer, joined_fingerprint(backbones), weights
    seen = identifiers(item.scene for item in sides.train)
    classifier = Classifier(classes, fit.linear, variant.testing, *network, seen, probe.precision)
    return Trial(variant, fit, classifier, decisions, scores)
