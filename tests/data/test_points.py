import numpy as np
import pytest

from fcm_jax.data.sampling.points import draw_points
from fcm_jax.data.sources import open_scenes
from tests.data.samples import SIZE, bands, photograph, save


def dataset(root, masks, table, seed=0):
    for number, mask in enumerate(masks):
        save(root / f"images/{number}.png", photograph(seed + number))
        save(root / f"labels/{number}.png", mask)
    return str(save(root / "classes.csv", table).parent)


def test_points_carry_their_pixels_label_and_rare_classes_are_drawn_more_often(tmp_path):
    mask = np.ones(SIZE, np.uint8)
    mask[:2, :10], mask[20:] = 2, 255
    data = open_scenes(dataset(tmp_path, [mask], "1,Cork\n2,Moss"))
    for training, ratio in ((False, 20 / 1100), (True, (20 / 1100) ** 0.75)):
        _, y, x, label = draw_points(data, [0], training).grid.T
        np.testing.assert_array_equal(label, mask[y, x])
        assert (label == 2).sum() / (label == 1).sum() == pytest.approx(ratio, rel=0.02)


def test_a_large_source_does_not_drown_a_small_one(tmp_path):
    large = dataset(tmp_path / "large", [bands(1, 2)] * 12, "1,Sky\n2,Water")
    small = dataset(tmp_path / "small", [bands(1, 2)], "1,Cork\n2,Moss", seed=50)
    data = open_scenes([large, small])
    labels = draw_points(data, range(13), True).grid[:, 3]
    assert data.classes[:2] == ("Cork", "Moss")
    # Sources and then classes are each weighed by the power 3/4, so 1 scene in 13 gives a fifth.
    assert (labels <= 2).mean() == pytest.approx(1 / (1 + 12 ** (0.75 * 0.75)), abs=0.01)
