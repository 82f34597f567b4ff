import numpy as np
import pytest

from fcm_jax import InputError, read_light_field
from tests.lightfield.captures import as_mosaic, capture, photograph, save, vignetted


@pytest.mark.parametrize(
    ("grid", "disparity"), [((2, 2), 1), ((4, 6), -0.2), ((8, 8), 0.1), ((9, 9), 0.5), ((5, 5), 6)]
)
def test_a_compressed_mosaic(tmp_path, grid, disparity):
    mosaic = as_mosaic(capture(grid, (64, 96), disparity, noise=1))
    assert read_light_field(save(tmp_path / "a.jpg", mosaic)).shape == (*grid, 64, 96, 3)


def test_a_mosaic_with_black_corner_views(tmp_path):
    field = vignetted(capture((15, 15), disparity=0.1))
    np.testing.assert_array_equal(
        read_light_field(save(tmp_path / "a.png", as_mosaic(field))), field
    )


@pytest.mark.parametrize("suffix", ["png", "jpg"])
def test_a_repeated_texture_is_a_photograph(tmp_path, suffix):
    wall = np.tile(photograph(70, 90), (4, 4, 1))
    assert read_light_field(save(tmp_path / f"a.{suffix}", wall)).shape[:2] == (1, 1)


def test_a_contact_sheet_is_a_photograph(tmp_path):
    sheet = np.array([photograph(seed=seed) for seed in range(9)]).reshape(3, 3, 96, 128, 3)
    assert read_light_field(save(tmp_path / "a.png", as_mosaic(sheet))).shape[:2] == (1, 1)


def test_tiles_that_differ_by_noise_alone_need_the_users_word(tmp_path):
    field = capture((3, 3), disparity=0, noise=2)
    path = save(tmp_path / "a.png", as_mosaic(field))
    with pytest.raises(InputError, match="--layout mosaic --grid 3x3"):
        read_light_field(path)
    np.testing.assert_array_equal(read_light_field(path, layout="mosaic"), field)


@pytest.mark.parametrize("name", ["layouts/hedge_5x5", "lytro_scenes/image/Paper/001.jpg"])
def test_real_views_tiled(real_data, tmp_path, name):
    field = read_light_field(real_data / name)
    assert read_light_field(save(tmp_path / "a.jpg", as_mosaic(field))).shape == field.shape
