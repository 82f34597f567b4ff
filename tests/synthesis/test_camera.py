import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fcm_jax.synthesis.camera import MARGIN, PICTURE, Sensor, _project, photograph

SIZE = 64
CANVAS = SIZE + 2 * MARGIN
Y, X = np.indices((CANVAS, CANVAS), np.float32)
offsets = st.integers(-7, 7)


def sources(disparity, row, column):
    """Which (y, x) of the canvas each pixel of a view shows: a spline keeps ramps exact."""
    ramps = np.stack([Y, X, X])
    return np.asarray(_project(ramps, np.float32(disparity), np.float32([row, column])))[:2]


def grey_view(row, column, seed=1, noise=2.0):
    sensor = Sensor(np.ones(3, np.float32), np.float32(noise), np.uint32(seed))
    grey = np.full((3, CANVAS, CANVAS), 0.22, np.float32)
    return np.asarray(photograph(grey, 0 * X, np.float32([row, column]), sensor)).astype(float)


@settings(derandomize=True, deadline=None, max_examples=25)
@given(st.floats(-0.72, 0.72), offsets, offsets)
def test_a_point_moves_by_its_disparity_times_the_view_offset(disparity, row, column):
    y, x = sources(np.full_like(X, disparity), row, column)
    np.testing.assert_allclose(y + disparity * row, Y[PICTURE], atol=1e-3)
    np.testing.assert_allclose(x + disparity * column, X[PICTURE], atol=1e-3)


def test_a_slanted_plane_is_foreshortened_as_the_closed_form_says():
    # Solving x = s + (a + b s) c for the source s.
    a, b, column = -0.6, 0.015, 5
    _, x = sources(a + b * X, 0, column)
    np.testing.assert_allclose(x, (X[PICTURE] - a * column) / (1 + b * column), atol=1e-3)


@pytest.mark.parametrize("column", [-6, 6])
def test_a_near_bar_hides_what_is_behind_it(column):
    near, far = 0.5, -0.5
    _, x = sources(np.where((X >= 30) & (X <= 45), near, far), 0, column)
    shown = dict(zip(X[PICTURE][0].astype(int), x[0], strict=True))
    for source in range(31, 45):  # A ray that only grazes the outermost pixel may miss it.
        assert shown[source + column // 2] == pytest.approx(source, abs=0.01)
    hidden = (46.1, 51) if column > 0 else (24, 28.9)
    assert not ((x > hidden[0]) & (x < hidden[1])).any()
    assert shown[15] == pytest.approx(15 - far * column, abs=1e-3)


@pytest.mark.parametrize("disparity", [0, 0.1, 0.25, 0.5])
def test_blur_does_not_depend_on_the_fraction_of_the_shift(disparity):
    line = np.broadcast_to(X == 40, (3, CANVAS, CANVAS)).astype(np.float32)
    spread = np.asarray(_project(line, np.full_like(X, disparity), np.float32([0, 1])))[0, 0]
    distance = X[PICTURE][0] - 40 - disparity
    assert spread.sum() == pytest.approx(1, abs=1e-5)
    assert spread @ distance**2 == pytest.approx(0.25, abs=1e-4)


def test_noise_has_its_level_and_is_independent_between_views_pixels_and_scenes():
    clean = grey_view(0, 1, noise=0)
    noise = grey_view(0, 1) - clean
    assert noise.std() == pytest.approx(2, rel=0.08)
    neighbours = [np.roll(noise, 1, axis) for axis in range(3)]
    for other in (grey_view(1, 0), grey_view(0, -1), grey_view(0, 1, seed=2), *neighbours):
        assert abs(np.corrcoef(noise.ravel(), other.ravel())[0, 1]) < 0.04


def test_outer_views_are_slightly_darker():
    assert 0.85 < grey_view(3, -3).mean() / grey_view(0, 0).mean() < 0.98
