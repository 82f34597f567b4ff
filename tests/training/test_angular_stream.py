"""Scribbles with views: the segmenter on the features of the pretrained angular stream."""

import dataclasses

import cv2
import numpy as np
import pytest

import fcm_jax
from fcm_jax.inference.network import onto_grid, open_stream
from fcm_jax.runs.stored import read_model
from fcm_jax.training.options import TrainOptions
from fcm_jax.training.resolve import merge_model
from tests import toys
from tests.data.samples import save
from tests.toys import fcm, read_json

pytestmark = [pytest.mark.network, pytest.mark.slow]

RELEASED = ["d7bd3928c9f5b7681aa963495bb909af56bd87944defcbfe1901432756d61cc1"]
"""Users' runs name these streams. Add to the list, and never take from it."""
START = ["--task", "segment", "--init-from", "shipped-small"]


def scene(seed, glitter_is_left):
    """Above, a plane of which one half glitters in the outer views. Below, a green one."""
    colours = np.full((96, 96, 3), toys.TINTS["Wood"])
    colours[64:] = toys.TINTS["Stone"]
    views = toys.light_field(colours, seed).astype(float)
    labels = np.full((96, 96), 2, np.uint8)
    labels[:, slice(48) if glitter_is_left else slice(48, None)], labels[64:] = 1, 3
    sparks = np.random.default_rng(seed).normal(0, 15, (3, 3, 48, 48, 1)).repeat(2, 2).repeat(2, 3)
    sparks[1, 1] = 0
    return (views + sparks * (labels == 1)[..., None]).clip(0, 255).astype(np.uint8), labels


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    folder = tmp_path_factory.mktemp("glitter")
    for seed in range(3):
        views, labels = scene(seed, seed % 2)
        labels[np.arange(96) % 12 != 6] = 0
        save(folder / f"images/{seed}.npy", views)
        save(folder / f"labels/{seed}.png", labels)
    save(folder / "classes.csv", "1,Glitter\n2,Paint\n3,Turf\n")
    return folder


@pytest.fixture(scope="module")
def run(data, tmp_path_factory):
    run = tmp_path_factory.mktemp("with_views")
    options = ["--test-share", 0, "--steps", 150]
    assert fcm("train", "--workdir", run, "--data", data, *START, *options) == 0
    return run


@pytest.fixture(scope="module")
def predictor(run):
    return fcm_jax.Predictor.load(run)


def test_strokes_teach_what_only_the_views_show(predictor):
    for glitter_is_left in (False, True):
        views, labels = scene(7, glitter_is_left)
        found = predictor.predict(views, refine=False)
        assert (found.labels == labels)[:64].mean() > 0.8
        assert found.views_used.startswith("the model read 3x3")


def test_flipped_view_axes_give_the_same_map(predictor):
    views, _ = scene(7, True)
    usual, flipped = (predictor.predict(x).cells.probabilities for x in (views, views[::-1]))
    np.testing.assert_allclose(flipped, usual, atol=0.02)


def test_a_photograph_is_mapped_and_scored_by_the_centre(predictor, run, data, tmp_path):
    views, labels = scene(7, True)
    found = predictor.predict(views[1, 1])
    assert ((found.labels == 3) == (labels == 3)).mean() > 0.9
    np.testing.assert_array_equal(found.labels, predictor.predict(views, center_only=True).labels)
    save(tmp_path / "images/a.png", views[1, 1])
    save(tmp_path / "labels/a.png", labels)
    save(tmp_path / "classes.csv", (data / "classes.csv").read_text())
    scores, _ = fcm_jax.evaluate(run, data=tmp_path, split="all")
    assert scores["pixel_accuracy"] == pytest.approx((found.labels == labels).mean(), abs=1e-3)
    assert "only the central one" in " ".join(scores["notes"])


@pytest.mark.parametrize("suffix", ["jax", "onnx"])
def test_an_exported_file_passes_its_check(run, tmp_path, suffix):
    options = ["--size", "40x30", "--detail", 4, "--out", tmp_path / f"model.{suffix}"]
    assert fcm("export", "--checkpoint", run, *options) == 0


def test_views_that_cannot_be_used_are_left_out_unless_asked_for(data, tmp_path, capsys):
    for name in ("labels/0.png", "labels/1.png", "classes.csv", "images/0.npy"):
        save(tmp_path / "data" / name, "").write_bytes((data / name).read_bytes())
    save(tmp_path / "data/images/1.npy", scene(1, True)[0][:, ::-1])
    command = ["train", "--workdir", tmp_path / "run", "--data", tmp_path / "data", *START]
    assert fcm(*command, "--steps", 1, "--views", 3) == 1
    assert fcm(*command, "--steps", 1) == 0
    model = read_model(tmp_path / "run").config.model
    assert (model.views, model.angular_stream) == (1, None)
    assert "Reading only the central views" in "".join(capsys.readouterr())


def test_folds_compare_runs_of_one_recipe(data, tmp_path):
    assert (
        fcm("ablate", "--workdir", tmp_path, "--data", data, *START, "--folds", 2, "--steps", 2)
        == 0
    )
    one, many = (
        read_model(tmp_path / "fold-1-of-2" / name).config for name in ("one-view", "views")
    )
    assert (one.model.views, many.model.views) == (1, 3)
    assert (one.recipe, one.stop, one.parent) == (many.recipe, many.stop, many.parent)
    assert sorted(read_json(tmp_path / "folds.json")["per_scene"]) == ["0", "1", "2"]


def test_a_stored_run_or_a_parent_keeps_its_kind_of_stream(tmp_path):
    start = read_model("shipped-small").config
    for views, stream in ((1, None), (5, None), (3, "an earlier one")):
        model = dataclasses.replace(start.model, views=views, angular_stream=stream)
        earlier = dataclasses.replace(start, model=model)
        assert merge_model(TrainOptions(tmp_path), None, earlier)[0] == model
        if views > 1:
            assert merge_model(TrainOptions(tmp_path), earlier, None)[0] == model
    own, _ = merge_model(TrainOptions(tmp_path, views=5, encoder="aligned"), start, None)
    assert own.reads_pixels


def test_every_released_stream_is_still_there():
    assert all(open_stream(digest).module.config.views == 3 for digest in RELEASED)
    with pytest.raises(fcm_jax.InputError, match="Upgrade"):
        open_stream("a later one")


def test_cells_land_on_the_backbones_grid_as_opencv_resizes_them():
    values = np.random.default_rng(0).random((3, 4, 2), np.float32)
    pixels = cv2.resize(values, (64, 48), interpolation=cv2.INTER_LINEAR)[:40, :54]
    expected = cv2.resize(pixels, (7, 5), interpolation=cv2.INTER_AREA)
    np.testing.assert_allclose(onto_grid(values, 16, (40, 54), (5, 7)), expected, atol=1e-4)
