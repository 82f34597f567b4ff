import numpy as np
import pytest
import scipy.special

from fcm_jax import Predictor
from fcm_jax.data.sources import open_scenes
from scripts import build_shipped, fitting
from scripts.composites import composites
from tests import toys


@pytest.fixture(scope="module")
def photographs(tmp_path_factory):
    return toys.write_scenes(tmp_path_factory.mktemp("photographs"), 5, views=1)


def test_a_composite_is_labelled_by_what_lies_at_each_pixel(photographs):
    for view, labels in composites(open_scenes(photographs, views=1), range(15), 20):
        counts = np.sort(np.bincount(labels.ravel()))
        assert 0 < counts[-2] < counts[-1]
        np.testing.assert_array_equal(view.argmax(-1) + 1, labels)  # a tint for each channel


def test_calibration_finds_the_temperature_that_made_the_targets():
    logits = np.random.default_rng(0).normal(0, 3, (50, 4))
    params = {"classify": {"bias": np.ones(4)}}
    scaled = fitting.calibrate(params, logits, scipy.special.softmax(0.4 * logits, -1))
    np.testing.assert_allclose(scaled["classify"]["bias"], 0.4, atol=1e-3)


def test_a_rebuilt_head_maps_a_scene_of_two_materials(photographs, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(fitting, "STEPS", 120)
    monkeypatch.setattr(fitting, "CONTEXT_WEIGHT", 2)  # in so short a fit the cells stay unsure
    monkeypatch.setattr(build_shipped.process, "keep_freed_memory", lambda: None)
    build_shipped.main(photographs, tmp_path, "resnet-18", pasted=20)
    assert "on test scenes: the main material of 6 of 6 scenes" in capsys.readouterr().out

    left, right = (toys.plain_scene(name, 99, views=1)[0, 0] for name in ("Metal", "Wood"))
    labels = Predictor.load(tmp_path).predict(np.hstack([left[:, :24], right[:, 24:]])).labels
    assert (np.median(labels[:, :16]), np.median(labels[:, 32:])) == (1, 3)
