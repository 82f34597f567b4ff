import dataclasses

import cv2
import numpy as np
import pytest
from PIL import Image

from fcm_jax import Prediction, Predictor
from fcm_jax.inference.prediction import Cells
from fcm_jax.lightfield.geometry import central_view
from tests.lightfield.captures import capture, disc_before_wall, photograph, save, to_bytes
from tests.toys import fcm, read_json

SIZE = (96, 128)


@dataclasses.dataclass
class KnowsTheDisc:
    """A model whose cells hold the disc's true share of them."""

    disc: np.ndarray
    views: int = 1
    classes = ("Disc",)
    whole_grid, disparity, notes = False, None, ()
    views_are_optional = False

    def cells(self, views):
        self.read = views
        share = cv2.resize(np.float32(self.disc), (8, 6), interpolation=cv2.INTER_AREA)
        return Cells.over(views[0], np.dstack([1 - share, share]))


def predict(light_field, disc=None, views=1, **options):
    model = KnowsTheDisc(np.zeros(SIZE) if disc is None else disc, views)
    return Predictor(model).predict(light_field, **options), model.read


def noisy(light_field, noise):
    return to_bytes(light_field + np.random.default_rng(0).normal(0, noise, light_field.shape))


def distance(a, b):
    return np.sqrt(np.mean((a.astype(float) - b) ** 2))


def test_noisy_views_are_merged_without_ghosts():
    clean, inside = disc_before_wall(near=2, far=-1)
    found, [read] = predict(noisy(clean, 15))
    assert "25 merged" in found.views_used
    assert distance(read, central_view(clean)) < 5
    edge = inside.any(axis=(0, 1)) & ~inside.all(axis=(0, 1))
    assert distance(read[edge], central_view(clean)[edge]) < 9


def test_less_noise_calls_for_fewer_views():
    count = int(predict(noisy(capture(size=SIZE), 8))[0].views_used.split()[0])
    assert 5 <= count <= 12


def test_views_are_averaged_as_light_and_at_the_centres_gain():
    photons = np.random.default_rng(0).poisson(3, (5, 5, *SIZE, 3))
    gains = np.full((5, 5, 1, 1, 1), 0.7)
    gains[2, 2] = 1
    _, [read] = predict(to_bytes(255 * (gains * photons / 30) ** (1 / 2.2)))
    # The mean of the encoded values is 6 levels lower.
    assert read.mean() == pytest.approx(255 * 0.1 ** (1 / 2.2), abs=1.5)


def test_a_clean_central_view_reaches_the_model_unchanged():
    light_field = capture(size=SIZE, noise=1.5)
    found, [read] = predict(light_field)
    np.testing.assert_array_equal(read, central_view(light_field))
    assert found.views_used == "too little noise to merge; edges follow depth"


@pytest.mark.parametrize("views", [1, 3])
def test_center_only_gives_the_map_of_the_central_view(views):
    light_field, inside = disc_before_wall(noise=10)
    found, read = predict(light_field, central_view(inside), views, center_only=True)
    assert (np.array(read) == central_view(light_field)).all()
    alone, _ = predict(central_view(light_field), central_view(inside))
    np.testing.assert_array_equal(found.probabilities, alone.probabilities)
    assert found.disparity is found.all_views is alone.views_used is None


def test_a_model_of_several_views_reads_them_as_they_are():
    light_field = capture((3, 3), SIZE, noise=10)
    found, read = predict(light_field, views=3)
    np.testing.assert_array_equal(read, light_field.reshape(9, *SIZE, 3))
    assert found.disparity.mean() == pytest.approx(0.5, abs=0.05)


def test_a_thing_of_the_walls_colour_keeps_its_outline():
    light_field, inside = disc_before_wall(noise=1)
    disc = central_view(inside)
    errors = [
        np.sum(predict(light_field, disc, center_only=alone)[0].labels != disc)
        for alone in (False, True)
    ]
    assert errors[0] < 0.5 * errors[1]


@pytest.mark.parametrize(("near", "far"), [(2, -1), (-2, 1)])
@pytest.mark.parametrize("stored", ["as is", "flipped", "swapped", "even and flipped"])
def test_every_view_gets_its_map_in_the_given_order(near, far, stored):
    arrays = disc_before_wall(near=near, far=far, noise=1)
    if stored == "swapped":
        arrays = [array.swapaxes(0, 1) for array in arrays]
    elif stored != "as is":
        arrays = [array[:0:-1] if "even" in stored else array[::-1] for array in arrays]
    light_field, inside = arrays
    found, _ = predict(light_field, central_view(inside))
    assert ("axes corrected" in found.views_used) == (stored != "as is")
    np.testing.assert_array_equal(central_view(found.all_views), found.labels)
    own_error = np.mean(found.labels != central_view(inside))
    assert (found.all_views != inside).mean(axis=(2, 3)).max() < own_error + 0.01


def snaking():
    light_field = capture(size=SIZE, disparity=1, noise=10)
    light_field[1::2] = light_field[1::2, ::-1]
    return light_field


def unrelated():
    return np.array([[photograph(seed=3 * u + v) for v in range(3)] for u in range(3)])


@pytest.mark.parametrize(
    ("make", "reason"),
    [
        (snaking, "snaking order"),
        (unrelated, "cannot be aligned"),
        (lambda: capture((2, 2), SIZE, noise=10), "3x3"),
        (lambda: capture((1, 7), SIZE, noise=10), "3x3"),
    ],
)
def test_views_that_cannot_be_aligned_leave_the_centre_alone(make, reason):
    found, [read] = predict(light_field := make())
    np.testing.assert_array_equal(read, central_view(light_field))
    assert found.views_used.startswith("the centre only")
    assert reason in found.views_used
    assert found.disparity is None


@pytest.mark.slow
@pytest.mark.parametrize("size", [(1, 1), (2, 37), (9, 5)])
def test_tiny_views_have_maps(size):
    light_field = np.random.default_rng(0).integers(0, 256, (3, 3, *size, 3), np.uint8)
    found, _ = predict(light_field)
    assert found.all_views.shape == (3, 3, *size)
    assert np.isfinite(found.disparity).all()


def test_classes_that_win_nowhere_keep_their_probability():
    cells = np.tile(np.float32([0.1, 0.6, 0.05, 0.25]), (6, 8, 1))
    cells[:, 4:] = 0.7, 0.1, 0.15, 0.05
    view = photograph()
    found = Prediction(("a", "b", "c"), view, Cells.over(view, cells))
    np.testing.assert_allclose(found.probabilities[50, [0, -1]], cells[0, [0, -1]], atol=0.02)
    np.testing.assert_allclose(found.probabilities.max(-1), found.confidence_map, atol=1e-3)
    np.testing.assert_array_equal(found.probabilities.argmax(-1), found.labels)


def test_the_command_writes_disparity_and_all_views(toy_run, tmp_path, capsys):
    np.save(tmp_path / "a.npy", capture((3, 3), SIZE, 0.7))
    command = "predict", tmp_path, "--checkpoint", toy_run, "--out", tmp_path
    for _ in range(2):  # the first run's files are no inputs of the second
        assert fcm(*command, "--disparity", "--all-views") == 0
    assert "edges follow depth" in capsys.readouterr().out
    assert "edges follow depth" in read_json(tmp_path / "a.json")["views_used"]
    assert np.median(np.load(tmp_path / "a.disparity.npy")) == pytest.approx(0.7, abs=0.03)
    assert np.load(tmp_path / "a.views.npy").shape == (3, 3, *SIZE)
    with Image.open(tmp_path / "a.disparity.png") as picture:
        assert picture.width == SIZE[1]

    assert fcm(*command, "--center-only", "--disparity") == 1
    assert fcm(*command, "--center-only") == 0
    assert len(list(tmp_path.iterdir())) == 4


@pytest.mark.network
def test_a_photograph_has_a_map_and_no_disparity(tmp_path, capsys):
    photo = save(tmp_path / "photo.png", photograph())
    assert fcm("predict", photo, "--detail", 4, "--out", tmp_path, "--disparity") == 1
    assert "photo.png has a map, but no disparity" in capsys.readouterr().err
    assert (tmp_path / "photo.labels.png").exists()
