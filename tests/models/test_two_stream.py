"""The two-stream model."""

import jax
import numpy as np
import pytest

from fcm_jax.models.building import build_model, carry_over
from fcm_jax.models.config import ModelConfig

RNG = np.random.default_rng(0)


def two_stream(n, encoder="differences", **inputs):
    config = ModelConfig(
        "two-stream", views=n, patch_size=16, backbone="dinov2-small", encoder=encoder
    )
    model = build_model(config, 3)
    return jax.jit(model.apply), jax.jit(model.init)(jax.random.key(n), **inputs)["params"]


def test_adding_views_starts_from_the_2d_result():
    context, views = RNG.normal(size=(2, 24)), RNG.integers(0, 256, (2, 9, 16, 16, 3), np.uint8)
    apply_flat, flat = two_stream(1, context=context)
    apply_full, full = two_stream(3, context=context, views=views)
    continued = carry_over(full, flat, "abc", "abc")
    np.testing.assert_allclose(
        apply_full({"params": continued}, context=context, views=views).logits,
        apply_flat({"params": flat}, context=context).logits,
        atol=1e-5,
    )


@pytest.mark.parametrize("encoder", ["differences", "views"])
def test_the_angular_stream_sees_differences_and_no_appearance(encoder):
    context, views = RNG.normal(size=(1, 24)), RNG.integers(0, 100, (1, 9, 16, 16, 3), np.uint8)
    apply, params = two_stream(3, encoder, context=context, views=views)
    params["join"]["kernel"] = RNG.normal(size=(256, 256))
    repainted = views + RNG.integers(0, 100, (1, 1, 16, 16, 3), np.uint8)
    same, painted, reversed_ = (
        apply({"params": params}, context=context, views=v).logits
        for v in (views, repainted, views[:, ::-1])
    )
    np.testing.assert_array_equal(same, painted)
    assert np.abs(same - reversed_).max() > 1e-3
