import cv2
import numpy as np
import pytest

from fcm_jax import InputError, read_light_field
from fcm_jax.files.reading import read
from fcm_jax.lightfield.types import ReadOptions
from tests.lightfield.captures import as_mosaic, capture, photograph, save, to_bytes, vignetted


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


@pytest.mark.parametrize("background", [0, 255])
@pytest.mark.parametrize("radius", [20, 31])
@pytest.mark.parametrize("grid", [(3, 3), (5, 5), (6, 9)])
def test_a_mosaic_on_a_plain_background(tmp_path, grid, radius, background):
    inside = np.hypot(*(np.indices((64, 64)) - 31.5))[..., None] < radius
    field = np.where(inside, capture(grid, (64, 64)), np.uint8(background))
    path = save(tmp_path / "a.png", as_mosaic(field))
    np.testing.assert_array_equal(read_light_field(path), field)


def test_a_resized_mosaic_is_named_and_read_with_flags(tmp_path):
    field = capture((9, 9), (64, 64))
    path = save(tmp_path / "a.jpg", cv2.resize(as_mosaic(field), (572, 572)), quality=90)
    with pytest.raises(InputError, match=r"9x9 repeated tiles.*--layout mosaic --grid 9x9"):
        read_light_field(path)
    assert np.abs(np.int16(read_light_field(path, layout="mosaic", grid=9)) - field).mean() < 8
    with pytest.raises(InputError, match="do not divide into 7x7"):
        read_light_field(path, layout="mosaic", grid=7)


def test_a_quilt_is_named(tmp_path):
    quilt = capture((1, 32), disparity=0.4).reshape(8, 4, 48, 64, 3)[::-1]
    with pytest.raises(InputError, match=r"8x4 repeated tiles.*quilt.*--layout mosaic --grid 8x4"):
        read_light_field(save(tmp_path / "a.png", as_mosaic(quilt)))


@pytest.mark.parametrize("period", [40, 50.3, 64.6])
def test_polka_dots_are_a_photograph(tmp_path, period):
    distance = np.hypot(*(np.indices((400, 400)) % period - period / 2))
    dots = to_bytes(40 + 180 * np.clip(period / 4 - distance, 0, 1))
    assert read_light_field(save(tmp_path / "a.png", dots)).shape[:2] == (1, 1)


@pytest.mark.parametrize("suffix", ["png", "jpg"])
@pytest.mark.parametrize("size", [(70, 90), (88, 128)])
@pytest.mark.parametrize("look", [{}, {"contrast": 8, "finest": 4}])
@pytest.mark.parametrize("cropped", [0, 23])
def test_a_repeated_texture_is_a_photograph(tmp_path, suffix, size, look, cropped):
    wall = np.tile(photograph(*size, **look), (4, 4, 1))[cropped:, cropped:]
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


def test_a_model_of_one_view_gets_tiles_with_no_parallax_whole(tmp_path):
    path = save(tmp_path / "wall.png", as_mosaic(capture(disparity=0, noise=2)))
    with pytest.raises(InputError, match="no clear parallax"):
        read_light_field(path)
    assert read(path, ReadOptions(), one_view=True).light_field.shape == (1, 1, 240, 320, 3)
