import dataclasses
import itertools
import re
import shutil

import numpy as np
import pytest
from PIL import Image

from fcm_jax.data.patches import grid_patches
from fcm_jax.data.sources import open_scenes
from fcm_jax.evaluation import run as evaluation
from fcm_jax.training.options import TrainOptions
from fcm_jax.training.resolve import plan_run
from tests import toys
from tests.toys import fcm, read_json


def scores(tmp_path, checkpoint, *options):
    assert fcm("eval", "--checkpoint", checkpoint, "--out", tmp_path / "out", *options) == 0
    return read_json(tmp_path / "out/metrics.json")


def test_every_test_patch_counts_once(toy_run, toy_data, tmp_path):
    metrics, scenes = scores(tmp_path, toy_run), open_scenes(toy_data)
    test = read_json(toy_run / "split.json")["test"]
    grid = grid_patches(scenes, [i for i, s in enumerate(scenes.scenes) if s.name in test], 16)
    assert metrics["examples"] == len(grid)
    assert np.sum(metrics["confusion"], 1).tolist() == np.bincount(grid[:, 3])[1:].tolist()
    assert metrics["accuracy"] > 0.9
    assert metrics["per_class"].keys() == toys.TINTS.keys()
    page = (tmp_path / "out/report.html").read_text()
    assert "Angular Filter" not in page
    assert page.count("base64") >= 1
    assert not re.search(r"http|//|url\(|@import", re.sub(r"base64,[\w+/=]+|http-equiv", "", page))


def test_the_papers_table_stands_beside_the_real_dataset(toy_run, toy_data, tmp_path, monkeypatch):
    scenes = open_scenes(toy_data)
    real = dataclasses.replace(
        scenes, source=dataclasses.replace(scenes.source, is_paper_dataset=True)
    )
    monkeypatch.setattr(evaluation, "open_scenes", lambda *_, **__: real)
    scores(tmp_path, toy_run)
    page = (tmp_path / "out/report.html").read_text()
    assert "Paper: Angular Filter" in page
    assert "86%" in page


def test_a_steps_folder_works_by_a_relative_path_and_away_from_its_run(
    toy_run, tmp_path, monkeypatch
):
    shutil.copytree(toy_run / "checkpoints/60", tmp_path / "sent")
    monkeypatch.chdir(tmp_path)
    assert scores(tmp_path, "sent")["step"] == 60


def test_other_data_is_matched_by_name_and_by_content(toy_run, toy_data, tmp_path):
    other = toys.write_scenes(tmp_path / "other", 2, seed=7, names=["Alloy", "STONE", "wood"])
    trained = next(n for n in read_json(toy_run / "split.json")["train"] if n.startswith("Wood"))
    shutil.copy(toy_data / "image" / f"{trained}.npy", other / "image/wood/renamed.npy")

    unseen = scores(tmp_path, toy_run, "--data", other)
    assert (unseen["scenes"], unseen["accuracy"]) == (4, 1)
    assert list(unseen["per_class"]) == ["Stone", "Wood"]
    assert unseen["seen_scenes"] == ["wood/renamed"]
    assert "Alloy" in " ".join(unseen["notes"])
    everything = scores(tmp_path, toy_run, "--data", other, "--split", "all")
    assert everything["scenes"] == 5
    assert "no test score" in " ".join(everything["notes"])


def test_dense_scores_count_every_pixel(toy_run, toy_dense_run, tmp_path):
    for run in (toy_run, toy_dense_run):
        metrics = scores(tmp_path, run, "--task", "segment")
        assert metrics["examples"] == metrics["scenes"] * 40 * 48
        assert metrics["pixel_accuracy"] > 0.9
        assert list(metrics["per_class"]) == ["other", *toys.TINTS]
        assert metrics["mean_iou"] == pytest.approx(np.mean(list(metrics["per_class"].values())))


def test_names_stay_text_and_an_empty_split_names_the_remedy(tmp_path, capsys):
    names = ["<img src=x onerror=alert(1)>", "$\\frac{a&b$"]
    data, run = toys.write_scenes(tmp_path / "<i>data", 1, names=names), tmp_path / "run"
    assert fcm("train", "--workdir", run, "--data", data, "--steps", 1, *toys.TINY) == 0
    assert fcm("eval", "--checkpoint", run) == 1
    assert "--split all" in capsys.readouterr().err
    assert fcm("eval", "--checkpoint", run, "--split", "all") == 0
    page = (run / "eval-all/report.html").read_text()
    assert "&lt;img src=x" in page
    assert "<img src=x" not in page
    assert "<i>" not in page


def test_other_views_earn_what_the_centre_cannot_show(tmp_path):
    """Two classes of one colour, which differ only in whether the views move.

    That is their focus, which the default encoder is built to ignore.
    """
    for index in range(24):
        path = tmp_path / "data" / ("Flat", "Moving")[index % 2] / f"{index}.npy"
        path.parent.mkdir(parents=True, exist_ok=True)
        scene = toys.plain_scene("Wood", index, disparity=2 * (index % 2))
        np.save(path, scene)
    options = ["--data", tmp_path / "data", "--steps", 450, "--learning-rate", 0.002, *toys.TINY]
    assert fcm("train", "--workdir", tmp_path / "run", "--encoder", "differences", *options) == 0
    assert scores(tmp_path, tmp_path / "run")["accuracy"] > 0.85
    assert scores(tmp_path, tmp_path / "run", "--center-only")["accuracy"] < 0.65


def test_saving_the_runs_files_again_makes_no_training_scene_a_test_scene(
    toy_run, toy_data, tmp_path
):
    run, data = (
        shutil.copytree(toy_run, tmp_path / "run"),
        shutil.copytree(toy_data, tmp_path / "data"),
    )
    options = ["--steps", 90, "--validate-every", 30, *toys.TINY]
    assert fcm("train", "--workdir", run, "--data", data, *options) == 0  # records the new place
    for path in data.rglob("*.npy"):
        np.save(path, np.load(path) ^ 1)
    metrics = scores(tmp_path, run)
    assert (metrics["scenes"], len(metrics["seen_scenes"])) == (6, 12)
    plan = plan_run(TrainOptions(tmp_path / "child", init_from=run, seed=3))
    assert set(plan.split.test) <= set(read_json(run / "split.json")["test"])


def test_each_evaluation_has_its_own_folder_and_replaces_no_one_elses_files(
    toy_run, tmp_path, capsys
):
    run = shutil.copytree(toy_run, tmp_path / "run")
    for options in ([], [], ["--split", "train"], ["--center-only"]):
        assert fcm("eval", "--checkpoint", run, *options) == 0
    found = {path.parent.name: read_json(path) for path in run.glob("eval*/metrics.json")}
    assert {name: (m["split"], m["center_only"]) for name, m in found.items()} == {
        "eval": ("test", False),
        "eval-train": ("train", False),
        "eval-center-only": ("test", True),
    }
    for name in ("report.html", "metrics.json"):
        (tmp_path / name).write_text("mine")
        assert fcm("eval", "--checkpoint", run, "--out", tmp_path) == 1
        assert name in capsys.readouterr().err
        assert (tmp_path / name).read_text() == "mine"


def test_recompressed_copies_stay_on_one_side_and_are_known_elsewhere(tmp_path):
    for material, seed in itertools.product(toys.TINTS, range(4)):
        picture = Image.fromarray(
            toys.plain_scene(material, [len(material), ord(material[0]), seed], (96, 128))[1, 1]
        )
        for folder, ending, quality in (("data", "", 95), ("data", " copy", 70), ("saved", "", 80)):
            (tmp_path / folder / material).mkdir(parents=True, exist_ok=True)
            picture.save(tmp_path / folder / material / f"{seed}{ending}.jpg", quality=quality)
    run = tmp_path / "run"
    assert (
        fcm("train", "--workdir", run, "--data", tmp_path / "data", "--steps", 1, *toys.TINY) == 0
    )
    test = read_json(run / "split.json")["test"]
    assert len(test) == 2 * len({name.removesuffix(" copy") for name in test}) == 6
    metrics = scores(tmp_path, run, "--data", tmp_path / "saved")
    assert (metrics["scenes"], len(metrics["seen_scenes"])) == (3, 9)


@pytest.mark.network
def test_a_probe_is_scored_on_the_scenes_that_it_has_not_seen(tmp_path, capsys):
    data, probe = toys.write_scenes(tmp_path / "data", 2, views=1), tmp_path / "probe"
    assert fcm("probe", "--train", data, "--out", probe, "--backbone", "resnet-18-early") == 0
    probed, metrics = read_json(probe / "metrics.json"), scores(tmp_path, probe, "--data", data)
    assert (metrics["scenes"], len(metrics["seen_scenes"])) == (3, 3)
    assert metrics["main_material_accuracy"] == probed["accuracy"]
    for refused, named in (([], "--data"), (["--data", data, "--out", probe], "metrics.json")):
        assert fcm("eval", "--checkpoint", probe, *refused) == 1
        assert named in capsys.readouterr().err
