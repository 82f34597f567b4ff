"""Windows on the host and on the device, against whole light fields turned by NumPy."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fcm_jax.data.sampling.resident import ResidentScenes
from fcm_jax.data.sampling.windows import CROP_CELLS, make_sampler
from fcm_jax.data.sources import open_scenes
from fcm_jax.inference.inputs import Inputs
from fcm_jax.lightfield.geometry import select_views
from fcm_jax.lightfield.windows import cut_window
from fcm_jax.models.config import ModelConfig
from fcm_jax.training.steps import local_sharding
from tests import toys


def cut_on_host(scenes, places, size):
    kind = {"name": "angular-filter", "backbone": "vgg-16"} if scenes.whole_grid else {}
    model = ModelConfig(**kind, views=scenes.views_per_side)
    return Inputs(model, None, scenes.views, places, size).at(places)["views"]


def turned(light_field, symmetry):
    if symmetry & 1:
        light_field = light_field[:, ::-1, :, ::-1]
    if symmetry & 2:
        light_field = light_field[::-1, :, ::-1]
    return light_field.transpose(1, 0, 3, 2, 4) if symmetry & 4 else light_field


def mirrored_all_round(light_field, copies):
    span = range(-copies, copies + 1)
    row = np.concatenate([turned(light_field, k % 2) for k in span], axis=3)
    return np.concatenate([turned(row, 2 * (k % 2)) for k in span], axis=2)


@settings(derandomize=True, deadline=None, max_examples=80)
@given(
    n=st.sampled_from([1, 3, 5]),
    whole_grid=st.booleans(),
    top=st.integers(-10, 5),
    left=st.integers(-14, 9),
    size=st.integers(1, 10),
    symmetry=st.integers(0, 7),
)
def test_a_window_is_a_piece_of_the_mirrored_light_field(n, whole_grid, top, left, size, symmetry):
    light_field = np.random.default_rng(n).integers(0, 256, (n, n, 5, 7, 3), np.uint8)
    piece = mirrored_all_round(light_field, 2)[:, :, 10 + top :, 14 + left :][:, :, :size, :size]
    expected = select_views(turned(piece, symmetry), n, whole_grid)
    views = select_views(light_field, n, whole_grid)
    found = cut_window(views, top, left, np.zeros(expected.shape, "u1"), n=n, symmetry=symmetry)
    np.testing.assert_array_equal(found, expected)


@pytest.mark.parametrize("whole_grid", [False, True])
def test_resident_scenes_give_the_hosts_windows(tmp_path, whole_grid):
    toys.write_scenes(tmp_path, 1, views=5, names=["Metal"], size=(300, 250))  # several chunks
    toys.write_scenes(tmp_path, 2, views=5, names=["Stone"], size=(20, 33))
    scenes, sharding = open_scenes(tmp_path, whole_grid=whole_grid), local_sharding()
    rng = np.random.default_rng(0)
    places = rng.integers([0, -30, -30, 0], [3, 290, 240, 8], (sharding.num_devices, 64, 4), "i4")
    found = ResidentScenes(scenes, [0, 1, 2], sharding).cut(places, 24)
    np.testing.assert_array_equal(found, cut_on_host(scenes, places, 24))


def test_targets_follow_their_pixels_through_every_move_and_turn(toy_data):
    """The toy materials differ in colour, so the pixels say what the targets must be."""
    scenes, rng = open_scenes(toy_data), np.random.default_rng(0)
    for task in ("patch", "segment"):
        model = ModelConfig(task=task, views=3, patch_size=16)
        sampler = make_sampler(scenes, range(len(scenes.scenes)), model)
        places, targets = sampler.draw(
            rng.integers(0, len(sampler.grid), 200), rng.random((200, 3))
        )
        assert set(places[:, 3]) == set(range(8))
        centre = cut_on_host(scenes, places, sampler.size)[:, 4].astype(int)
        ids = np.where(np.ptp(centre, axis=-1) > 40, centre.argmax(-1) + 1, 0)
        if task == "patch":
            shares = (ids == targets.argmax(-1)[:, None, None] + 1).mean((1, 2))
            assert shares.min() > 0.5
            continue
        inner = ids[:, model.margin : -model.margin, model.margin : -model.margin]
        shares = np.eye(4)[inner].reshape(-1, CROP_CELLS, 16, CROP_CELLS, 16, 4).mean((2, 4))
        inside = targets.sum(-1) == 1
        assert 0.1 < inside.mean() < 0.9  # cells past the border count for less, or nothing
        np.testing.assert_allclose(targets[inside], shares[inside])
