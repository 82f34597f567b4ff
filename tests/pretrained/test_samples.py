import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from fcm_jax.pretrained.backbones import build_backbone
from fcm_jax.pretrained.samples import pool, samples

PICTURE = np.random.default_rng(0).integers(0, 256, (256, 320, 3), np.uint8)


def test_crops_are_the_centre_and_the_corners_and_their_mirror_images():
    found = samples(PICTURE, build_backbone("cnn-m"), "crop", grey=False)
    corners = [(16, 48), (0, 0), (0, 96), (32, 0), (32, 96)]
    expected = [PICTURE[y : y + 224, x : x + 224] for y, x in corners]
    np.testing.assert_array_equal(found, expected + [crop[:, ::-1] for crop in expected])


def test_fully_connected_layers_get_the_central_square():
    [square] = samples(PICTURE[:224], build_backbone("vgg-16"), "none", grey=False)
    np.testing.assert_array_equal(square, PICTURE[:224, 48:272])


def test_grey_is_luma_in_every_channel():
    plain, mirrored = samples(PICTURE[:224, :224], build_backbone("resnet-18"), "flip", grey=True)
    luma = PICTURE[:224, :224] @ [0.299, 0.587, 0.114]
    assert np.abs(plain - luma[..., None]).max() < 0.51
    np.testing.assert_array_equal(mirrored, plain[:, ::-1])


@settings(derandomize=True, deadline=None, max_examples=25)
@given(st.integers(1, 700), st.integers(1, 700), st.sampled_from(["dinov2-small", "resnet-18"]))
def test_any_picture_gives_samples_that_fit_the_stride(height, width, name):
    module, picture = build_backbone(name), np.full((height, width, 3), 77, np.uint8)
    for sample in samples(picture, module, "none", False) + samples(picture, module, "crop", False):
        assert min(sample.shape[:2]) == 224
        assert max(sample.shape[:2]) % module.stride == 0
        assert (sample == 77).all()


def test_pooling_works_on_unit_vectors_and_gives_unit_vectors():
    descriptors = np.array([[30.0, 40.0], [2.0, 0.0]])
    expected = {
        "separate": [[0.6, 0.8], [1, 0]],
        "sum": [np.array([1.6, 0.8]) / 3.2**0.5],
        "max": [np.array([1, 0.8]) / 1.64**0.5],
        "stack": [np.array([0.6, 0.8, 1, 0]) / 2**0.5],
    }
    for pooling, rows in expected.items():
        np.testing.assert_allclose(pool(descriptors, pooling), rows)
    assert not pool(np.zeros((1, 2)), "sum").any()
