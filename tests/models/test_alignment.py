"""The light fields here are sums of waves, so every view is exact at any shift."""

import jax
import numpy as np
import pytest

from fcm_jax.lightfield.geometry import view_positions
from fcm_jax.models.alignment import aligned_changes

SIZE = 48
ORANGE = np.array([1, 0.8, 0.5])
Y, X = np.indices((SIZE, SIZE))


def texture(y, x):
    rng = np.random.default_rng(0)
    down, across, phases = rng.normal(0, [[0.4], [0.4], [9]], (3, 60))
    return 120 + 4 * np.cos(y[..., None] * down + x[..., None] * across + phases).sum(-1)


def ridges(x):
    """In pixels per view."""
    return 0.1 * np.sin(x * np.pi / 8)


def changes(focus, n=3, relief=0, light=lambda pixels, row, column: pixels):
    """In grey levels from "no change", for an orange surface under each view's light."""
    views = []
    for row, column in view_positions(n) - n // 2:
        disparity = focus + relief * ridges(X - focus * column)
        pixels = texture(Y - disparity * row, X - disparity * column)[..., None] * ORANGE
        views.append(light(pixels, row, column))
    pixels = np.round(views).astype(np.uint8)[None]
    return np.asarray(jax.jit(aligned_changes)(pixels)[0]).astype(float) - 128


@pytest.mark.parametrize(("n", "focus"), [(3, 0), (3, -0.8), (3, 1.25), (3, 3.6), (7, -1.4)])
def test_a_plane_shows_next_to_nothing_and_relief_shows_alike_at_any_focus(n, focus):
    plane, ridged = changes(focus, n), changes(focus, n, relief=1)
    assert (plane.std((0, 1, 2)) < ridged.std((0, 1, 2)) / 2).all()
    found, truth = ridged[0, 4:-4, 4:-4, 2], ridges(X + 0.5)[8:-8:2, 8:-8:2]
    assert np.corrcoef(found.ravel(), truth.ravel())[0, 1] > 0.8


def test_a_views_gain_is_removed():
    vignetted = changes(0.6, light=lambda x, row, column: x * (1 + 0.1 * row - 0.05 * column**2))
    assert np.abs(vignetted[:, 8:16, 8:16]).max() < 20


def test_a_white_glint_changes_brightness_and_a_tinted_one_chroma_too():
    spot = 12 * np.exp(-((Y - 25) ** 2 + (X - 25) ** 2) / 8)[..., None]
    white = changes(0, light=lambda x, row, column: x + column * spot)[5, 12, 12]
    tinted = changes(0, light=lambda x, row, column: x + column * spot * ORANGE)[5, 12, 12]
    assert min(white[0], tinted[0], tinted[1]) > 25 and abs(white[1]) < 8
