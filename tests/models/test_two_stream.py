"""The two-stream model and the paper's baselines."""

import einops
import jax
import numpy as np
import pytest

from fcm_jax.errors import InputError
from fcm_jax.models.building import build_model, carry_over
from fcm_jax.models.config import ModelConfig

RNG = np.random.default_rng(0)


def two_stream(n, **inputs):
    config = ModelConfig("two-stream", views=n, patch_size=16, backbone="dinov2-small")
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


def test_the_angular_stream_sees_differences_and_no_appearance():
    context, views = RNG.normal(size=(1, 24)), RNG.integers(0, 100, (1, 9, 16, 16, 3), np.uint8)
    apply, params = two_stream(3, context=context, views=views)
    params["join"]["kernel"] = RNG.normal(size=(256, 256))
    repainted = views + RNG.integers(0, 100, (1, 1, 16, 16, 3), np.uint8)
    same, painted, reversed_ = (
        apply({"params": params}, context=context, views=v).logits
        for v in (views, repainted, views[:, ::-1])
    )
    np.testing.assert_array_equal(same, painted)
    assert np.abs(same - reversed_).max() > 1e-3


def test_the_angular_filter_is_a_strided_convolution_of_the_lenslet_image():
    model = build_model(ModelConfig("angular-filter", views=3, patch_size=32, backbone="vgg-16"), 2)
    views, kernel = RNG.integers(0, 256, (1, 9, 4, 5, 3), np.uint8), RNG.normal(size=(3, 3, 3, 3))
    lenslet = einops.rearrange(views - 128.0, "b (r c) h w i -> b (h r) (w c) i", r=3)
    with jax.default_matmul_precision("highest"):
        expected = 128 + jax.lax.conv_general_dilated(
            lenslet, kernel, (3, 3), "VALID", dimension_numbers=("NHWC", "HWIO", "NHWC")
        )
        found = model.apply({"params": {"filter": kernel}}, views, method="picture")
    np.testing.assert_allclose(found, expected, atol=1e-2)


def test_baselines_need_a_convolutional_backbone():
    with pytest.raises(InputError, match="convolutional"):
        build_model(ModelConfig("center", views=1, backbone="dinov2-small"), 2)


@pytest.mark.parametrize("backbone", ["vgg-16", "resnet-18", "cnn-f"])
@pytest.mark.parametrize(("name", "n"), [("center", 1), ("angular-filter", 3)])
def test_the_baselines_convolve_in_the_precision_asked_for(name, n, backbone):
    config = ModelConfig(name, views=n, patch_size=128, backbone=backbone)
    model, views = (
        build_model(config, 2, precision="bfloat16"),
        np.zeros((1, n * n, 128, 128, 3), "u1"),
    )
    variables = jax.eval_shape(model.init, jax.random.key(0), views)
    program = jax.make_jaxpr(model.apply)(variables, views)
    found = {str(e.outvars[0].aval.dtype) for e in program.eqns if "conv_g" in e.primitive.name}
    assert found == {"bfloat16"}
    assert {str(x.dtype) for x in (*program.out_avals, *jax.tree.leaves(variables))} == {"float32"}
