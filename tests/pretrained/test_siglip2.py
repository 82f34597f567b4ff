"""Against what transformers' `SiglipModel` computed on PyTorch for the same inputs."""

from pathlib import Path

import numpy as np
import pytest

from fcm_jax.errors import InputError
from fcm_jax.pretrained.features import extract
from fcm_jax.pretrained.text import embed_texts
from fcm_jax.pretrained.weights import load_backbone

REFERENCE = np.load(Path(__file__).with_name("siglip2_reference.npz"))


def assert_matches(found, name):
    error = np.linalg.norm(found - REFERENCE[name]) / np.linalg.norm(REFERENCE[name])
    print(name, error)
    assert error < 1e-3


def test_pictures_of_its_own_size_and_of_another():
    blocks = np.random.default_rng(0).integers(0, 256, (1, 14, 18, 3)).repeat(16, 1).repeat(16, 2)
    image = np.uint8(blocks // 2 + np.random.default_rng(1).integers(0, 128, blocks.shape))
    backbone = load_backbone("siglip2-base")
    for name, pixels in (("square", image[:, :, :224]), ("wide", image)):
        descriptor, dense = extract(backbone, pixels)
        assert_matches(descriptor[0], name)
        assert_matches(dense[0, 3, 5], f"{name}_token")


def test_texts_in_any_letter_case():
    assert_matches(embed_texts(["A photo of BRICK", "b\xe9ton, wet"]), "text")
    with pytest.raises(InputError, match="too long"):
        embed_texts(["very " * 70])
