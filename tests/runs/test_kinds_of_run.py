"""Runs of format 4 that are no FCM patch models, with the answers of the release that wrote them.

Each archive holds toy scenes, a run on them, and every fourth row and column of one scene's
probabilities. To keep it small, the weights are rounded, Adam's moments are flat, and the segmenter
lists only eight of the pictures that its parent saw. They stand for what users have stored: never
rebuild them.
"""

import tarfile
from pathlib import Path

import numpy as np
import pytest

from fcm_jax import Predictor
from tests.toys import fcm, log_lines, read_json

COMMANDS = {
    "segmenter": "--task segment --init-from shipped --batch-size 32 --learning-rate 0.01",
    "dense_fcm": "--task segment --batch-size 2",
    "baseline": "--model angular-filter --backbone resnet-18-early --patch-size 16 --batch-size 4",
}
pytestmark = pytest.mark.slow


@pytest.fixture(
    params=[
        "dense_fcm",
        pytest.param("segmenter", marks=pytest.mark.network),
        pytest.param("baseline", marks=pytest.mark.network),
    ]
)
def kind(request, tmp_path, monkeypatch):
    with tarfile.open(Path(__file__).with_name(f"{request.param}.tar.xz")) as archive:
        archive.extractall(tmp_path, filter="data")
    monkeypatch.chdir(tmp_path)
    return request.param


def test_it_scores_and_maps_the_same(kind):
    assert fcm("eval", "--checkpoint", "run", "--data", "scenes", "--out", "now") == 0
    expected, found = (read_json(Path(folder, "metrics.json")) for folder in ("run/eval", "now"))
    for key in ("classes", "parameters", "step", "examples"):
        assert found[key] == expected[key]
    # Processors round differently, which may move a pixel in a thousand across an edge.
    allowed = expected["examples"] // 1000
    np.testing.assert_allclose(found["confusion"], expected["confusion"], atol=allowed)

    scene = np.load("scenes/image/Wood/0.npy")
    read = scene[1, 1] if kind == "segmenter" else scene
    probabilities = Predictor.load("run").predict(read, refine=False).probabilities
    np.testing.assert_allclose(probabilities[2::4, 2::4], np.load("probabilities.npy"), atol=3e-3)


def test_it_resumes(kind):
    before = log_lines(Path("run"))
    options = [*COMMANDS[kind].split(), "--steps", before[-1]["step"] + 1]
    assert fcm("train", "--workdir", "run", "--data", "scenes", *options) == 0
    *earlier, last = log_lines(Path("run"))
    assert earlier == before
    assert last["step"] == before[-1]["step"] + 1
    assert np.isfinite(last["loss"])
