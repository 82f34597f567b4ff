"""The weights in the package, with the backbone that they fetch from the model hub."""

import shutil

import numpy as np
import pytest
from PIL import Image
from sklearn.datasets import load_sample_image

import fcm_jax
from fcm_jax import Predictor
from fcm_jax.data.sources import open_scenes
from fcm_jax.lightfield.palette import MATERIAL_COLOURS
from fcm_jax.runs.stored import read_model
from tests import toys
from tests.toys import fcm, read_json

NEW_MATERIALS = "Brick Ceramic Concrete Food Hair Plaster Rubber Skin Snow Soil"
both = pytest.mark.parametrize("name", ["shipped", "shipped-small"])


def test_predict_needs_no_checkpoint(tmp_path):
    scene = toys.plain_scene("Wood", size=(60, 86))
    np.save(tmp_path / "scene.npy", scene)
    Image.fromarray(scene[1, 1]).save(tmp_path / "centre.png")
    inputs, out = [tmp_path / "scene.npy", tmp_path / "centre.png"], tmp_path / "out"
    assert fcm("predict", *inputs, "--out", out, "--probabilities", "--center-only") == 0

    summary = read_json(out / "scene.json")
    assert "Read as 3x3 views of 86x60 pixels (--layout array)." in summary["notes"]
    of_scene, of_centre = (np.load(out / f"{path.stem}.probabilities.npy") for path in inputs)
    np.testing.assert_array_equal(of_scene, of_centre)
    np.testing.assert_allclose(of_scene.sum(-1), 1, atol=1e-5)


@both
def test_the_datasets_materials_keep_their_label_ids(name):
    assert read_model(name).config.classes == (*sorted(MATERIAL_COLOURS), *NEW_MATERIALS.split())


def test_it_names_real_light_fields_that_it_never_saw(real_data):
    predictor = Predictor.load()
    for path in sorted((real_data / "lytro_scenes/image").glob("*/001.jpg")):
        assert predictor.predict(path).material == path.parent.name


@both
def test_it_draws_the_regions_of_an_ordinary_photograph(name):
    prediction = Predictor.load(name).predict(load_sample_image("china.jpg"))
    places = {(60, 450): "Sky", (270, 450): "Water", (380, 480): "Foliage", (390, 100): "Foliage"}
    assert {at: prediction.classes[prediction.labels[at] - 1] for at in places} == places


@both
def test_blank_pictures_and_noise_are_no_material(name):
    predictor, rng = Predictor.load(name), np.random.default_rng(99)
    for picture in (np.full((224, 224, 3), 255), rng.integers(0, 256, (224, 224, 3))):
        assert predictor.predict(picture.astype(np.uint8)).material == "other"


def test_it_was_not_trained_on_the_scenes_that_score_it(real_data):
    model = fcm_jax.load()
    for folder, count in (
        ("central_views", 841),
        ("masked_views", 0),
        ("lytro_scenes", 0),
        ("cluttered/coco_test", 0),
    ):
        scenes = open_scenes(real_data / folder, views=1)
        assert sum(map(model.has_seen, scenes.scenes)) == count


def test_copies_of_its_training_scenes_are_no_test_scenes(real_data, tmp_path):
    trained = [name for name in fcm_jax.load().split.train if name.startswith("central_views/Wood")]
    first, second = (real_data / f"{name.replace('/', '/image/', 1)}.jpg" for name in trained[:2])
    data = tmp_path / "data/wood"
    data.mkdir(parents=True)
    Image.open(first).resize((400, 278)).save(data / "copy.jpg")
    Image.fromarray(toys.plain_scene("Wood", 0, (376, 541))[1, 1]).save(data / f"{second.stem}.png")
    assert fcm("eval", "--checkpoint", "shipped", "--data", data.parent, "--out", tmp_path) == 0
    metrics = read_json(tmp_path / "metrics.json")
    assert (metrics["scenes"], metrics["seen_scenes"]) == (1, ["wood/copy"])


def test_it_is_continued_on_light_fields(tmp_path):
    data, run = toys.write_scenes(tmp_path / "data", 1, size=(40, 58)), tmp_path / "run"
    command = ["train", "--workdir", run, "--init-from", "shipped", "--task", "segment"]
    command += ["--data", data, "--patch-size", 16, "--layers", 2, "--batch-size", 1, "--views", 3]
    assert fcm(*command, "--encoder", "differences", "--steps", 1) == 0
    start, continued = read_model("shipped"), read_model(run)
    assert (continued.config.model.views, continued.config.parent.path) == (3, "shipped")
    assert set(continued.config.parent.seen) == fcm_jax.load().seen.stored
    kernels = (model.params["local"]["kernel"] for model in (start, continued))
    np.testing.assert_allclose(*kernels, atol=1e-4)


@pytest.mark.parametrize(
    "command",
    [
        ["eval", "--checkpoint", "shipped"],
        ["train", "--workdir", "run", "--init-from", "shipped"],
    ],
)
def test_a_command_that_lacks_options_names_them(command, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    assert fcm(*command) == 1
    assert "--data" in capsys.readouterr().err


def test_a_run_named_shipped_is_that_run(toy_run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "shipped").mkdir()
    assert read_model("shipped").is_shipped
    shutil.copytree(toy_run, "shipped", dirs_exist_ok=True)
    assert read_model("shipped").config.classes == tuple(toys.TINTS)
