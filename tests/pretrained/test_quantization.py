import jax
import numpy as np
import pytest
from sklearn.datasets import load_sample_image

from fcm_jax import cache
from fcm_jax.errors import InputError
from fcm_jax.pretrained import quantization
from fcm_jax.pretrained.features import FeatureExtractor
from fcm_jax.pretrained.weights import load_backbone


def test_whole_numbers_at_full_scale_multiply_exactly():
    rng = np.random.default_rng(0)
    x, kernel = rng.integers(-127, 128, (5, 16)), rng.integers(-127, 128, (16, 3))
    x[:, 0], kernel[0] = 127, -127
    x, kernel = x * rng.uniform(0.1, 9, (5, 1)), kernel * rng.uniform(0.1, 9, 3)
    params = quantization.quantize({"a": {"kernel": kernel, "bias": np.ones(3)}}, ["a"])["a"]
    assert params["kernel"].dtype == np.int8
    found = jax.jit(quantization.QuantizableDense(3).apply)({"params": params}, x)
    np.testing.assert_allclose(found, x @ kernel + 1, rtol=1e-4)


def test_int8_features_are_close_and_cached_apart(monkeypatch, caplog):
    monkeypatch.setattr(quantization, "is_faster", lambda: False)
    picture, store = load_sample_image("china.jpg"), cache.Cache()
    extractors = [
        FeatureExtractor(load_backbone("dinov2-small", precision=p), store)
        for p in ("float32", "int8")
    ]
    exact, rough = (next(extractor.of_samples([picture]))[0] for extractor in extractors)
    assert 0.97 < exact @ rough / np.linalg.norm(exact) / np.linalg.norm(rough) < 0.99999
    assert "no faster" in caplog.text


def test_a_convolutional_backbone_has_no_int8_form():
    with pytest.raises(InputError, match="no int8 form"):
        load_backbone("resnet-18", precision="int8")
