import cv2
import numpy as np
import pytest

import fcm_jax
from fcm_jax.lightfield.geometry import central_view
from fcm_jax.lightfield.warping import align_views
from tests.lightfield.captures import capture, disc_before_wall, to_bytes, vignetted

SIZE = (96, 128)  # one size, so that few programs are compiled
INSIDE = np.s_[12:-12, 12:-12]


def errors(light_field, truth):
    return np.abs(fcm_jax.estimate_disparity(light_field).disparity - truth)[INSIDE]


@pytest.mark.parametrize(
    ("grid", "disparity"),
    [((3, 3), 0.3), ((7, 7), -0.15), ((4, 6), 1.3), ((3, 9), -0.6), ((5, 5), 8), ((3, 3), -8)],
)
def test_a_plane_has_its_disparity(grid, disparity):
    assert np.quantile(errors(capture(grid, SIZE, disparity, noise=1), disparity), 0.95) < 0.05


@pytest.mark.parametrize(("near", "far"), [(0.5, -0.4), (3, -2), (-2, 1)])
def test_an_occluding_edge_stays_in_place(near, far):
    light_field, inside = disc_before_wall(near=near, far=far, noise=1)
    disc = central_view(inside).astype(np.uint8)
    far_from_edge = cv2.morphologyEx(disc, cv2.MORPH_GRADIENT, np.ones((5, 5))) == 0
    wrong = errors(light_field, np.where(disc, near, far)) > 0.1
    assert wrong[far_from_edge[INSIDE]].mean() < 0.01


def test_a_smooth_surface_is_filled_in_with_no_confidence():
    light_field = capture(size=SIZE, disparity=1)
    for row, column in np.ndindex(5, 5):
        light_field[row, column, 30 + row : 62 + row, 40 + column : 80 + column] = 128
    noise = np.random.default_rng(0).normal(0, 1, light_field.shape)
    disparity, confidence = fcm_jax.estimate_disparity(to_bytes(light_field + noise))
    assert disparity.dtype == confidence.dtype == np.float32
    assert np.abs(disparity[42:54, 52:72] - 1).max() < 0.15
    assert confidence[42:54, 52:72].mean() < 0.15
    assert confidence[12:24].mean() > 0.6


def test_gains_and_black_views_change_little():
    gains = np.random.default_rng(0).uniform(0.8, 1.1, (7, 7, 1, 1, 1))
    light_field = vignetted(to_bytes(capture((7, 7), SIZE, 0.4, noise=1) * gains))
    assert np.quantile(errors(light_field, 0.4), 0.95) < 0.05


def test_heavy_noise_is_averaged_out():
    assert np.quantile(errors(capture(size=SIZE, disparity=0.7, noise=25), 0.7), 0.9) < 0.15


def test_view_axes_are_corrected():
    light_field = capture(size=SIZE, disparity=0.8)
    for stored in (light_field[::-1], light_field.swapaxes(0, 1)):
        assert np.quantile(errors(stored, 0.8), 0.95) < 0.05


def test_blank_views_have_no_disparity():
    disparity, confidence = fcm_jax.estimate_disparity(np.full((3, 3, *SIZE, 3), 90, np.uint8))
    assert np.abs(disparity).max() < 0.02
    assert confidence.max() < 0.01


@pytest.mark.slow
def test_large_views_keep_their_own_pixels_as_the_unit():
    disparity, confidence = fcm_jax.estimate_disparity(capture((3, 3), (700, 901), 5.5))
    assert disparity.shape == confidence.shape == (700, 901)
    assert np.quantile(np.abs(disparity - 5.5)[INSIDE], 0.95) < 0.1


@pytest.mark.parametrize("shape", [(8, 8, 3), (2, 5, 8, 8, 3), (3, 3, 8, 8)])
def test_too_few_views_and_other_arrays_are_refused(shape):
    with pytest.raises(fcm_jax.InputError):
        fcm_jax.estimate_disparity(np.zeros(shape, np.uint8))


def test_aligned_views_equal_the_centre():
    light_field = capture((4, 5), SIZE, 2)
    aligned = align_views(light_field, np.full(SIZE, 2, np.float32))
    assert (aligned == central_view(light_field))[:, :, *INSIDE].all()
