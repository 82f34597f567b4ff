import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.ndimage

from fcm_jax.errors import InputError
from fcm_jax.pretrained.backbones import BACKBONES, build_backbone
from fcm_jax.pretrained.layers import _bins, centred_conv


def outline(module, height, width):
    images = jax.ShapeDtypeStruct((2, height, width, 3), jnp.uint8)
    return jax.eval_shape(lambda x: module.init_with_output(jax.random.key(0), x), images)


@pytest.mark.parametrize(
    ("name", "descriptor", "channels"),
    [
        ("dinov2-small", 768, 384),
        ("resnet-18", 512, 512),
        ("vgg-16", 4096, 512),
        ("cnn-f", 4096, 256),
        ("cnn-s", 4096, 512),
        ("cnn-m-128", 128, 512),
    ],
)
def test_any_multiple_of_the_stride_gives_a_descriptor_and_a_map(name, descriptor, channels):
    module = build_backbone(name)
    features, _ = outline(module, module.stride, 5 * module.stride)
    assert features.descriptor.shape == (2, descriptor)
    assert features.dense.shape == (2, 1, 5, channels)
    assert module.convolutional == (not name.startswith("dinov2"))


@pytest.mark.parametrize(
    ("name", "layer", "published", "classifier"),
    [
        ("resnet-18", None, 11_689_512, 513_000),
        ("resnet-50", None, 25_557_032, 2_049_000),
        ("vgg-16", "fc7", 138_357_544, 4_097_000),
    ],
)
def test_parameter_counts_are_torchvisions_less_the_classifier(name, layer, published, classifier):
    _, variables = outline(build_backbone(name, layer), 224, 224)
    assert list(variables) == ["params"]
    assert sum(leaf.size for leaf in jax.tree.leaves(variables)) == published - classifier


def test_vgg_at_pool5_has_no_fully_connected_weights():
    features, variables = outline(build_backbone("vgg-16", "pool5"), 128, 128)
    assert features.dense.shape == (2, 4, 4, 512)
    assert all(name.startswith("conv") for name in variables["params"])


def test_adaptive_pooling_has_pytorchs_bins():
    pooled = _bins(10, 7) @ np.arange(10)
    bins = [range(i * 10 // 7, -(-(i + 1) * 10 // 7)) for i in range(7)]
    np.testing.assert_allclose(pooled, [np.mean(cells) for cells in bins], rtol=1e-6)


def test_wrong_names_are_refused_with_the_choices():
    with pytest.raises(InputError, match=", ".join(BACKBONES)):
        build_backbone("alexnet")
    with pytest.raises(InputError, match="no layer fc7"):
        build_backbone("resnet-18", "fc7")


@pytest.mark.parametrize("shape", [(1, 1), (2, 2), (3, 4), (4, 4), (5, 4)])
@pytest.mark.parametrize(("size", "step"), [(3, 1), (3, 2), (1, 2)])
def test_convolution_of_a_small_map_is_scipys(shape, size, step):
    rng = np.random.default_rng(0)
    x, kernel = rng.normal(size=(*shape, 2)), rng.normal(size=(size, size, 2, 1))
    with jax.default_matmul_precision("highest"):
        conv = centred_conv(1, size, step, use_bias=False)
        found = conv.apply({"params": {"kernel": kernel}}, x[None])
    planes = [
        scipy.ndimage.correlate(x[..., c], kernel[..., c, 0], mode="constant") for c in (0, 1)
    ]
    np.testing.assert_allclose(found[0, ..., 0], sum(planes)[::step, ::step], atol=1e-5)
