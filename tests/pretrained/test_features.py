"""The batches of an accelerator, run on the CPU, against the pictures one by one."""

import jax
import numpy as np
import pytest

from fcm_jax import cache
from fcm_jax.inference.network import Network
from fcm_jax.models.building import build_model
from fcm_jax.models.config import ModelConfig
from fcm_jax.pretrained import features
from fcm_jax.pretrained.backbones.dinov2 import DinoV2
from fcm_jax.pretrained.weights import Backbone

SHAPES = [(40, 60), (60, 40), (41, 60), (40, 60), (60, 41)]
PICTURES = [
    np.random.default_rng(seed).integers(0, 256, (*shape, 3), np.uint8)
    for seed, shape in enumerate(SHAPES)
]


@pytest.fixture(scope="module")
def backbone():
    module = DinoV2(64, depth=1)
    params = jax.jit(module.init)(jax.random.key(0), np.zeros((1, 14, 14, 3), np.uint8))["params"]
    return Backbone("tiny", module, params, "0")


@pytest.mark.parametrize(
    "describe",
    [
        lambda extractor: list(extractor.of_scenes(PICTURES)),
        lambda extractor: list(extractor.of_samples(PICTURES, "flip")),
        lambda extractor: extractor.of_patches(np.stack([x[:28, :28] for x in PICTURES]), 1),
    ],
    ids=["scenes", "samples", "patches"],
)
def test_batches_give_each_picture_its_own_features(describe, backbone, monkeypatch):
    extractor = features.FeatureExtractor(backbone, cache.Cache(), lambda _: 4)
    plain, batches, extract = describe(extractor), [], features.extract
    monkeypatch.setattr(features, "on_accelerator", lambda: True)
    monkeypatch.setattr(features, "extract", lambda *a: batches.append(len(a[1])) or extract(*a))
    for _ in ("computed", "cached"):
        found = describe(extractor)
        jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, atol=4e-3), found, plain)
    assert batches in ([16], [16, 16])


def test_an_accelerator_takes_all_of_a_pictures_windows_at_once(monkeypatch):
    module = build_model(ModelConfig(views=1, layers=2, patch_size=16), 3)
    params = jax.jit(module.init)(jax.random.key(0), np.zeros((1, 1, 16, 16, 3), np.uint8))
    network, views = Network(module, params["params"]), PICTURES[:1]
    plain = network.cells(views)
    assert [len(batch["views"]) for batch in network.prepare(views)] == [32, 32]
    monkeypatch.setattr(features, "on_accelerator", lambda: True)
    assert [len(batch["views"]) for batch in network.prepare(views)] == [64]
    np.testing.assert_allclose(network.cells(views).features, plain.features, atol=1e-4)
