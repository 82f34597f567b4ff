import collections
import logging

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis.extra.numpy import arrays
from hypothesis.strategies import sampled_from

from fcm_jax.data.patches import grid_patches, patch_label
from fcm_jax.data.sources import open_scenes
from tests.data.samples import bands, masked_folder, photograph, save


@settings(derandomize=True, deadline=None)
@given(arrays(np.uint8, (6, 6), elements=sampled_from([0, 1, 2, 255])))
def test_a_patch_takes_the_class_of_more_than_half_its_pixels(labels):
    label, count = collections.Counter(labels[1:5, 2:6].flat).most_common(1)[0]
    assert patch_label(labels, 1, 2, 4) == (label if count > 8 and label != 255 else 0)


@pytest.mark.parametrize("rest", [0, 2, 255])
def test_exactly_half_is_not_enough(rest):
    assert patch_label(np.array([[rest, rest], [1, 1]], np.uint8), 0, 0, 2) == 0


def test_a_lytro_scene_has_28_patches_and_a_small_one_none(tmp_path, caplog):
    caplog.set_level(logging.INFO)
    save(tmp_path / "Fur/small.png", photograph(0, (108, 156)))
    save(tmp_path / "Wood/lytro.png", photograph(1, (376, 541)))
    scenes = open_scenes(tmp_path)
    patches = grid_patches(scenes, [0, 1], 128)
    assert patches.dtype == np.int32
    assert patches.tolist() == [[1, 64 * y, 64 * x, 2] for y in range(4) for x in range(7)]
    assert "Fur/small" in caplog.text
    assert grid_patches(scenes, [0], 128).shape == (0, 4)


def test_patches_follow_the_mask_and_not_the_folder(tmp_path):
    scenes = open_scenes(masked_folder(tmp_path, {"Wood/a": bands(12, 9, 0)}))
    assert scenes.classes == ("Sky", "Wood")
    top_row = [(x, label) for _, y, x, label in grid_patches(scenes, [0], 16) if y == 0]
    assert top_row == [(0, 2), (8, 2), (16, 2), (24, 2), (32, 1)]
