import numpy as np
import pytest
import tifffile
from PIL import Image

from fcm_jax import InputError, read_light_field
from fcm_jax.files.images import read_picture
from tests.lightfield.captures import capture, photograph

PICTURE = photograph(32, 48)
GREY = PICTURE[..., :1].repeat(3, axis=-1)
WORDS = PICTURE * np.uint16(257)
DARK = PICTURE // 9
DARK_12_BITS = np.rint(DARK / 255 * 4095).astype(np.uint16)
RGB = {"photometric": "rgb"}
FIELD = capture()

KINDS = {
    "planar": (WORDS.transpose(2, 0, 1), RGB | {"planarconfig": "separate"}, PICTURE),
    "big": (WORDS, RGB | {"bigtiff": True}, PICTURE),
    "big and grey": (WORDS[..., 0], {"bigtiff": True, "byteorder": ">"}, GREY),
    "tiled": (WORDS, RGB | {"tile": (16, 16), "compression": "lzw", "predictor": True}, PICTURE),
    "half floats": (np.float16(PICTURE / 255), RGB | {"compression": "zstd"}, PICTURE),
    "white is zero": (~WORDS[..., 0], {"photometric": "miniswhite"}, GREY),
    "white is zero in bytes": (~PICTURE[..., 0], {"photometric": "miniswhite"}, GREY),
    "one bit": (GREY[..., 0] < 128, {"photometric": "miniswhite"}, (GREY >= 128) * 255),
    "inks": (np.dstack([~WORDS, WORDS[..., 0] * 0]), {"photometric": "separated"}, PICTURE),
    "packed": (DARK_12_BITS[..., 0], {"bitspersample": 12}, GREY // 9),
    "stated maximum": (DARK_12_BITS, RGB | {"extratags": [(281, "H", 3, [4095] * 3)]}, DARK),
    "turned": (WORDS[::-1, ::-1], RGB | {"extratags": [(274, "H", 1, 3)]}, PICTURE),
    "premultiplied": (
        np.dstack([WORDS // 3, np.full_like(WORDS[..., 0], 65535 // 3)]),
        RGB | {"extrasamples": ["assocalpha"]},
        PICTURE,
    ),
}


@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_gives_its_picture(tmp_path, kind):
    stored, options, expected = KINDS[kind]
    tifffile.imwrite(tmp_path / "a.tif", stored, **options)
    np.testing.assert_array_equal(read_picture(tmp_path / "a.tif"), expected)


@pytest.mark.parametrize(
    ("mode", "compression"),
    [("1", "group4"), ("P", "packbits"), ("CMYK", "tiff_lzw"), ("LAB", None), ("YCbCr", None),
     ("RGB", "jpeg"), ("YCbCr", "jpeg"), ("L", "jpeg"), ("LA", "tiff_adobe_deflate")],
)  # fmt: skip
def test_shallow_files_read_as_pillow_has_them(tmp_path, mode, compression):
    image = Image.fromarray(PICTURE).convert(mode)
    if mode == "CMYK":
        image = Image.merge(mode, [*image.split()[:3], image.getchannel(0).rotate(180)])
    image.save(tmp_path / "a.tif", compression=compression)
    expected = Image.open(tmp_path / "a.tif") if compression else image
    np.testing.assert_array_equal(read_picture(tmp_path / "a.tif"), expected.convert("RGB"))


def save_pages(path, pages):
    with tifffile.TiffWriter(path) as file:
        for page in pages:
            file.write(page, **RGB)
    return path


def test_pages_are_views(tmp_path):
    path = save_pages(tmp_path / "a.tif", FIELD.reshape(25, 48, 64, 3))
    np.testing.assert_array_equal(read_light_field(path), FIELD)
    np.testing.assert_array_equal(read_light_field(path, layout="photo"), FIELD[:1, :1])


def test_a_stack_may_state_its_grid(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", FIELD[:3] * np.uint16(257), **RGB)
    np.testing.assert_array_equal(read_light_field(tmp_path / "a.tif"), FIELD[:3])


def test_pages_that_fill_no_square_need_a_grid(tmp_path):
    path = save_pages(tmp_path / "a.tif", FIELD[:3].reshape(15, 48, 64, 3))
    with pytest.raises(InputError, match=r"15 pages.*--grid.*--layout photo"):
        read_light_field(path)
    np.testing.assert_array_equal(read_light_field(path, grid="3x5"), FIELD[:3])


def test_unrelated_pages_are_no_views(tmp_path):
    with pytest.raises(InputError, match="4 pages show separate pictures"):
        read_light_field(save_pages(tmp_path / "a.tif", [photograph(seed=s) for s in range(4)]))


def test_a_thumbnail_is_passed_over(tmp_path):
    path = save_pages(tmp_path / "a.tif", [PICTURE[::4, ::4], PICTURE])
    np.testing.assert_array_equal(read_light_field(path)[0, 0], PICTURE)


def test_a_stack_that_was_cut_short_is_refused(tmp_path):
    path = tmp_path / "a.tif"
    tifffile.imwrite(path, FIELD, **RGB)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    with pytest.raises(InputError, match="truncated"):
        read_light_field(path)


def test_a_tiff_with_no_compression_tag_as_imagej_writes_it(tmp_path):
    picture, path = (
        np.random.default_rng(0).integers(0, 256, (8, 9, 3), np.uint8),
        tmp_path / "a.tif",
    )
    tifffile.imwrite(path, picture, byteorder="<")
    with tifffile.TiffFile(path) as stored:
        entry = stored.pages[0].tags["Compression"].offset
    data = path.read_bytes()
    path.write_bytes(data[:entry] + (65000).to_bytes(2, "little") + data[entry + 2 :])
    np.testing.assert_array_equal(read_light_field(path)[0, 0], picture)
