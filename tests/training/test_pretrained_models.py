"""The two-stream model, the baselines and `fcm ablate`, on backbones from the model hub."""

import itertools
import json
import shutil
from types import SimpleNamespace

import jax
import numpy as np
import pytest

import fcm_jax
from fcm_jax import Predictor
from fcm_jax.inference.inputs import window_features
from fcm_jax.pretrained import features
from fcm_jax.pretrained.weights import load_backbone
from fcm_jax.runs.stored import read_model
from fcm_jax.training import ablation
from fcm_jax.training.health import CannotLearnError
from fcm_jax.training.options import TrainOptions
from fcm_jax.training.resolve import plan_run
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

    network, view = fcm_jax.load(flat_run).network, toys.plain_scene("Wood", size=(64, 64))[1, 1]
    alone = np.zeros_like(view)
    alone[8:40, 8:40] = view[8:40, 8:40]
    found = [network.classify([picture], np.array([[8, 8]])).features for picture in (view, alone)]
    np.testing.assert_array_equal(*found)

    monkeypatch.setattr(features, "extract", lambda *_: pytest.fail("computed again"))
    assert fcm("eval", "--checkpoint", flat_run) == 0


def test_zoom_enlarges_what_the_backbone_sees(flat_run, toy_data, tmp_path, monkeypatch, capsys):
    sides, extract = set(), features.extract
    monkeypatch.setattr(features, "extract", lambda *a: sides.add(a[1].shape[1]) or extract(*a))
    command = ["train", "--workdir", tmp_path, "--data", toy_data, "--views", 1, "--batch-size", 8]
    assert fcm(*command, *TWO_STREAM, "--zoom", 2, "--steps", 1) == 0
    Predictor.load(tmp_path).predict(toys.plain_scene("Wood"))
    assert sides == {64}
    assert fcm(*command, *TWO_STREAM, "--zoom", 3) == 1
    assert "zoom was 2.0 and is now 3.0" in capsys.readouterr().err
    assert fcm("train", "--workdir", tmp_path / "fcm", "--data", toy_data, "--zoom", 2) == 1
    assert "--zoom is for" in capsys.readouterr().err


def test_a_two_stream_run_of_format_1_goes_on_without_zoom(flat_run, toy_data, tmp_path):
    run = shutil.copytree(flat_run, tmp_path / "run")
    config = read_json(run / "config.json") | {"format_version": 1}
    del config["model"]["zoom"], config["model"]["emphasis"], config["recipe"]["full_rate_inputs"]
    del config["model"]["encoder"], config["model"]["angular_filters"]
    [config["data"]["location"]] = config["data"].pop("locations")
    config["length"] = config.pop("stop")
    config["recipe"]["most_cuts"] = config["recipe"].pop("max_lr_decays")
    (run / "config.json").write_text(json.dumps(config))
    options = ["--views", 1, "--steps", 81, "--batch-size", 8, *TWO_STREAM]
    assert fcm("train", "--workdir", run, "--data", toy_data, *options) == 0
    new, old = read_model(flat_run).config, read_model(run).config
    assert (new.model.zoom, old.model.zoom, old.recipe.full_rate_inputs) == (1.3, 1, None)


def test_a_model_of_photographs_continues_on_light_fields(flat_run, toy_data, tmp_path):
    options = ["--init-from", flat_run, "--steps", 1, "--batch-size", 8]
    assert fcm("train", "--workdir", tmp_path, "--data", toy_data, *options) == 0
    assert read_model(tmp_path).config.model.views == 3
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
    model = SimpleNamespace(margin=4, cell=16)  # so the centres lie at y = 0, 16 and x = 36, 52
    found = window_features(model, ramp, (32, 48), top=-12, left=24, size=40)
    assert found.tolist() == [[[0, 4], [0, 5]], [[1.5, 4], [1.5, 5]]]


def test_ablate_trains_each_variant_once(tmp_path, capsys):
    data, out = toys.write_scenes(tmp_path / "data", 3, size=(64, 64)), tmp_path / "out"
    command = ["ablate", "--workdir", out, "--data", data, "--patch-size", 64, "--steps", 2]
    command += ["--batch-size", 2, "--backbone", "resnet-18-early"]
    assert fcm(*command, "--only", "fcm-5-views") == 1
    assert "fcm-6-layers" in capsys.readouterr().err

    assert fcm(*command, "--only", "angular-filter", "--seeds", 0) == 0
    first = out / "angular-filter/seed-0/ablation/metrics.json"
    scored_at = first.stat().st_mtime_ns
    assert fcm(*command, "--only", "angular-filter", "angular-stream", "--seeds", 0) == 0
    assert capsys.readouterr().out.count("has finished") == 1
    assert first.stat().st_mtime_ns == scored_at
    variants = read_json(out / "results.json")["variants"]
    assert list(variants) == ["angular-filter", "angular-stream"]
    for name, row in variants.items():
        scored = read_json(out / name / "seed-0/ablation/metrics.json")
        assert row["mean_class_accuracy"] == scored["mean_class_accuracy"]
    for name in ("figure5.png", "figure5.pdf", "table1.pdf", "table1.tex", "results.csv"):
        assert (out / name).stat().st_size

    tuned, pretrained = (
        read_model(out / "angular-filter/seed-0"),
        load_backbone("resnet-18"),
    )
    pairs = jax.tree.map(
        np.subtract, tuned.params["backbone"]["block1_0"], pretrained.params["block1_0"]
    )
    assert 0 < max(np.abs(change).max() for change in jax.tree.leaves(pairs)) < 1e-3


def test_the_papers_ablation_has_its_variants_network_and_recipe(tmp_path, monkeypatch):
    asked = []

    def note(run):
        asked.append(plan_run(run).config)
        raise CannotLearnError("noted")

    monkeypatch.setattr(ablation, "train", note)
    data = toys.write_scenes(tmp_path / "data", 3, size=(64, 64), views=5)
    command = ["ablate", "--workdir", tmp_path / "out", "--data", data, "--patch-size", 64]
    assert fcm(*command, "--preset", "paper", "--seeds", 0, "--backbone", "resnet-18-early") == 1
    assert [(run.model.name, run.model.views, run.model.layers) for run in asked] == [
        *(("fcm", *size) for size in ((5, 4), (3, 4), (5, 2), (5, 6))),
        ("center", 1, 4),
        ("angular-filter", 5, 4),
    ]
    options = TrainOptions(tmp_path, (str(data),), preset="paper", views=5, patch_size=64)
    alone = plan_run(options).config
    assert (asked[0].model, asked[0].recipe) == (alone.model, alone.recipe)
    assert (alone.model.encoder, asked[0].stop.steps) == ("views", alone.stop.steps)


@pytest.mark.parametrize("model", ["center", "angular-filter"])
def test_a_baseline_is_fine_tuned_for_maps(model, toy_data, tmp_path):
    options = ["--model", model, "--backbone", "resnet-18-early", "--patch-size", 16]
    options += ["--task", "segment", "--batch-size", 2, "--learning-rate", 0.001, "--steps", 40]
    assert fcm("train", "--workdir", tmp_path, "--data", toy_data, *options) == 0
    assert fcm("eval", "--checkpoint", tmp_path) == 0
    assert read_json(tmp_path / "eval/metrics.json")["pixel_accuracy"] > 0.8


def test_ablate_scores_a_run_that_cannot_beat_chance(tmp_path):
    """Every picture is in both classes, as the central views of twins are."""
    for seed, side in itertools.product(range(8), ("Print", "Solid")):
        (tmp_path / "data" / side).mkdir(parents=True, exist_ok=True)
        np.save(tmp_path / f"data/{side}/{seed}.npy", toys.plain_scene("Wood", seed, views=1))
    command = ["ablate", "--workdir", tmp_path / "out", "--data", tmp_path / "data", "--seeds", 0]
    assert (
        fcm(*command, "--only", "fcm", "--patch-size", 16, "--batch-size", 8, "--steps", 501) == 0
    )
    results = read_json(tmp_path / "out/results.json")
    assert results["failed"] == ["fcm, seed 0"]
    assert results["variants"]["fcm"]["mean_class_accuracy"] == 0.5


@pytest.mark.parametrize(
    ("scenes", "options", "named"), [(3, ["--views", 8], "--views is 8"), (1, [], "no test scene")]
)
def test_ablate_refuses_before_it_trains(tmp_path, capsys, scenes, options, named):
    data = toys.write_scenes(tmp_path / "data", scenes, size=(64, 64))
    command = ["ablate", "--workdir", tmp_path / "out", "--data", data, "--patch-size", 64]
    assert fcm(*command, "--steps", 1, *options) in (1, 2)
    assert named in capsys.readouterr().err
    assert not (tmp_path / "out").exists()
