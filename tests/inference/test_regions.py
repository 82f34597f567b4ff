import numpy as np
import pytest
import scipy.ndimage

from fcm_jax import InputError
from fcm_jax.inference.prediction import Cells, Prediction

CLASSES = ("Glass", "Metal", "Wood")


def prediction_of(labels, confidence=0.7, **fields):
    """A cell for each pixel."""
    sure = np.broadcast_to(confidence, labels.shape)[..., None]
    probabilities = np.where(labels[..., None] == np.arange(4), sure, (1 - sure) / 3)
    view = np.zeros((*labels.shape, 3), np.uint8)
    return Prediction(CLASSES, view, Cells.over(view, np.float32(probabilities)), False, **fields)


def cans_on_a_table():
    labels = np.zeros((40, 60), np.uint8)
    labels[20:], labels[10:30, 5:15], labels[12:18, 40:50] = 3, 2, 2
    return labels


def test_two_things_of_one_material_are_two_regions():
    table, tall, small = prediction_of(cans_on_a_table()).regions
    assert (table.material, table.area, table.box) == ("Wood", 1100, (0, 20, 60, 40))
    assert (tall.material, tall.area, tall.box) == ("Metal", 200, (5, 10, 15, 30))
    assert small == ("Metal", pytest.approx(0.7, abs=1e-3), 60, (40, 12, 50, 18), (44.5, 14.5))


@pytest.mark.parametrize("seed", range(5))
def test_regions_agree_with_scipys(seed):
    rng = np.random.default_rng(seed)
    labels, confidence = rng.integers(0, 4, (13, 17)), rng.uniform(0.4, 1, (13, 17))
    expected = []
    for label, name in enumerate(CLASSES, 1):
        numbers, _ = scipy.ndimage.label(labels == label, np.ones((3, 3)))
        for number, (y, x) in enumerate(scipy.ndimage.find_objects(numbers), 1):
            own = numbers == number
            box, centre = (x.start, y.start, x.stop, y.stop), np.argwhere(own).mean(0)[::-1]
            sure = pytest.approx(confidence[own].mean(), abs=1e-3)
            expected.append((name, sure, own.sum(), box, pytest.approx(tuple(centre), abs=0.06)))
    found = prediction_of(labels, confidence).regions
    assert len(found) == len(expected)
    assert all(region in found for region in expected)


@pytest.mark.parametrize(
    ("box", "material"),
    [
        ((4, 8, 16, 32), "Metal"),
        (np.float32([38.6, 10.2, 51.5, 19.9]), "Metal"),
        ([-20, 30, 500, 500], "Wood"),
        ((20, 0, 30, 10), "other"),
    ],
)
def test_the_material_in_a_detectors_box(box, material):
    assert prediction_of(cans_on_a_table()).material_of(box) == material


@pytest.mark.parametrize("scale", [True, np.uint8(1), np.uint8(255), 0.9])
def test_the_material_in_a_mask_that_a_box_would_not_give(scale):
    labels = cans_on_a_table()
    assert prediction_of(labels).material_of((labels == 2) * scale) == "Metal"


@pytest.mark.parametrize(
    ("wrong", "cause"),
    [
        ((15, 30, 5, 10), "holds no pixel"),
        ((70, 0, 80, 10), "holds no pixel"),
        ((np.nan, 0, 80, 10), "holds no pixel"),
        (np.zeros((40, 60), bool), "holds no pixel"),
        ((0.1, 0.2, 0.3, 0.8), "in pixels"),
        (np.ones((60, 40)), r"mask of shape \[40, 60\]"),
        ("Wood", "give a box"),
    ],
)
def test_a_wrong_box_or_mask_is_refused(wrong, cause):
    with pytest.raises(InputError, match=cause):
        prediction_of(cans_on_a_table()).material_of(wrong)
