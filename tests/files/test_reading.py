import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from fcm_jax import InputError, read_light_field
from fcm_jax.files.reading import is_scene_file, read, scene_files
from fcm_jax.lightfield.parallax import measure_parallax
from fcm_jax.lightfield.types import ReadOptions
from tests.lightfield.captures import as_lenslet, as_mosaic, capture, photograph, save, save_views

WRITERS = {
    "lenslet": lambda folder, field: save(folder / "a.png", as_lenslet(field)),
    "mosaic": lambda folder, field: save(folder / "a.png", as_mosaic(field)),
    "views": lambda folder, field: save_views(folder / "a", field),
    "array": lambda folder, field: np.save(folder / "a.npy", field) or folder / "a.npy",
}


@pytest.mark.parametrize("layout", WRITERS)
@settings(max_examples=15, derandomize=True, deadline=None)
@given(
    grid=st.tuples(st.integers(3, 9), st.integers(3, 9)),
    size=st.tuples(st.integers(48, 70), st.integers(48, 70)),
    disparity=st.sampled_from([-1.5, -0.9, 0.2, 0.4, 1.0]),
    seed=st.integers(0, 99),
)
def test_each_layout_round_trips_with_no_flags(
    tmp_path_factory, layout, grid, size, disparity, seed
):
    field = capture(grid, size, disparity, seed)
    reading = read(WRITERS[layout](tmp_path_factory.mktemp("scene"), field), ReadOptions())
    assert reading.layout == layout
    assert reading.light_field.flags.c_contiguous
    np.testing.assert_array_equal(reading.light_field, field)


@pytest.mark.parametrize("layout", WRITERS)
@settings(max_examples=15, derandomize=True, deadline=None)
@given(shape=st.tuples(st.integers(2, 5), st.integers(2, 5), st.integers(5, 9), st.integers(5, 9)))
def test_flags_round_trip_any_pixels(tmp_path_factory, layout, shape):
    field = np.random.default_rng(shape).integers(0, 256, (*shape, 3), np.uint8)
    path = WRITERS[layout](tmp_path_factory.mktemp("scene"), field)
    np.testing.assert_array_equal(read_light_field(str(path), layout=layout, grid=shape[:2]), field)


@pytest.mark.parametrize("layout", ["lenslet", "mosaic"])
def test_one_flag_is_completed_from_the_pixels(tmp_path, layout):
    field = capture()
    path = WRITERS[layout](tmp_path, field)
    np.testing.assert_array_equal(read_light_field(path, grid=5), field)
    np.testing.assert_array_equal(read_light_field(path, layout=layout), field)
    assert read_light_field(path, layout="photo").shape == (1, 1, 240, 320, 3)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"grid": 4}, "--layout.*--grid"),
        ({"layout": "lenslet"}, "--layout.*--grid"),
        ({"layout": "lenslet", "grid": "7x7"}, "128x96 pixels do not divide into 7x7"),
        ({"layout": "views"}, "does not fit an image"),
        ({"layout": "tiles"}, "not one of"),
    ],
)
def test_flags_that_do_not_fit_a_photograph_are_refused(tmp_path, options, message):
    with pytest.raises(InputError, match=message):
        read_light_field(save(tmp_path / "a.png", photograph()), **options)


def test_a_grid_that_contradicts_the_names_is_refused(tmp_path):
    with pytest.raises(InputError, match="holds 5x5 views"):
        read_light_field(save_views(tmp_path, capture()), grid=3)


@pytest.mark.parametrize("name", ["a.lfr", "a.LFP"])
def test_a_raw_capture_is_refused_with_a_decoder(tmp_path, name):
    (tmp_path / name).write_bytes(b"\x89LFP\r\n\x1a\n")
    with pytest.raises(InputError, match=f"{name}.*Lytro Power Tools"):
        read_light_field(tmp_path / name)


def test_a_missing_path_is_named(tmp_path):
    with pytest.raises(InputError, match=r"gone\.png: there is no such"):
        read_light_field(tmp_path / "gone.png")


def test_scene_files_are_known_by_name(tmp_path):
    names = ["a.PNG", "b.mat", "c.lfr", "d.hdf5", "._a.png", ".b.npy", "Thumbs.db", "e.txt"]
    assert [name for name in names if is_scene_file(tmp_path / name)] == names[:4]
    save_views(tmp_path, capture((2, 2)))
    (tmp_path / "notes.txt").touch()
    assert scene_files(tmp_path) == sorted(tmp_path.glob("view_*"))


@pytest.mark.parametrize(("layout", "copies"), [("views", 1.2), ("array", 1.5), ("lenslet", 2.6)])
def test_reading_holds_few_copies(tmp_path, layout, copies):
    field = capture((9, 9), (256, 256))
    path = WRITERS[layout](tmp_path, field)
    tracemalloc.start()
    read_light_field(path)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < copies * field.nbytes


@pytest.mark.parametrize(
    ("name", "side"), [("flower_5x5", 5), ("flower_10x10", 10), ("hedge_5x5", 5)]
)
def test_real_view_folders_read_exactly(real_data, name, side):
    field = read_light_field(real_data / "layouts" / name)
    assert field.shape[:2] == (side, side)
    for row, column in np.ndindex(side, side):
        (path,) = (real_data / "layouts" / name).glob(f"*_{row + 1:02d}_{column + 1:02d}.png")
        np.testing.assert_array_equal(field[row, column], Image.open(path).convert("RGB"))


def test_the_real_lenslet_image_equals_its_views_and_has_swapped_axes(real_data):
    path = real_data / "layouts" / "flower_5x5_lenslet.png"
    field = read_light_field(path)
    np.testing.assert_array_equal(field, read_light_field(real_data / "layouts" / "flower_5x5"))
    assert measure_parallax(field).view_axes == "swap"
    assert measure_parallax(read_light_field(path, view_axes="swap")).confirmed


@pytest.mark.parametrize("material", ["Leather", "Paper", "Water"])
def test_real_dataset_scenes_read_exactly(real_data, material):
    path = real_data / "lytro_scenes" / "image" / material / "001.jpg"
    field = read_light_field(path)
    assert field.shape == (7, 7, 376, 541, 3)
    np.testing.assert_array_equal(field[2, 5], np.asarray(Image.open(path))[2::7, 5::7])
    parallax = measure_parallax(field)
    assert parallax.confirmed
    assert -0.7 < parallax.low < parallax.high < 0.7


def test_real_photographs_stay_photographs(real_data):
    folders = ("central_views", "fmd/image", "trashnet", "pbr")
    paths = [path for name in folders for path in sorted((real_data / name).rglob("*.jpg"))[::25]]
    assert {read(path, ReadOptions()).layout for path in paths} == {"photo"}


@pytest.mark.parametrize("suffix", ["png", "tif", "npy", "mat"])
def test_a_git_lfs_pointer_is_called_one(tmp_path, suffix):
    path = tmp_path / f"scene.{suffix}"
    path.write_text(f"version https://git-lfs.github.com/spec/v1\noid sha256:{'0' * 64}\nsize 9\n")
    with pytest.raises(InputError, match=r"Git LFS pointer.*git lfs pull"):
        read_light_field(path)
