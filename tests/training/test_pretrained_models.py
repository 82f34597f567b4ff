"""The two-stream model, the baselines and `fcm ablate`, on backbones from the model hub."""

import jax
import numpy as np
import pytest

from fcm_jax import Predictor
from fcm_jax.inference.network import Network
from fcm_jax.pretrained import appearance
from fcm_jax.runs.stored import load_model
from tests import toys
from tests.toys import fcm, log_lines, read_json

TWO_STREAM = ["--model", "two-stream", "--backbone", "resnet-18", "--patch-size", 32]


@pytest.fixture(scope="module")
def flat_run(toy_data, tmp_path_factory):
    run = tmp_path_factory.mktemp("flat_run")
    options = ["--views", 1, "--steps", 80, "--batch-size", 8, *TWO_STREAM]
    assert fcm("train", "--workdir", run, "--data", toy_data, *options) == 0
    return run


def test_frozen_features_are_computed_once_and_see_only_the_patch(flat_run, monkeypatch):
    assert fcm("eval", "--checkpoint", flat_run) == 0
    assert read_json(flat_run / "eval/metrics.json")["accuracy"] > 0.9

    network, view = Network.of(load_model(flat_run)), toys.plain_scene("Wood", size=(64, 64))[1, 1]
    alone = np.zeros_like(view)
    alone[8:40, 8:40] = view[8:40, 8:40]
    logits = [network.classify([picture], np.array([[8, 8]])).logits for picture in (view, alone)]
    np.testing.assert_array_equal(*logits)

    monkeypatch.setattr(appearance, "extract", lambda *_: pytest.fail("computed again"))
    assert fcm("eval", "--checkpoint", flat_run) == 0


def test_a_model_of_photographs_continues_on_light_fields(flat_run, toy_data, tmp_path):
    options = ["--init-from", flat_run, "--steps", 1, "--batch-size", 8]
    assert fcm("train", "--workdir", tmp_path, "--data", toy_data, *options) == 0
    assert load_model(tmp_path).config.model.views == 3
    before = log_lines(flat_run)[-1]["validation_loss"]
    assert log_lines(tmp_path)[-1]["validation_loss"] == pytest.approx(before, rel=0.2)
    assert Predictor.load(tmp_path).predict(toys.plain_scene("Stone")).material == "Stone"


def test_the_dense_two_stream_model_maps_a_scene(flat_run, toy_data, tmp_path):
    options = ["--task", "segment", "--init-from", flat_run, "--steps", 100, "--batch-size", 4]
    assert fcm("train", "--workdir", tmp_path, "--data", toy_data, *options) == 0
    assert fcm("eval", "--checkpoint", tmp_path) == 0
    assert read_json(tmp_path / "eval/metrics.json")["pixel_accuracy"] > 0.85


def test_local_features_are_blended_between_cell_centres():
    ramp = np.dstack(np.indices((4, 6))).astype(np.float16)
    found = appearance.SceneFeatures(np.zeros(1), ramp).at(
        np.array([0, 0.5]), np.array([0.25, 1.2])
    )
    assert found.tolist() == [[[0, 1], [0, 5]], [[1.5, 1], [1.5, 5]]]


def test_ablate_trains_each_variant_once(tmp_path, capsys):
    data, out = toys.write_scenes(tmp_path / "data", 3, size=(64, 64)), tmp_path / "out"
    command = ["ablate", "--workdir", out, "--data", data, "--patch-size", 64, "--steps", 2]
    command += ["--batch-size", 2, "--backbone", "resnet-18"]
    assert fcm(*command, "--only", "fcm-5-views") == 1
    assert "fcm-6-layers" in capsys.readouterr().err

    assert fcm(*command, "--only", "angular-filter", "--seeds", 0) == 0
    assert fcm(*command, "--only", "angular-filter", "angular-stream", "--seeds", 0) == 0
    assert capsys.readouterr().out.count("has finished") == 1
    variants = read_json(out / "results.json")["variants"]
    assert list(variants) == ["angular-filter", "angular-stream"]
    for name, row in variants.items():
        scored = read_json(out / name / "seed-0/eval/metrics.json")
        assert row["mean_class_accuracy"] == scored["mean_class_accuracy"]
    assert (out / "figure5.png").exists()

    tuned, pretrained = (
        load_model(out / "angular-filter/seed-0"),
        appearance.load_trunk("resnet-18"),
    )
    pairs = jax.tree.map(np.subtract, tuned.params["backbone"], pretrained.params)
    assert 0 < max(np.abs(change).max() for change in jax.tree.leaves(pairs)) < 1e-3
