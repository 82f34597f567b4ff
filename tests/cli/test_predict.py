import signal

import numpy as np
import pytest
from PIL import Image

from fcm_jax.lightfield.palette import MATERIAL_COLOURS, display_colours
from tests import toys
from tests.toys import fcm, read_json


def save(path, material):
    path.parent.mkdir(parents=True, exist_ok=True)
    np.save(path, toys.plain_scene(material))
    return path


def test_the_files_written(toy_run, tmp_path):
    scene, out = save(tmp_path / "plank.npy", "Wood"), tmp_path / "out"
    command = ["predict", scene, "--checkpoint", toy_run, "--out", out]
    assert fcm(*command, "--probabilities", "--features") == 0
    with Image.open(out / "plank.labels.png") as labels:
        assert (labels.mode, labels.size, np.unique(labels).tolist()) == ("P", (48, 40), [3])
        assert labels.convert("RGB").getpixel((0, 0)) == MATERIAL_COLOURS["Wood"]
    with Image.open(out / "plank.overlay.png") as overlay:
        assert (np.asarray(overlay)[:, 48:] == display_colours(["Wood"])["Wood"]).all(-1).any()
    summary = read_json(out / "plank.json")
    assert (summary["material"], summary["shares"]["Wood"]) == ("Wood", 1)
    assert np.load(out / "plank.probabilities.npy").shape == (40, 48, 4)
    assert np.load(out / "plank.features.npy").shape == (5, 6, 256)
    assert summary["cell_size"] == [8, 8]
    whole = {"material": "Wood", "area": 1920, "box": [0, 0, 48, 40], "centre": [23.5, 19.5]}
    assert summary["regions"] == [whole | {"confidence": round(summary["confidence"], 4)}]

    assert fcm(*command) == 0
    assert len(list(out.iterdir())) == 3


def test_a_bad_file_is_reported_and_the_rest_are_done(toy_run, tmp_path, capsys):
    (tmp_path / "broken.png").write_bytes(b"\x89PNG\r\n")
    inputs = [tmp_path / "broken.png", tmp_path / "missing.png", save(tmp_path / "ok.npy", "Stone")]
    assert fcm("predict", *inputs, "--checkpoint", toy_run, "--out", tmp_path / "out") == 1
    errors = capsys.readouterr().err
    assert "broken.png" in errors
    assert "missing.png" in errors
    assert [path.name for path in (tmp_path / "out").glob("*.json")] == ["ok.json"]


def test_inputs_with_one_stem_never_overwrite_each_other(toy_run, tmp_path):
    out = tmp_path / "out"
    out.mkdir()
    (out / "a_x.json").write_text("mine")
    names = {"a/x.npy": "Metal", "b/x.npy": "Stone", "c/b/X.npy": "Wood", "d/x.npy": "Wood"}
    paths = {str(save(tmp_path / name, material)): material for name, material in names.items()}
    *together, later = paths
    for inputs in (together, [later], [together[1]], together):
        assert fcm("predict", *inputs, "--checkpoint", toy_run, "--out", out) == 0
    assert (out / "a_x.json").read_text() == "mine"
    summaries = [read_json(path) for path in out.glob("*.json") if path.name != "a_x.json"]
    assert sorted((s["input"], s["material"]) for s in summaries) == sorted(paths.items())


def test_a_folder_gives_its_scenes_but_not_masks_or_earlier_maps(toy_dense_run, tmp_path):
    toys.write_scenes(tmp_path, 1, masks=True)
    (tmp_path / "views").mkdir()
    for (row, column), _ in np.ndenumerate(np.zeros((3, 3))):
        view = toys.plain_scene("Wood")[row, column]
        Image.fromarray(view).save(tmp_path / "views" / f"view_{row}_{column}.png")
    Image.new("L", (48, 40)).save(tmp_path / "image/Wood/0_mask.png")
    for _ in range(2):
        assert (
            fcm("predict", tmp_path, "--checkpoint", toy_dense_run, "--out", tmp_path / "out") == 0
        )
    found = {path.stem: read_json(path)["material"] for path in (tmp_path / "out").glob("*.json")}
    assert found == {"Metal_0": "Metal", "Stone_0": "Stone", "Wood_0": "Wood", "views": "Wood"}


@pytest.mark.parametrize("module", ["jaxlib", "flax", "orbax"])
def test_ctrl_c_during_an_import_ends_the_command(toy_run, tmp_path, module):
    scene, out = save(tmp_path / "plank.npy", "Wood"), tmp_path / "out"
    process = toys.start(
        "predict",
        scene,
        "--checkpoint",
        toy_run,
        "--out",
        out,
        env={"PYTHONPROFILEIMPORTTIME": "1"},
    )
    while module not in process.stdout.readline():
        assert process.poll() is None
    process.send_signal(signal.SIGINT)
    toys.finish(process, 130)
    assert not out.exists()


def test_confidence_is_the_mean_probability_of_the_chosen_class(toy_run, tmp_path, capsys):
    halves = np.concatenate([toys.plain_scene(name) for name in ("Wood", "Stone")], axis=3)
    np.save(tmp_path / "a.npy", halves)
    assert (
        fcm(
            "predict",
            tmp_path / "a.npy",
            "--checkpoint",
            toy_run,
            "--out",
            tmp_path,
            "--probabilities",
        )
        == 0
    )
    expected = np.load(tmp_path / "a.probabilities.npy").max(-1).mean()
    assert read_json(tmp_path / "a.json")["confidence"] == pytest.approx(expected, abs=1e-3)
    assert f"of the area; confidence {expected:.2f}" in capsys.readouterr().out


def test_transparent_pixels_are_no_material(toy_data, tmp_path):
    run, options = tmp_path / "run", ["--views", 1, "--steps", 90, *toys.TINY]
    assert fcm("train", "--workdir", run, "--data", toy_data, *options) == 0
    colours = np.hstack([toys.plain_scene(name)[1, 1] for name in ("Wood", "Stone", "Stone")])
    opaque = np.broadcast_to(np.arange(144) < 48, (40, 144))
    Image.fromarray(np.dstack([colours, opaque * np.uint8(255)])).save(tmp_path / "cut.png")
    assert fcm("predict", tmp_path / "cut.png", "--checkpoint", run, "--out", tmp_path) == 0
    summary = read_json(tmp_path / "cut.json")
    assert summary["material"] == "Wood" and summary["shares"]["other"] == 0
    np.testing.assert_array_equal(np.asarray(Image.open(tmp_path / "cut.labels.png")) > 0, opaque)


def test_a_folders_unmarked_16_bit_files_share_one_white_and_say_so(toy_run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    scene = toys.plain_scene("Wood").astype(np.uint16)
    for name, gain in (("set/a/bright", 16), ("set/b/dark", 3), ("alone/own", 3)):
        (tmp_path / name).parent.mkdir(parents=True)
        np.save(name, scene * gain + 1)
    assert fcm("predict", "set", "alone", "--checkpoint", toy_run, "--out", "out") == 0
    for stem, white in (("bright", 4095), ("dark", 4095), ("own", 1023)):
        assert f"taken to be {white}." in " ".join(
            read_json(tmp_path / f"out/{stem}.json")["notes"]
        )
    bright, dark = (np.asarray(Image.open(f"out/{s}.overlay.png")) for s in ("bright", "dark"))
    own = np.asarray(Image.open("out/own.overlay.png"))
    assert dark[:40, :48].mean() < own[:40, :48].mean() < bright[:40, :48].mean()
