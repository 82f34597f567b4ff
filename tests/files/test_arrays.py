import zipfile

import h5py
import numpy as np
import pytest
import scipy.io
from einops import rearrange
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from fcm_jax import InputError, read_light_field
from fcm_jax.files import arrays
from tests.lightfield.captures import as_lenslet, as_mosaic, capture, photograph, vignetted

FIELD = capture((5, 7), (20, 24))


def save_npy(folder, array):
    np.save(folder / "a.npy", array)
    return folder / "a.npy"


def save_npz(folder, array):
    np.savez_compressed(folder / "a.npz", LF=array, depth=np.zeros((4, 4)), name="moss")
    return folder / "a.npz"


def save_matlab5(folder, array):
    scipy.io.savemat(folder / "a.mat", {"LF": array, "version": "0.5", "gamma": 2.2})
    return folder / "a.mat"


def save_matlab73(folder, array):
    with h5py.File(folder / "a.mat", "w", userblock_size=512) as file:
        file.create_dataset("LF", data=array.T, compression=1).attrs["MATLAB_class"] = b"double"
    with (folder / "a.mat").open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\0\2IM")
    return folder / "a.mat"


def save_hdf5(folder, array):
    with h5py.File(folder / "a.h5", "w") as file:
        file["scene/views"], file["scene/depth"] = array, np.zeros((4, 4))
    return folder / "a.h5"


CONTAINERS = [save_npy, save_npz, save_matlab5, save_matlab73, save_hdf5]
RANGES = [(255, "u1"), (1023, "u2"), (65535, ">u2"), (255, "i8"), (1, "f4"), (1, "f8"), (255, "f4")]


@pytest.mark.parametrize("save", CONTAINERS)
@settings(max_examples=25, derandomize=True, deadline=None)
@given(
    shape=st.tuples(st.integers(1, 6), st.integers(2, 6), st.integers(7, 12), st.integers(7, 12)),
    samples=st.sampled_from(RANGES),
    channels=st.integers(1, 4),
)
def test_arrays_round_trip(tmp_path_factory, save, shape, samples, channels):
    field = np.random.default_rng(shape).integers(0, 256, (*shape, channels), np.uint8)
    white, dtype = samples
    stored = (field / 255 * white + 0.5 * ("f" not in dtype)).astype(dtype)
    expected = field[..., :3] if channels >= 3 else field[..., :1].repeat(3, axis=-1)
    result = read_light_field(save(tmp_path_factory.mktemp("scene"), stored))
    np.testing.assert_array_equal(result, expected)


@pytest.mark.parametrize("save", CONTAINERS)
def test_blocks_share_one_scale_though_some_are_dark(tmp_path, monkeypatch, save):
    monkeypatch.setattr(arrays, "_BLOCK_BYTES", 1)
    field = vignetted(FIELD)
    field[0] //= 100
    stored = (field * np.uint16(257)) | (field > 0)
    np.testing.assert_array_equal(read_light_field(save(tmp_path, stored)), field)


@pytest.mark.parametrize(
    "order", ["y x u v c", "u v c y x", "c u v y x", "y x c u v", "(u v) y x c", "(u v) c y x"]
)
@pytest.mark.parametrize("side", [3, 5])
def test_other_axis_orders(tmp_path, order, side):
    field = FIELD[:side, :side]
    path = save_npy(tmp_path, rearrange(field, f"u v y x c -> {order}"))
    if side == 3 and order in ("c u v y x", "y x c u v"):
        assert read_light_field(path).shape == field.shape
    else:
        np.testing.assert_array_equal(read_light_field(path), field)


@pytest.mark.parametrize("save", CONTAINERS)
def test_the_weights_show_white_in_a_dark_light_field(tmp_path, save):
    dark = FIELD // 17
    weights = np.full((*FIELD.shape[:4], 1), 65535, np.uint16)
    stored = np.concatenate([dark * np.uint16(257) + 3, weights], axis=-1)
    np.testing.assert_array_equal(read_light_field(save(tmp_path, stored)), dark)


def test_linear_light_takes_the_gamma_that_is_given(tmp_path):
    path = save_matlab5(tmp_path, (FIELD / 255) ** 2.2 * 7)
    np.testing.assert_array_equal(read_light_field(path, white_level=7, gamma=2.2), FIELD)


def test_hdf5_written_by_matlab_is_backwards(tmp_path):
    np.testing.assert_array_equal(read_light_field(save_hdf5(tmp_path, FIELD.T)), FIELD)


def test_grey_views_with_no_channel_axis(tmp_path):
    result = read_light_field(save_matlab5(tmp_path, FIELD[..., 0]))
    np.testing.assert_array_equal(result, FIELD[..., :1].repeat(3, axis=-1))


def test_a_list_of_views_that_is_no_square_needs_a_grid(tmp_path):
    path = save_npy(tmp_path, FIELD.reshape(35, 20, 24, 3))
    with pytest.raises(InputError, match=r"35 views.*--grid"):
        read_light_field(path)
    np.testing.assert_array_equal(read_light_field(path, grid="5x7"), FIELD)


def test_one_picture_in_an_array_is_treated_as_an_image(tmp_path):
    field, picture = capture(), photograph()
    np.testing.assert_array_equal(read_light_field(save_npy(tmp_path, as_lenslet(field))), field)
    np.testing.assert_array_equal(read_light_field(save_npy(tmp_path, picture))[0, 0], picture)


def test_basiclfsr_planes_become_colour(tmp_path):
    field = capture()
    full_range = np.float32(Image.fromarray(as_mosaic(field)).convert("YCbCr"))
    studio = ([16, 128, 128] + (full_range - [0, 128, 128]) * [219, 224, 224] / 255) / 255
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["Hr_SAI_y"], file["Sr_SAI_cbcr"] = studio[..., 0].T, studio[..., 1:].T
        file["Lr_SAI_y"] = studio[::2, ::2, 0].T
    np.testing.assert_allclose(np.int16(read_light_field(tmp_path / "a.h5")), field, atol=3)


def test_highlights_and_ringing_are_clipped_not_rescaled(tmp_path):
    stored, expected = FIELD / 255, FIELD.copy()
    stored[0, 0, 0, :2], expected[0, 0, 0, :2] = [[40], [-0.05]], [[255], [0]]
    np.testing.assert_array_equal(read_light_field(save_npy(tmp_path, stored)), expected)


@pytest.mark.parametrize(
    ("array", "message"),
    [
        (np.where(FIELD == 100, np.nan, FIELD / 255), "NaN"),
        (np.where(FIELD == 100, np.inf, FIELD / 255), "infinite"),
        (FIELD / 127.5 - 1, "no known range"),
        (FIELD.astype(complex), "no light field"),
        (np.zeros(9), "no light field"),
        (np.zeros((9, 9, 9, 9, 9)), "no light field"),
        (np.zeros((5, 5, 0, 9, 3)), "no pixels"),
        (np.array([{"views": 1}]), "not an array of numbers"),
    ],
)
def test_what_is_no_light_field_is_refused(tmp_path, array, message):
    with pytest.raises(InputError, match=rf"a\.npy: .*{message}"):
        read_light_field(save_npy(tmp_path, array))


@pytest.mark.parametrize("kept", [0, 0.001, 0.6])
@pytest.mark.parametrize("save", CONTAINERS)
def test_a_truncated_file_is_refused(tmp_path, save, kept):
    path = save(tmp_path, FIELD)
    path.write_bytes(path.read_bytes()[: int(kept * path.stat().st_size)])
    with pytest.raises(InputError, match=f"{path.name}: it is truncated"):
        read_light_field(path)


def test_two_light_fields_in_one_file_are_refused(tmp_path):
    scipy.io.savemat(tmp_path / "a.mat", {"left": FIELD, "right": FIELD})
    with pytest.raises(InputError, match="'left' and 'right'"):
        read_light_field(tmp_path / "a.mat")


def test_oversized_arrays_are_refused_from_their_headers(tmp_path):
    shape = (17, 17, 9000, 9000, 3)
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.create_dataset("LF", shape, "u1", chunks=True)
    with (tmp_path / "a.npy").open("wb") as file:
        header = {"descr": "|u1", "fortran_order": False, "shape": shape}
        np.lib.format.write_array_header_1_0(file, header)
    with zipfile.ZipFile(tmp_path / "a.npz", "w") as archive:
        archive.write(tmp_path / "a.npy", "LF.npy")
    for name in ("a.h5", "a.npy", "a.npz"):
        with pytest.raises(InputError, match="too large"):
            read_light_field(tmp_path / name)
