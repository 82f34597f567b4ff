"""Whether a map's confidence means what it says, and the temperature that adjusts it."""

import dataclasses

import numpy as np
import pytest
from sklearn.calibration import calibration_curve

from fcm_jax import Predictor
from fcm_jax.data.sources import open_scenes
from fcm_jax.runs import checkpoints
from fcm_jax.runs.folder import RunFolder
from tests import toys
from tests.toys import fcm, read_json


def with_temperature(run, folder, temperature):
    """A copy of the run's last step, whose last validation found this temperature."""
    step = RunFolder(run).checkpoint(RunFolder(run).steps()[0])
    snapshot = checkpoints.read_snapshot(step)
    *earlier, last = snapshot.progress.history
    history = (*earlier, last | {"temperature": temperature})
    progress = dataclasses.replace(snapshot.progress, history=history)
    records = [step / "config.json", step / "split.json"]
    checkpoints.write(folder, dataclasses.replace(snapshot, progress=progress), records)
    return folder


def test_a_stored_temperature_reaches_the_map(toy_dense_run, tmp_path):
    # A cell's probabilities at temperature T are those at 1 to the power 1 / T, normalised.
    scene = toys.plain_scene("Wood", size=(8, 8))
    plain, tempered = (
        Predictor.load(with_temperature(toy_dense_run, tmp_path / str(t), t)).predict(scene)
        for t in (1.0, 3.0)
    )
    expected = plain.probabilities ** (1 / 3)
    expected /= expected.sum(-1, keepdims=True)
    np.testing.assert_allclose(tempered.probabilities, expected, atol=2e-3)
    assert tempered.confidence < plain.confidence - 0.05


def test_calibration_error_is_the_gap_between_confidence_and_accuracy(
    toy_dense_run, toy_data, tmp_path
):
    step, out = with_temperature(toy_dense_run, tmp_path / "step", 2.0), tmp_path / "out"
    assert fcm("eval", "--checkpoint", step, "--split", "all", "--out", out) == 0
    data, predictor = open_scenes(toy_data), Predictor.load(step)
    right, confidence = [], []
    for index, scene in enumerate(data.scenes):
        found = predictor.predict(toy_data / f"image/{scene.name}.npy")
        found = dataclasses.replace(found, alignment=None)  # eval's edges do not follow depth
        right += list((found.labels == data.labels(index)).ravel())
        confidence += list(found.confidence_map.ravel().astype(float))

    accuracies, confidences = calibration_curve(right, confidence, n_bins=10)
    sizes = np.bincount(np.searchsorted(np.linspace(0, 1, 11)[1:-1], confidence))
    expected = np.average(np.abs(accuracies - confidences), weights=sizes[sizes > 0])
    assert expected > 0.05
    assert read_json(out / "metrics.json")["calibration_error"] == pytest.approx(expected, abs=2e-3)
