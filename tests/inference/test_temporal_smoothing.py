"""The model here is a formula of the pixels, so each frame's right map is known."""

import cv2
import numpy as np
import pytest

from fcm_jax.inference.prediction import Cells, Prediction
from fcm_jax.inference.video.temporal_smoothing import steady_maps

SIZE = 96, 128


def follow(pictures, second_class):
    """The labels of each frame, and how many frames the model saw."""
    seen = []

    def predict(frame):
        seen.append(frame)
        chance = np.broadcast_to(second_class(frame[0, 0]), SIZE).astype(np.float32)
        cells = Cells.over(frame[0, 0], np.dstack([1 - chance, chance]))
        return Prediction(("A", "B"), frame[0, 0], cells, refine=False)

    maps = steady_maps(predict, (picture[None, None] for picture in pictures))
    return np.array([found.labels for found in maps]), len(seen)


def noisy(picture, count, deviation=4):
    noise = np.random.default_rng(0).normal(0, deviation, (count, *picture.shape))
    return list((picture + noise).clip(0, 255).astype(np.uint8))


def grey(level=100):
    return np.full((*SIZE, 3), level, np.uint8)


@pytest.mark.parametrize("contrast", [6, 30])
def test_the_labels_of_blurred_frames_go_when_the_lens_has_focused(contrast):
    weave = np.uint8(grey() - contrast + 2 * contrast * (np.indices(SIZE).sum(0) % 2)[..., None])
    pictures = noisy(cv2.blur(weave, (6, 6)), 2, 2) + noisy(weave, 10, 2)
    labels, _ = follow(pictures, lambda picture: 0.9 if picture.std() > 4 else 0.1)
    assert labels.mean((1, 2)).tolist() == [1] * 2 + [2] * 10


def test_a_change_too_faint_to_notice_is_followed_within_a_second():
    labels, _ = follow([grey(100)] * 8 + [grey(102)] * 25, lambda p: 0.4 + (p.mean() - 100) / 10)
    assert (labels[7] == 1).all()
    assert (labels[-1] == 2).all()


@pytest.mark.parametrize("lead", [0.05, 0.2, 0.8])
def test_no_label_outlives_a_steady_lead_beside_something_that_keeps_moving(lead):
    pictures = [grey() for _ in range(25)]
    for number, picture in enumerate(pictures[1:]):
        picture[:8, :8] = 255 * (number % 2)
    labels, _ = follow(pictures, lambda picture: 0.5 + lead / 2 if np.ptp(picture) else 0)
    assert (labels[0] == 1).all()
    assert (labels[-1] == 2).all()


def test_a_small_moving_thing_leaves_no_trail():
    pictures = [grey() for _ in range(30)]
    for number, picture in enumerate(pictures):
        picture[40:44, 4 * number : 4 * number + 4] = 160
    labels, _ = follow(pictures, lambda picture: np.where(picture[..., 0] > 130, 0.7, 0.3))
    np.testing.assert_array_equal(labels == 2, np.array(pictures)[..., 0] > 130)


def test_a_still_scene_neither_flickers_nor_keeps_the_model_busy():
    def undecided(picture):
        return 0.5 + (cv2.blur(picture[..., 0].astype(float), (5, 5)) - 100) / 150

    pictures = noisy(grey(), 60)
    labels, runs = follow(pictures, undecided)
    assert np.mean((undecided(pictures[0]) > 0.5) != (undecided(pictures[1]) > 0.5)) > 0.3
    assert np.ptp(labels, axis=0).mean() < 0.001
    assert runs == 4
