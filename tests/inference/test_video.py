"""Videos are written and read back with OpenCV, and not with the library that the package uses."""

import csv
import itertools

import cv2
import numpy as np
import pytest
from PIL import Image

from fcm_jax import InputError, Predictor
from fcm_jax.files.video import read_frames
from tests import toys
from tests.toys import fcm, read_json


@pytest.fixture(scope="module")
def run(toy_data, tmp_path_factory):
    run = tmp_path_factory.mktemp("one_view")
    options = ["--views", 1, "--steps", 90, *toys.TINY]
    assert fcm("train", "--workdir", run, "--data", toy_data, *options) == 0
    return run


def frame(material, size=(40, 48)):
    return toys.plain_scene(material, size=size, views=1)[0, 0]


def write_video(path, frames, codec="mp4v"):
    writer = cv2.VideoWriter(path, cv2.VideoWriter.fourcc(*codec), 10, frames[0].shape[1::-1])
    for picture in frames:
        writer.write(picture[..., ::-1].copy())
    writer.release()
    return path


def test_a_video_gives_an_overlay_maps_and_shares_over_time(run, tmp_path):
    clip = write_video(tmp_path / "clip.mp4", [frame("Wood")] * 4 + [frame("Metal")] * 2)
    assert fcm("predict", clip, "--checkpoint", run, "--out", tmp_path, "--probabilities") == 0
    rows = list(csv.DictReader((tmp_path / "clip.shares.csv").read_text().splitlines()))
    assert [row["material"] for row in rows] == ["Wood"] * 4 + ["Metal"] * 2
    assert [float(row["seconds"]) for row in rows] == [n / 10 for n in range(6)]
    maps = [np.array(Image.open(f)) for f in sorted(tmp_path.glob("clip.frames/*.png"))]
    assert [float(row["Wood"]) for row in rows] == pytest.approx(
        [(m == 3).mean() for m in maps], abs=1e-4
    )
    summary, overlay = (
        read_json(tmp_path / "clip.json"),
        cv2.VideoCapture(tmp_path / "clip.overlay.mp4"),
    )
    assert (summary["frames"], summary["material"]) == (6, "Wood")
    assert overlay.get(cv2.CAP_PROP_FRAME_COUNT) == 6
    assert overlay.get(cv2.CAP_PROP_FPS) == pytest.approx(10, rel=0.15)

    # The folder again, with a shorter video: outputs are no inputs, and no old frame stays.
    write_video(clip, [frame("Stone")] * 2)
    (tmp_path / "clip.frames/notes.txt").write_text("mine")
    assert fcm("predict", tmp_path, "--checkpoint", run, "--out", tmp_path) == 0
    names = sorted(path.name for path in (tmp_path / "clip.frames").iterdir())
    own = [f"00000{n}.{ending}" for n in (0, 1) for ending in ("labels.png", "regions.json")]
    assert names == [*own, "notes.txt"]
    [region] = read_json(tmp_path / "clip.frames/000001.regions.json")
    assert (region["material"], region["area"], region["box"]) == ("Stone", 1920, [0, 0, 48, 40])
    assert len(list(tmp_path.iterdir())) == 5


def test_a_still_scene_does_not_flicker_while_something_moves_beside_it(run):
    rng, predictor = np.random.default_rng(0), Predictor.load(run)
    undecided = np.linspace(frame("Wood", (64, 160)), frame("Stone", (64, 160)), 64)[
        range(64), range(64)
    ]
    frames = [
        np.uint8((undecided + rng.normal(0, 6, undecided.shape)).clip(0, 255)) for _ in range(8)
    ]
    for picture in frames[4:]:
        picture[:, :32] = frame("Metal", (64, 32))
    alone, steady = (
        np.array([found.labels for found in maps])
        for maps in (predictor.predict(frames), predictor.predict_video(frames))
    )
    assert np.ptp(alone[:, :, 80:], axis=0).any()
    assert not np.ptp(steady[:, :, 80:], axis=0).any()
    assert (steady[:, 32, 8] == 1).tolist() == [False] * 4 + [True] * 4


def test_a_slow_fade_is_followed(run):
    fade = np.linspace(frame("Wood"), frame("Metal"), 60).astype(np.uint8)
    materials = [found.material for found in Predictor.load(run).predict_video(fade)]
    assert [name for name, _ in itertools.groupby(materials)] == ["Wood", "Metal"]


def test_a_list_and_an_endless_camera_that_reuses_its_buffer(run):
    predictor, buffer = Predictor.load(run), frame("Wood")

    def camera():
        for name in itertools.cycle(toys.TINTS):
            buffer[:] = frame(name)
            yield buffer

    for maps in (predictor.predict(camera()), predictor.predict_video(camera())):
        assert [found.material for found in itertools.islice(maps, 6)] == [*toys.TINTS] * 2
    assert [one.material for one in predictor.predict(list(map(frame, toys.TINTS)))] == [
        *toys.TINTS
    ]


@pytest.mark.parametrize("content", [b"", b"no video", b"#EXTM3U\n#EXTINF:1,\nother.ts\n"])
def test_a_bad_video_is_named_and_leaves_nothing(run, tmp_path, capsys, content):
    (tmp_path / "bad.mp4").write_bytes(content)
    assert fcm("predict", tmp_path / "bad.mp4", "--checkpoint", run, "--out", tmp_path / "out") == 1
    assert "bad.mp4: no frame can be read" in capsys.readouterr().err
    assert not list((tmp_path / "out").iterdir())


@pytest.mark.parametrize("suffix", ["avi", "mkv"])
def test_a_video_that_was_cut_short_keeps_its_good_frames(run, tmp_path, capsys, suffix):
    clip = write_video(tmp_path / f"cut.{suffix}", [frame("Wood", (96, 96))] * 20, "MJPG")
    assert len(list(read_frames(clip))) == 20
    clip.write_bytes(clip.read_bytes()[: clip.stat().st_size // 2])
    assert fcm("predict", clip, "--checkpoint", run, "--out", tmp_path) == 1
    assert "damaged or cut short" in capsys.readouterr().err
    assert (
        3
        < read_json(tmp_path / "cut.json")["frames"]
        == len(list(tmp_path.glob("cut.frames/*.png")))
    )


def test_what_cannot_take_a_video_says_so(run, toy_run, tmp_path, capsys):
    clip = write_video(tmp_path / "clip.mp4", [frame("Wood")])
    with pytest.raises(InputError, match="predict_video"):
        Predictor.load(run).predict(clip)
    assert fcm("predict", clip, "--checkpoint", toy_run, "--out", tmp_path) == 1
    assert "the model reads 3x3" in capsys.readouterr().err


def test_the_large_models_user_is_told_of_the_small_one(run, tmp_path, capsys, monkeypatch):
    toy, clip = Predictor.load(run).model, write_video(tmp_path / "clip.mp4", [frame("Wood")])
    monkeypatch.setattr("fcm_jax.inference.loading.open_model", lambda options: toy)
    for options, told in (([], True), (["--checkpoint", "shipped-small"], False)):
        assert fcm("predict", clip, "--out", tmp_path, *options) == 0
        assert ("--checkpoint shipped-small" in capsys.readouterr().out) == told
