import cv2
import h5py
import numpy as np
import pytest
import scipy.io
import tifffile
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from fcm_jax.errors import InputError
from fcm_jax.files.masks import fit_to_scene, read_mask
from fcm_jax.lightfield.palette import MATERIALS, palette
from fcm_jax.lightfield.types import IGNORE
from tests.data.samples import bands, paletted, photograph, save

COLOURS = palette(MATERIALS)


def ids_of(path):
    mask = read_mask(path)
    return mask.labels([value.id for value in mask.values])


def read_colour_mask(path):
    mask, colours = read_mask(path), [tuple(colour) for colour in COLOURS[:13].tolist()]
    found = [value.closest(colours) for value in mask.values]
    return mask.labels([IGNORE if colour is None else colours.index(colour) for colour in found])


def discs(seed, ids, size=(96, 128)):
    rng = np.random.default_rng(seed)
    labels = np.full(size, ids[0], np.uint8)
    for label in ids[1:]:
        centre = (int(rng.integers(size[1])), int(rng.integers(size[0])))
        cv2.circle(labels, centre, int(rng.integers(20, 45)), int(label), -1)
    return labels


def write_mat73(path, ids):
    with h5py.File(path, "w") as file:
        file["label"] = ids.T.astype(float)


WRITERS = {
    "grey.png": save,
    "grey.bmp": save,
    "grey-as-rgb.png": lambda path, ids: save(path, np.dstack([ids] * 3)),
    "lossless.webp": lambda path, ids: save(path, ids, lossless=True),
    "palette.png": lambda path, ids: save(path, paletted(ids, COLOURS)),
    "palette-of-greys.png": lambda path, ids: save(path, Image.fromarray(ids).quantize()),
    "16-bit.png": lambda path, ids: save(path, np.where(ids == 255, np.uint16(65535), ids)),
    "16-bit-scaled.png": lambda path, ids: save(path, ids.astype(np.uint16) * 257),
    "16-bit-rgb.png": lambda path, ids: cv2.imwrite(path, np.dstack([ids] * 3).astype(np.uint16)),
    "float.tif": lambda path, ids: save(path, ids.astype(np.float32)),
    "planar.tif": lambda path, ids: tifffile.imwrite(
        path, np.uint16([ids] * 3), photometric="rgb", planarconfig="separate", bigtiff=True
    ),
    "palette.tif": lambda path, ids: save(path, paletted(ids, COLOURS)),
    "grey.pgm": save,
    "ids.npz": lambda path, ids: np.savez(path, ids),
    "signed.npy": lambda path, ids: save(path, ids.astype(np.int8)),
    "v5.mat": lambda path, ids: scipy.io.savemat(path, {"label": ids.astype(float)}),
    "v73.mat": write_mat73,
}


@pytest.mark.parametrize("name", WRITERS)
def test_ids_survive_every_format(tmp_path, name):
    ids = bands(12, 0, 3, IGNORE)
    ids[5, :20] = 7
    WRITERS[name](tmp_path / name, ids)
    np.testing.assert_array_equal(ids_of(tmp_path / name), ids)


@settings(derandomize=True, deadline=None, max_examples=25)
@given(st.integers(0, 999), st.lists(st.integers(0, 12), min_size=1, max_size=6))
def test_exact_colours_are_read_exactly(tmp_path_factory, seed, ids):
    labels = discs(seed, ids)
    path = save(tmp_path_factory.mktemp("masks") / "a.png", COLOURS[labels])
    np.testing.assert_array_equal(read_colour_mask(path), labels)


@settings(derandomize=True, deadline=None, max_examples=60)
@given(
    st.integers(0, 999),
    st.lists(st.integers(0, 12), min_size=2, max_size=4, unique=True),
    st.sampled_from([0.1, 1, 2]),
    st.sampled_from([("a.jpg", 60), ("a.jpg", 75), ("a.jpg", 95), ("a.png", 0)]),
)
def test_a_blurred_pixel_is_ignored_or_has_a_class_beside_it(
    tmp_path_factory, seed, ids, blur, saved
):
    labels = discs(seed, ids)
    blurred = cv2.GaussianBlur(COLOURS[labels], (0, 0), blur)
    path = save(tmp_path_factory.mktemp("masks") / saved[0], blurred, quality=saved[1])
    read = read_colour_mask(path)
    for label in set(np.unique(read)) - {IGNORE}:
        beside = cv2.dilate((labels == label).astype(np.uint8), np.ones((5, 5)))
        assert beside[read == label].all()
    assert (read == labels).mean() > 0.65


@pytest.mark.parametrize("name", ["a.png", "a.jpg"])
@pytest.mark.parametrize("third_is_present", [False, True])
def test_a_blend_that_equals_a_third_colour_is_ignored(tmp_path, name, third_is_present):
    red, blue, purple = (200, 0, 0), (0, 0, 200), (100, 0, 100)
    picture = np.zeros((96, 128, 3), np.uint8)
    picture[:, :64], picture[:, 64:] = red, blue
    picture[:, 63:65] = purple
    if third_is_present:
        picture[:32] = purple
    mask = read_mask(save(tmp_path / name, cv2.GaussianBlur(picture, (0, 0), 1), quality=95))
    found = [value.closest([red, blue, purple]) for value in mask.values]
    assert set(found) == {red, blue, *([purple] if third_is_present else [])}
    assert (mask.areas[44:, 63:65] == IGNORE).all()


def test_ids_resized_with_interpolation_gain_no_class(tmp_path):
    ids = cv2.resize(discs(0, [12, 2]), None, fx=3, fy=3, interpolation=cv2.INTER_LINEAR)
    assert len(np.unique(ids)) > 5
    assert set(np.unique(ids_of(save(tmp_path / "a.png", ids)))) == {2, 12, IGNORE}


@pytest.mark.parametrize("ids", [[12, 11, 0], [1, 2, IGNORE]])
def test_neighbouring_ids_in_a_jpeg_stay_apart(tmp_path, ids):
    labels = bands(*ids, size=(96, 200))
    read = ids_of(save(tmp_path / "a.jpg", labels, quality=90))
    assert ((read == labels) | (read == IGNORE)).mean() > 0.99
    assert (read == labels).mean() > 0.9


def test_transparent_pixels_are_other(tmp_path):
    painted = np.dstack([COLOURS[bands(12, 6)], bands(255, 0)])
    read = read_colour_mask(save(tmp_path / "a.png", painted))
    np.testing.assert_array_equal(read, bands(12, 0))


def test_a_region_may_be_in_alpha_alone(tmp_path):
    painted = np.dstack([COLOURS[bands(0)], bands(255, 0)])
    np.testing.assert_array_equal(ids_of(save(tmp_path / "a.png", painted)), bands(255, 0))


def test_a_mask_turns_upright_like_its_photograph(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    path = save(tmp_path / "a.png", bands(1, 2), exif=exif)
    np.testing.assert_array_equal(ids_of(path), np.rot90(bands(1, 2), -1))


def test_a_mask_of_all_views_gives_the_central_one():
    views = np.random.default_rng(0).integers(0, 9, (3, 5, 4, 6), np.uint8)
    lenslet = views.transpose(2, 0, 3, 1).reshape(12, 30)
    mosaic = views.transpose(0, 2, 1, 3).reshape(12, 30)
    np.testing.assert_array_equal(fit_to_scene(lenslet, (4, 6), (3, 5)), views[1, 2])
    np.testing.assert_array_equal(fit_to_scene(mosaic, (4, 6), (3, 5), mosaic=True), views[1, 2])
    with pytest.raises(InputError, match="30x12 pixels and its scene 6x4"):
        fit_to_scene(lenslet, (4, 6), (1, 1))


def test_a_mask_of_all_views_fits_an_even_grid_that_was_flipped():
    views = np.random.default_rng(0).integers(0, 9, (4, 4, 5, 6), np.uint8)
    lenslet = views.transpose(2, 0, 3, 1).reshape(20, 24)
    np.testing.assert_array_equal(fit_to_scene(lenslet, (5, 6), (3, 4)), views[2, 2])


@pytest.mark.parametrize("name", ["a.png", "a.tif", "a.pbm", "a.npy", "a.mat"])
def test_a_mask_of_two_levels(tmp_path, name):
    region = bands(1, 0) > 0
    scipy.io.savemat(tmp_path / name, {"m": region}) if "mat" in name else save(
        tmp_path / name, region
    )
    np.testing.assert_array_equal(ids_of(tmp_path / name) > 0, region)


def test_what_is_no_mask_is_refused_by_name(tmp_path):
    save(tmp_path / "photo.jpg", photograph(0))
    save(tmp_path / "text.png", "hello")
    save(tmp_path / "text.mat", "hello")
    save(tmp_path / "fractions.npy", np.full((4, 4), 0.5))
    np.save(tmp_path / "pickle.npy", np.array([{}], object))
    whole = save(tmp_path / "cut.png", photograph(0))
    whole.write_bytes(whole.read_bytes()[:300])
    for path in tmp_path.iterdir():
        with pytest.raises(InputError, match=path.name):
            read_mask(path)
