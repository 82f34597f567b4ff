import numpy as np
import pytest

from fcm_jax import read_light_field
from fcm_jax.lightfield.geometry import SYMMETRIES, transform_plane, view_positions
from fcm_jax.lightfield.parallax import combine_view_axes, measure_parallax
from tests.lightfield.captures import capture, photograph, to_bytes, vignetted


@pytest.mark.parametrize("disparity", [-0.6, -0.1, 0.25, 2, -9, 30])
def test_the_disparity_of_a_plane(disparity):
    size = (240, 320) if abs(disparity) > 5 else (96, 128)
    parallax = measure_parallax(capture((5, 5), size, disparity, noise=1))
    assert (parallax.low, parallax.high) == pytest.approx((disparity,) * 2, rel=0.05, abs=0.03)
    assert parallax.confirmed
    assert parallax.view_axes is None


def test_the_range_of_two_depths_from_the_slices_alone():
    field = np.concatenate([capture((7, 7), (96, 96), d) for d in (-0.5, 0.8)], axis=3)
    sparse = np.zeros_like(field)
    sparse[*view_positions(7).T] = field[*view_positions(7).T]
    parallax = measure_parallax(sparse)
    assert (parallax.low, parallax.high) == pytest.approx((-0.5, 0.8), abs=0.05)
    assert parallax == measure_parallax(field)


@pytest.mark.parametrize("grid", [(2, 2), (1, 5), (5, 1), (14, 14)])
def test_odd_grids(grid):
    field = capture(grid, (64, 80), 0.4)
    parallax = measure_parallax(vignetted(field) if min(grid) > 2 else field)
    assert (parallax.low, parallax.high) == pytest.approx((0.4, 0.4), abs=0.08)
    assert parallax.view_axes is None


@pytest.mark.parametrize("given", [None, "swap", "flip-columns", "flip-rows,swap"])
@pytest.mark.parametrize("symmetry", range(SYMMETRIES))
def test_the_advice_mends_every_disorder(tmp_path, symmetry, given):
    field = capture((5, 5), (64, 80), 0.4, noise=1)
    np.save(tmp_path / "a.npy", transform_plane(field, symmetry))
    needed = measure_parallax(read_light_field(tmp_path / "a.npy", view_axes=given)).view_axes
    mended = read_light_field(tmp_path / "a.npy", view_axes=combine_view_axes(given, needed))
    # Reversing both axes only exchanges near and far.
    assert np.array_equal(mended, field) or np.array_equal(mended, field[::-1, ::-1])


@pytest.mark.parametrize("seed", range(6))
def test_scenes_that_show_no_direction_get_no_advice(seed):
    rng = np.random.default_rng(seed)
    noise = rng.normal(0, 4, (5, 5, 64, 80, 3))
    rows, columns, y, x, _ = np.indices(noise.shape)
    glossy = capture((5, 5), (64, 80), 0.3, seed)
    glossy[:, :, :, :30] = capture((5, 5), (64, 30), 1, seed)[::-1]  # a mirror curved two ways
    scenes = {
        "noise": to_bytes(128 + 10 * noise),
        "flat": to_bytes(128 + 0 * noise),
        "print": capture((5, 5), (64, 80), 0, seed, noise=4),
        "stripes": to_bytes(128 + 60 * np.sin((x - y - 0.5 * (columns - rows)) / 3) + noise),
        "glossy": glossy,
        "tiny": capture((3, 3), (2, 3)),
    }
    advice = {name: measure_parallax(scene).view_axes for name, scene in scenes.items()}
    assert advice == dict.fromkeys(scenes)


def test_a_photograph_has_none():
    assert measure_parallax(photograph()[None, None]) is None
