import numpy as np
import pytest

from fcm_jax import read_light_field
from fcm_jax.lightfield.geometry import SYMMETRIES, central_view, transform_plane, view_positions
from fcm_jax.lightfield.parallax import combine_view_axes, find_disorder, measure_parallax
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
    assert {name: find_disorder(scene) for name, scene in scenes.items()} == advice


def test_a_photograph_has_none():
    assert measure_parallax(photograph()[None, None]) is None


@pytest.mark.parametrize("symmetry", range(SYMMETRIES))
@pytest.mark.parametrize("grid", [(5, 5), (4, 6)])
def test_auto_applies_the_advice_and_no_correction_moves_the_centre(tmp_path, grid, symmetry):
    stored = transform_plane(capture(grid, (64, 80), 0.4, noise=1), symmetry)
    np.save(tmp_path / "a.npy", stored)
    assert measure_parallax(read_light_field(tmp_path / "a.npy", view_axes="auto")).confirmed
    for view_axes in ("auto", "flip-rows", "swap,flip-columns", "flip-rows,flip-columns"):
        field = read_light_field(tmp_path / "a.npy", view_axes=view_axes)
        np.testing.assert_array_equal(central_view(field), central_view(stored))
        assert find_disorder(field) is None


@pytest.mark.parametrize("disparity", [-0.15, 0.5, 4])
@pytest.mark.parametrize("grid", [(3, 3), (4, 4), (5, 5), (4, 7), (14, 14)])
def test_a_snaking_order_is_named(grid, disparity):
    field = capture(grid, (64, 80), disparity, noise=1)
    assert find_disorder(field) is None
    assert find_disorder(vignetted(field)) is None
    field[1::2] = field[1::2, ::-1]
    assert "snaking order, with every second row" in find_disorder(field)
    assert "snaking order, with every second column" in find_disorder(field.swapaxes(0, 1))


@pytest.mark.parametrize("places", [(0, 1), (1, 5), (0, 24), (18, 19), (3, 8), (12, 13)])
def test_two_views_that_changed_places_are_found(places):
    views = capture((5, 5), (64, 80), noise=1).reshape(25, 64, 80, 3)
    views[[*places]] = views[[*places[::-1]]]
    assert find_disorder(views.reshape(5, 5, 64, 80, 3))


def test_views_that_were_sorted_as_text_or_shuffled_are_found():
    views = capture((7, 7), (64, 80), noise=1).reshape(49, 64, 80, 3)
    for order in (sorted(range(49), key=str), np.random.default_rng(0).permutation(49)):
        assert find_disorder(views[order].reshape(7, 7, 64, 80, 3))


@pytest.mark.parametrize(
    "name", ["layouts/flower_10x10", "layouts/hedge_5x5", "lytro_scenes/image/Paper/001.jpg"]
)
def test_real_captures_are_in_order_until_they_snake(real_data, name):
    field = read_light_field(real_data / name)
    assert find_disorder(field) is None
    field[1::2] = field[1::2, ::-1]
    assert "snaking" in find_disorder(field)
