import cv2
import numpy as np
import pytest

from fcm_jax import InputError, read_light_field
from fcm_jax.files.reading import read
from fcm_jax.lightfield.types import ReadOptions
from tests.lightfield.captures import (
    as_lenslet,
    capture,
    photograph,
    save,
    save_deep,
    texture,
    to_bytes,
    vignetted,
)


def grid_of(path):
    return read_light_field(path).shape[:2]


def test_an_eslf_with_dark_corners_and_weights(tmp_path):
    field = vignetted(capture((14, 14), disparity=0.2, noise=1))
    colour = as_lenslet(field).astype(np.uint16) * 257
    weight = np.where(colour.any(axis=-1, keepdims=True), 30000, 0).astype(np.uint16)
    path = save_deep(tmp_path / "a_eslf.png", np.dstack([colour, weight]))
    np.testing.assert_array_equal(read_light_field(path), field)


@pytest.mark.parametrize("quality", [75, 95])
@pytest.mark.parametrize("pitch", [5, 7, 8, 14, 16])
def test_a_smooth_compressed_lenslet_image(tmp_path, pitch, quality):
    field = capture((pitch, pitch), (64, 80), 0.3, noise=1, contrast=15, finest=2.5)
    assert grid_of(save(tmp_path / "a.jpg", as_lenslet(field), quality=quality)) == (pitch, pitch)


@pytest.mark.parametrize("disparity", [-3, -1, -0.5, -0.3, -0.2, -0.1, 0, 0.05, 0.3, 1, 3])
def test_every_disparity_including_those_that_leave_no_jump(tmp_path, disparity):
    field = capture((7, 7), disparity=disparity, noise=1)
    assert grid_of(save(tmp_path / "a.png", as_lenslet(field))) == (7, 7)


@pytest.mark.parametrize("grid", [(2, 2), (4, 8), (7, 14), (9, 3), (15, 15), (17, 17)])
def test_a_pitch_is_not_taken_for_its_half_or_double(tmp_path, grid):
    assert grid_of(save(tmp_path / "a.png", as_lenslet(capture(grid)))) == grid


def test_a_lenslet_image_that_lost_a_column_is_refused(tmp_path):
    with pytest.raises(InputError, match="do not divide into 7x7 views"):
        grid_of(save(tmp_path / "a.png", as_lenslet(capture((7, 7)))[:, :-2]))


@pytest.mark.parametrize("quality", [10, 50, 90])
@pytest.mark.parametrize("look", [{}, {"contrast": 6, "finest": 8}])
def test_jpeg_blocks_are_no_lenslets(tmp_path, look, quality):
    path = save(tmp_path / "a.jpg", photograph(256, 384, **look), quality=quality)
    assert grid_of(path) == (1, 1)
    assert grid_of(save(tmp_path / "a.png", read_light_field(path)[0, 0])) == (1, 1)


@pytest.mark.parametrize("suffix", ["png", "jpg"])
@pytest.mark.parametrize("factor", [2, 3, 4, 7, 8])
@pytest.mark.parametrize("method", [cv2.INTER_NEAREST, cv2.INTER_LINEAR, cv2.INTER_CUBIC])
def test_an_enlarged_photograph_is_a_photograph(tmp_path, method, factor, suffix):
    large = cv2.resize(photograph(64, 80), None, fx=factor, fy=factor, interpolation=method)
    assert grid_of(save(tmp_path / f"a.{suffix}", large, quality=85)) == (1, 1)


PATTERNS = {
    "chequer": lambda y, x, period: (y // period + x // period) % 2,
    "grout": lambda y, x, period: (y % period > 0) & (x % period > 0),
    "weave": lambda y, x, period: np.sin(2 * np.pi * x / period) * np.sin(2 * np.pi * y / period),
    "stripes": lambda y, x, period: x % period < period / 2,
    "bricks": lambda y, x, period: (
        (y % period > 1) & ((x + y // period * period) % (2 * period) > 1)
    ),
}


@pytest.mark.parametrize("period", [7, 8, 14, 56])
@pytest.mark.parametrize("pattern", PATTERNS)
@pytest.mark.parametrize("contrast", [0, 20])
def test_a_periodic_material_is_a_photograph(tmp_path, pattern, period, contrast):
    shading = 0.8 + 0.4 * PATTERNS[pattern](*np.indices((336, 448)), period)[..., None]
    noise = np.random.default_rng(0).normal(0, 3, (336, 448, 3))
    picture = to_bytes(texture(336, 448, contrast=contrast) * shading + noise)
    assert grid_of(save(tmp_path / "a.png", picture)) == (1, 1)


@pytest.mark.parametrize("size", [(1, 1), (3, 500), (24, 24), (64, 64), (224, 224)])
def test_flat_and_noisy_pictures_of_any_size_are_photographs(tmp_path, size):
    noise = np.random.default_rng(0).integers(0, 256, (*size, 3), np.uint8)
    for picture in (noise, noise * 0, noise * 0 + 255):
        assert grid_of(save(tmp_path / "a.png", picture)) == (1, 1)


@pytest.mark.parametrize("suffix", ["png", "jpg"])
def test_a_real_capture_with_little_parallax(real_data, tmp_path, suffix):
    field = read_light_field(real_data / "layouts" / "hedge_5x5")
    assert grid_of(save(tmp_path / f"a.{suffix}", as_lenslet(field))) == (5, 5)


@pytest.mark.parametrize("material", ["Leather", "Paper", "Water"])
def test_real_scenes_survive_heavier_compression(real_data, tmp_path, material):
    field = read_light_field(real_data / "lytro_scenes" / "image" / material / "001.jpg")
    assert grid_of(save(tmp_path / "a.jpg", as_lenslet(field), quality=75)) == (7, 7)


@pytest.mark.parametrize("square", [4, 10, 12, 20, 32])
@pytest.mark.parametrize("size", [(360, 480), (400, 400)])
def test_a_drawn_chequer_is_a_photograph(tmp_path, size, square):
    picture = np.uint8(204 + 51 * PATTERNS["chequer"](*np.indices(size), square))
    assert grid_of(save(tmp_path / "a.png", picture)) == (1, 1)


@pytest.mark.parametrize("seed", range(3))
def test_small_faint_views_that_move_as_a_photograph_would(tmp_path, seed):
    field = capture((7, 7), (64, 64), -1 / 7, seed, contrast=4)
    # Each lenslet has an error of its own, which is all that marks its edges.
    errors = np.random.default_rng(seed).normal(0, 1, (64, 64, 1))
    grain = np.random.default_rng(seed + 9).normal(0, 2, (7, 7, 64, 64, 1))
    assert grid_of(save(tmp_path / "a.png", as_lenslet(to_bytes(field + errors + grain)))) == (7, 7)


def honeycomb(pitch):
    """From 0 between the cells to 1 in their middles."""
    y, x = np.indices((400, 400))
    angles = np.pi / 2 + 0.002 + 2 * np.pi / 3 * np.arange(3)
    waves = [np.cos(4 * np.pi / 3**0.5 / pitch * (x * np.cos(a) + y * np.sin(a))) for a in angles]
    return (sum(waves)[..., None] + 1.5) / 4.5


@pytest.mark.parametrize(
    ("pitch", "kind"), [(10, "grey"), (14.3, "colour"), (14.3, "Bayer"), (23.2, "grey")]
)
def test_a_raw_sensor_image_is_refused(tmp_path, pitch, kind):
    sensor = texture(400, 400, finest=6) * honeycomb(pitch)
    sensor[:, 185:215] *= 6  # a highlight that saturates the lenses
    if kind == "Bayer":
        sensor *= np.tile([[0.6, 1], [1, 0.5]], (200, 200))[..., None]
    path = save(tmp_path / "a.png", to_bytes(sensor if kind == "colour" else sensor[..., 1]))
    with pytest.raises(InputError, match=r"raw sensor image.*Decode it first.*--layout photo"):
        read_light_field(path)
    assert read_light_field(path, layout="photo").shape[:2] == (1, 1)


def test_perforated_metal_and_a_honeycomb_are_photographs(tmp_path):
    holes, cells = texture(400, 400) * (1 - honeycomb(10)), texture(400, 400) * honeycomb(18.5)
    for picture in (holes[..., 1], cells):
        assert grid_of(save(tmp_path / "a.png", to_bytes(picture))) == (1, 1)


def grid_for_one_view(path):
    return read(path, ReadOptions(), one_view=True).light_field.shape[:2]


def test_a_small_mask_is_no_sensor_image(tmp_path):
    for seed in range(40):
        mask = np.digitize(texture(128, 256, seed, finest=12)[..., 0], [100, 150]).astype(np.uint8)
        mask[np.random.default_rng(seed).random(mask.shape) < 0.001] = 255
        assert grid_of(save(tmp_path / "a.png", mask)) == (1, 1)


def test_catalogue_pictures_of_thin_legs_are_photographs(tmp_path):
    for seed in range(12):
        picture = np.full((500, 500, 3), 255, np.uint8)
        paint = photograph(500, 500, seed, contrast=15, finest=8)
        top = cv2.fillPoly(
            0 * picture, [np.int32([(30, 110), (130, 75), (470, 100), (410, 145)])], 1
        )
        for left in 5 * np.random.default_rng(seed).integers(8, 88, 4):
            top[110:400, left : left + 7 + seed % 4] = 1
        assert grid_of(save(tmp_path / "a.png", np.where(top[..., :1], paint, picture))) == (1, 1)


@pytest.mark.parametrize("suffix", ["png", "jpg", "webp"])
@pytest.mark.parametrize("factor", [0.875, 1.25, 1.5, 5, 7])
def test_a_model_of_one_view_gets_a_rescaled_photograph_whole(tmp_path, factor, suffix):
    size = np.int32(np.array([336, 448]) if factor < 2 else [100, 120])
    small = photograph(*size, contrast=3 if factor > 2 else 20, finest=4)
    small = read_light_field(save(tmp_path / "small.jpg", small), layout="photo")[0, 0]
    large = cv2.resize(small, None, fx=factor, fy=factor, interpolation=cv2.INTER_NEAREST)
    assert grid_for_one_view(save(tmp_path / f"a.{suffix}", large)) == (1, 1)


def test_weak_evidence_serves_only_those_who_need_views(tmp_path):
    field = capture((7, 7), (64, 64), -1 / 7, contrast=4)
    errors = np.random.default_rng(0).normal(0, 1, (64, 64, 1))
    grain = np.random.default_rng(9).normal(0, 2, (7, 7, 64, 64, 1))
    path = save(tmp_path / "a.png", as_lenslet(to_bytes(field + errors + grain)))
    assert (grid_of(path), grid_for_one_view(path)) == ((7, 7), (1, 1))
    told = read(path, ReadOptions(layout="lenslet"), one_view=True)
    assert told.how_read == ("Read as 7x7 views of 64x64 pixels (--layout lenslet).",)
    assert grid_for_one_view(save(path, as_lenslet(capture((7, 7))))) == (7, 7)


@pytest.mark.slow
def test_every_real_capture_is_clear_as_a_lenslet_image(real_data, tmp_path):
    for folder in [*real_data.glob("captures/*/"), *real_data.glob("layouts/*[0-9]")]:
        field = read_light_field(folder)
        assert grid_for_one_view(save(tmp_path / "a.bmp", as_lenslet(field))) == field.shape[:2]
