import math

import numpy as np
import pytest

from fcm_jax.synthesis.lighting import BALL_SIZE, Lighting, measured_lighting
from fcm_jax.synthesis.shading import VIEW_ANGLE, illuminate, radiance
from fcm_jax.synthesis.surface import Surface

CANVAS = 80
MIDDLE = CANVAS // 2
Y, X = np.indices((CANVAS, CANVAS), np.float32)


def seen(position=(0, 0), *, light=(0, 0, 1), key=1.0, ambient=0.0, backdrop=0 * X, **maps):
    """The red channel of a white surface that is flat and has no gloss unless told otherwise."""
    surface = Surface(**{"colour": 1.0, "height": 0 * X, "gloss": 0.0} | maps).filled()
    ball = np.full((BALL_SIZE, BALL_SIZE, 3), ambient, np.float32)
    lighting = Lighting(np.float32(light / np.linalg.norm(light)), np.full(3, key, "f4"), ball)
    lit = illuminate(surface, lighting, np.dstack([backdrop] * 3))
    return np.asarray(radiance(lit, np.float32(position)))[0]


@pytest.mark.parametrize("rise", [(0, 0), (0.3, 0), (-0.2, 0.25)])
def test_a_matte_plane_follows_lamberts_law_in_every_view(rise):
    normal, light = np.array([-rise[0], -rise[1], 1]), np.array([0.3, -0.2, 1])
    cosine = normal @ light / np.linalg.norm(normal) / np.linalg.norm(light)
    for position in ((0, 0), (3, -3)):
        picture = seen(position, light=light, height=rise[0] * X + rise[1] * Y)
        np.testing.assert_allclose(picture[2:-2, 2:-2], cosine, rtol=1e-4)


@pytest.mark.parametrize("maps", [{}, {"metal": 1.0, "roughness": 0.3}])
def test_white_surfaces_vanish_in_a_uniform_environment(maps):
    np.testing.assert_allclose(seen(key=0, ambient=0.7, **maps), 0.7, rtol=0.01)


def test_a_wall_casts_its_shadow_away_from_the_light():
    picture = seen(light=(1, 0, 1), height=20.0 * (abs(X - MIDDLE) < 3))[MIDDLE]
    assert picture[MIDDLE + 10] == pytest.approx(math.sqrt(0.5), rel=1e-4)
    assert picture[MIDDLE - 10] < 0.2 * picture[MIDDLE + 10]
    assert picture[MIDDLE - 35] == pytest.approx(picture[MIDDLE + 10])


def test_the_highlight_of_a_metal_has_the_height_that_ggx_gives():
    # Head-on, pi * D * G / 4 is 1 / (4 alpha^2); the lamp adds 0.03 to alpha.
    peak = seen(metal=1.0, roughness=0.4)[MIDDLE, MIDDLE]
    assert peak == pytest.approx(0.25 / (0.4**2 + 0.03) ** 2, rel=1e-3)


def test_the_highlight_on_a_convex_mirror_lies_behind_its_surface():
    radius = 60
    bulge = -((X - MIDDLE) ** 2 + (Y - MIDDLE) ** 2) / (2 * radius)
    weights = seen((0, 7), height=bulge, metal=1.0, roughness=0.1) ** 3
    # The normal there halves the angle to the eye, which turns by 0.5 across the canvas.
    expected = -7 * VIEW_ANGLE / (2 / radius + 0.5 / CANVAS)
    assert (weights * X).sum() / weights.sum() - MIDDLE == pytest.approx(expected, rel=0.05)


def test_brushing_stretches_a_highlight_across_the_marks():
    bulge = -((X - MIDDLE) ** 2 + (Y - MIDDLE) ** 2) / 120
    picture = seen(height=bulge, metal=1.0, roughness=0.3, grain=(0.9, 0))
    assert picture[MIDDLE + 8, MIDDLE] > 10 * picture[MIDDLE, MIDDLE + 8]


def test_glass_shows_a_backdrop_that_is_further_away_and_bent_by_its_slope():
    assert seen(clear=1.0, backdrop=X)[MIDDLE, MIDDLE] == pytest.approx(MIDDLE)
    assert seen((0, 5), clear=1.0, backdrop=X)[MIDDLE, MIDDLE] == pytest.approx(MIDDLE + 3)
    # A prism bends rays towards its thick side.
    assert seen(clear=1.0, backdrop=X, height=0.3 * X)[MIDDLE, MIDDLE] > MIDDLE + 3


def test_sheen_shows_at_grazing_angles_only():
    def gain(rise):
        maps = {"height": rise * X, "ambient": 1.0, "key": 0}
        return (seen(sheen=1.0, **maps) / seen(**maps))[MIDDLE, MIDDLE]

    assert gain(0) == pytest.approx(1)
    assert gain(3) > 1.4


def test_a_panoramas_sky_lights_the_scene_from_above():
    panorama = np.full((64, 128, 3), 0.01, np.float32)
    panorama[:12] = 50
    for seed in range(5):
        lighting = measured_lighting(np.random.default_rng(seed), panorama)
        assert lighting.direction[1] < 0 < lighting.direction[2]
        assert np.linalg.norm(lighting.direction) == pytest.approx(1, abs=1e-3)
        assert lighting.ball[: BALL_SIZE // 2].mean() > 10 * lighting.ball[BALL_SIZE // 2 :].mean()
