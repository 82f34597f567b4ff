"""`fcm eval --maps`."""

import shutil

import numpy as np
import pytest
from PIL import Image

import fcm_jax
from fcm_jax.data.sources import open_scenes
from fcm_jax.lightfield.palette import palette
from tests import toys
from tests.toys import fcm


def score(maps, data):
    return fcm_jax.evaluate(maps=maps, data=data, out=maps.parent / "scores").metrics


def write_maps(folder, data, encode, suffix="png"):
    """The truth, but for the last ten rows of forty, which are all Metal."""
    scenes = open_scenes(data, views=1)
    for index, scene in enumerate(scenes.scenes):
        labels = np.array(scenes.labels(index))
        labels[30:] = 1
        (folder / scene.material).mkdir(parents=True, exist_ok=True)
        Image.fromarray(encode(labels)).save(folder / f"{scene.name}.{suffix}", subsampling=0)
    return folder


RIGHT = 1 - 10 * 48 * (2 / 3) / (40 * 48)


@pytest.mark.parametrize(("method", "published"), [("2d", 0.462), ("light_field", 0.954)])
def test_the_authors_maps_score_as_published(real_data, tmp_path, method, published):
    maps, data = real_data / "published_maps" / method, real_data / "masked_views"
    assert fcm("eval", "--maps", maps, "--data", data, "--out", tmp_path) == 0
    metrics = toys.read_json(tmp_path / "metrics.json")
    assert (metrics["scenes"], metrics["confidence"]) == (20, None)
    assert metrics["pixel_accuracy"] == pytest.approx(published, abs=0.002)


@pytest.mark.parametrize(
    ("encode", "table", "suffix"),
    [
        (lambda labels: labels, None, "png"),
        (lambda labels: palette(list(toys.TINTS))[labels], None, "png"),
        (lambda labels: palette(list(toys.TINTS))[labels], None, "jpg"),
        (lambda labels: 9 - labels, "9,other\n8,metal\n7,STONE\n6,Wood", "png"),
    ],
)
def test_every_pixel_counts_however_maps_are_saved(toy_data, tmp_path, encode, table, suffix):
    maps = write_maps(tmp_path / "maps", toy_data, encode, suffix)
    if table:
        (maps / "classes.csv").write_text(table)
    metrics = score(maps, toy_data)
    assert metrics["examples"] == 18 * 40 * 48
    slack = 0.01 if suffix == "jpg" else 0
    assert metrics["pixel_accuracy_with_other"] == pytest.approx(RIGHT, abs=slack + 1e-9)


@pytest.mark.parametrize("colour", [(255, 255, 255), (202, 178, 214)], ids=["no answer", "Sky"])
def test_no_answer_and_a_class_that_the_data_lacks_are_wrong(toy_data, tmp_path, colour):
    maps = write_maps(tmp_path / "maps", toy_data, lambda _: np.full((40, 48, 3), colour, "u1"))
    (maps / "Wood/0.png").unlink()
    metrics = score(maps, toy_data)
    assert (metrics["examples"], metrics["pixel_accuracy_with_other"]) == (17 * 40 * 48, 0)
    assert "No map for 1 scene" in metrics["notes"][0]


def test_the_maps_of_predict_score_as_the_run_does(toy_run, toy_data, tmp_path):
    assert fcm("predict", toy_data, "--checkpoint", toy_run, "--out", tmp_path / "maps") == 0
    own = fcm_jax.evaluate(toy_run, task="segment", split="all", out=tmp_path / "own").metrics
    found = np.array(score(tmp_path / "maps", toy_data)["confusion"])
    assert found[:-1, :-1].tolist() == own["confusion"]


@pytest.mark.parametrize(
    ("encode", "named"),
    [
        (lambda labels: labels[:20], "48x20 pixels and its scene 48x40"),
        (lambda labels: labels + 40, "classes.csv"),
        (lambda labels: np.full((40, 48, 3), (9, 90, 200), "u1"), "colours stand for no known"),
    ],
)
def test_maps_that_cannot_be_understood_are_refused(toy_data, tmp_path, encode, named):
    with pytest.raises(fcm_jax.InputError, match=named):
        score(write_maps(tmp_path / "maps", toy_data, encode), toy_data)


@pytest.mark.parametrize(
    ("options", "named"),
    [
        ([], "--checkpoint"),
        (["--maps", "."], "--data"),
        (["--maps", "no", "--data", "blanks"], "no"),
    ],
)
def test_missing_options_are_named(options, named, capsys):
    assert fcm("eval", *options) in (1, 2)
    assert named in capsys.readouterr().err


def test_grey_ids_may_be_those_of_the_datas_own_list(toy_data, tmp_path):
    data, swapped = shutil.copytree(toy_data, tmp_path / "data"), np.uint8([0, 1, 3, 2])
    for mask in data.rglob("*.png"):
        Image.fromarray(swapped[np.array(Image.open(mask))]).save(mask)
    maps = write_maps(tmp_path / "elsewhere/maps", toy_data, lambda labels: swapped[labels])
    metal_only = score(maps, toy_data)["per_class"]
    assert metal_only["Wood"] == metal_only["Stone"] == 0 < metal_only["Metal"]
    (data / "classes.csv").write_text("0,other\n1,Metal\n2,Wood\n3,Stone")
    assert score(maps, data)["pixel_accuracy_with_other"] == pytest.approx(RIGHT)


def test_two_methods_keep_their_own_scores(toy_data, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for method in "ab":
        maps = write_maps(tmp_path / method / "maps", toy_data, lambda labels: labels)
        assert fcm("eval", "--maps", maps, "--data", toy_data) == 0
    assert len(list(tmp_path.glob("eval-maps-*/metrics.json"))) == 2
