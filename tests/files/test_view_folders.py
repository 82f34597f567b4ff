import numpy as np
import pytest

from fcm_jax import InputError, read_light_field
from fcm_jax.files.reading import is_view_folder, read, scene_files
from fcm_jax.lightfield.types import ReadOptions
from tests.lightfield.captures import (
    as_lenslet,
    capture,
    photograph,
    save,
    save_deep,
    save_views,
    to_bytes,
    vignetted,
)

FIELD = capture((5, 5), (32, 40))
NAMES = {
    "input_Cam{index:03d}.png": 0,
    "{index}.png": 1,
    "out_{row:02d}_{column:02d}_{x:.6f}_{y:.6f}_.png": 0,
    "view_{row:02d}_{column:02d}.png": 1,
    "{row}_{column}.png": 7,
    "{row}_{column}.bmp": -2,
    "IMG_0412_{index:03d}_{row:02d}_{column:02d}.png": 1,
    "scene-2-{row}-{column}.PNG": 0,
    "scene_v1.2_r{row}c{column}_512.png": 0,
    "{column:03d}_{row:03d}.ppm": 0,
}


@pytest.mark.parametrize(("name", "first"), NAMES.items())
def test_naming_schemes(tmp_path, name, first):
    assert is_view_folder(save_views(tmp_path, FIELD, name, first))
    np.testing.assert_array_equal(read_light_field(tmp_path), FIELD)


def test_other_files_beside_the_views_are_passed_over(tmp_path):
    save_views(tmp_path, FIELD)
    save_views(tmp_path, 255 - FIELD, "depth_{row:02d}_{column:02d}.png")
    save_views(tmp_path, FIELD[:, :, ::4, ::4], "small_{row:02d}_{column:02d}.jpg")
    save(tmp_path / "all_in_focus.png", photograph())
    for name in ("._view_00_00.png", "parameters.cfg", "gt_disp_lowres.pfm", "Thumbs.db"):
        (tmp_path / name).write_text("not an image")
    assert is_view_folder(tmp_path)
    np.testing.assert_array_equal(read_light_field(tmp_path), FIELD)


@pytest.mark.parametrize(
    "field",
    [
        capture((5, 5), (96, 128), disparity=12),
        capture((5, 5), noise=2, contrast=3, finest=6),
        vignetted(capture((9, 9), (32, 40))),
        np.random.default_rng(0).integers(0, 256, (3, 3, 16, 16, 3), np.uint8),
        np.arange(9, dtype=np.uint8).reshape(3, 3, 1, 1, 1) * np.full((8, 8, 3), 20, np.uint8),
    ],
    ids=["camera array", "sky", "dark corners", "noise", "flat"],
)
def test_hard_scenes_are_views(tmp_path, field):
    np.testing.assert_array_equal(read_light_field(save_views(tmp_path, field)), field)


def test_dark_deep_views_are_scaled_like_the_bright_ones(tmp_path):
    field = FIELD.copy()
    field[0, 0] //= 100
    field[2, 2] //= 30
    for row, column in np.ndindex(5, 5):
        save_deep(tmp_path / f"{row}_{column}.png", field[row, column] * np.uint16(257) | 1)
    np.testing.assert_array_equal(read_light_field(tmp_path), field)


@pytest.mark.parametrize(
    ("name", "gone", "named"),
    [
        ("view_{row:02d}_{column:02d}.png", "view_02_03.png", "02_03"),
        ("view_{row:02d}_{column:02d}.png", "view_04_04.png", "04_04"),
        ("input_Cam{index:03d}.png", "input_Cam012.png", "12"),
        ("input_Cam{index:03d}.png", "input_Cam000.png", "00"),
        ("{index}.png", "24.png", "24"),
    ],
)
def test_a_missing_view_is_named(tmp_path, name, gone, named):
    (save_views(tmp_path, FIELD, name) / gone).unlink()
    assert is_view_folder(tmp_path)
    with pytest.raises(InputError, match=f"view .*{named}.* of the 5x5 grid is missing"):
        read_light_field(tmp_path)


@pytest.mark.parametrize("name", ["view_00_00.png", "view_02_02.png"])
def test_a_bad_view_is_named(tmp_path, name):
    path = save(save_views(tmp_path, FIELD) / name, FIELD[0, 0, :-1])
    assert is_view_folder(tmp_path)
    with pytest.raises(InputError, match=f"{name}: its size is 40x31"):
        read_light_field(tmp_path)
    path.write_bytes(save(path, FIELD[0, 0]).read_bytes()[:500])
    assert is_view_folder(tmp_path)
    with pytest.raises(InputError, match=f"{name}: the image is truncated"):
        read_light_field(tmp_path)


@pytest.mark.parametrize(
    "name", ["{scene}_{{row}}_{{column}}.png", "s{number}_{{row}}_{{column}}.png"]
)
def test_two_light_fields_in_one_folder_are_refused(tmp_path, name):
    for number, scene in enumerate(["moss", "bark"]):
        save_views(tmp_path, capture(seed=number), name.format(scene=scene, number=number))
    with pytest.raises(InputError, match="one light field to a folder"):
        read_light_field(tmp_path)


@pytest.mark.parametrize("grid", [(3, 5), (4, 9), (1, 9)])
def test_running_numbers_over_a_grid_that_is_no_square_need_it_given(tmp_path, grid):
    field = capture(grid, disparity=1)
    save_views(tmp_path, field, "cam{index}.png")
    with pytest.raises(InputError, match="--grid"):
        read_light_field(tmp_path)
    np.testing.assert_array_equal(read_light_field(tmp_path, grid=grid), field)


def test_running_numbers_that_snake_are_refused(tmp_path):
    field = capture(disparity=1)
    field[1::2] = field[1::2, ::-1]
    with pytest.raises(InputError, match=r"row by row.*snaking"):
        read_light_field(save_views(tmp_path, field, "cam{index}.png"))


@pytest.mark.parametrize("name", ["input_Cam{index:03d}.png", "view_{row}_{column}.png"])
@pytest.mark.parametrize(("diagonals", "missing"), [(True, 48), (False, 64)])
def test_a_star_of_views_is_a_grid_with_views_missing(tmp_path, name, diagonals, missing):
    save_views(tmp_path, capture((9, 9), (32, 40)), name)
    for index, (row, column) in enumerate(np.ndindex(9, 9)):
        if 4 not in (row, column) and not (diagonals and abs(row - 4) == abs(column - 4)):
            (tmp_path / name.format(index=index, row=row, column=column)).unlink()
    assert is_view_folder(tmp_path)
    with pytest.raises(InputError, match=f"{missing} views of the 9x9 grid are missing"):
        read_light_field(tmp_path)


def test_a_grid_that_is_not_square_comes_with_a_warning(tmp_path):
    reading = read(save_views(tmp_path, FIELD[:4]), ReadOptions())
    np.testing.assert_array_equal(reading.light_field, FIELD[:4])
    assert "4x5 views is not square" in reading.warnings[0]
    assert not read(tmp_path, ReadOptions(grid="4x5")).warnings


def test_a_plenopticam_export_is_one_light_field(tmp_path):
    views = save_views(tmp_path / "viewpoints_5px", FIELD, "{row:02d}_{column:02d}.png")
    save_views(tmp_path / "refo_5px", FIELD[:1, :2], "{index}.png")
    save(tmp_path / "thumbnail.png", FIELD[2, 2])
    assert is_view_folder(tmp_path)
    assert scene_files(tmp_path) == sorted(views.iterdir())
    np.testing.assert_array_equal(read_light_field(tmp_path), FIELD)


def test_the_views_of_a_folder_share_a_white_level_despite_a_hot_pixel(tmp_path):
    stored = np.rint(FIELD / 255 * 4095).astype(np.uint16)
    stored[0, 1, 5, 5] = 65535
    for row, column in np.ndindex(5, 5):
        save_deep(tmp_path / f"{row}_{column}.png", stored[row, column])
    np.testing.assert_array_equal(read_light_field(tmp_path)[1:], FIELD[1:])


def sky(seed):
    return to_bytes(photograph(32, 40, seed, contrast=2, finest=3) + np.arange(32)[:, None, None])


def shot_of_one_thing(seed):
    return capture((2, 2), (32, 40), disparity=np.random.default_rng(seed).uniform(-1, 1))[0, 0]


@pytest.mark.parametrize(
    ("count", "name", "picture"),
    [
        (100, "{index:03d}.jpg", lambda seed: photograph(32, 40, seed)),
        (49, "{index:03d}.png", sky),
        (81, "{index}.png", lambda seed: photograph(32, 40)),
        (25, "{index}.png", shot_of_one_thing),
        (9, "{index}.png", lambda seed: as_lenslet(capture(seed=seed))),
        (9, "view{index}.png", lambda seed: photograph(seed=seed)),
        (9, "IMG_202{row}_0{column}.jpg", lambda seed: photograph(seed=seed)),
        (9, "IMG_202{row}_0{column}.jpg", sky),
        (9, "object{row}_shot{column}.png", lambda seed: photograph(seed=seed // 3)),
        (9, "{row}_{column}.png", lambda seed: photograph(40 + seed, 50)),
    ],
)
def test_a_class_folder_is_no_light_field(tmp_path, count, name, picture):
    for index in range(count):
        save(tmp_path / name.format(index=index, row=index // 3, column=index % 3), picture(index))
    assert not is_view_folder(tmp_path)
    with pytest.raises(InputError, match=r"separate pictures.*--layout views"):
        read_light_field(tmp_path)


@pytest.mark.parametrize("collection", ["central_views/image", "fmd/image", "trashnet"])
def test_real_class_folders_numbered_as_grids_are_no_light_fields(real_data, tmp_path, collection):
    for source in (real_data / collection).iterdir():
        for scheme in ("{index:03d}.jpg", "{row}_{column}.jpg"):
            folder = tmp_path / f"{source.name}{len(scheme)}"
            folder.mkdir()
            for index, path in enumerate(sorted(source.iterdir())[:49]):
                name = scheme.format(index=index, row=index // 7, column=index % 7)
                (folder / name).symlink_to(path)
            assert not is_view_folder(folder), source


@pytest.mark.parametrize("name", ["{:04d}.png", "camera_{:04d}.png"])
@pytest.mark.parametrize("speed", [1, 4])
@pytest.mark.parametrize("count", [9, 24, 25, 36, 60])
def test_the_frames_of_a_pan_are_separate_pictures(tmp_path, count, speed, name):
    scene = photograph(96, 128 + count * speed, finest=2)
    for index in range(count):
        save(tmp_path / name.format(index), scene[:, index * speed :][:, :128])
    assert not is_view_folder(tmp_path)
