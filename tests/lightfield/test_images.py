import struct
import zlib

import numpy as np
import pytest
from PIL import Image, ImageOps

from fcm_jax import InputError
from fcm_jax.lightfield.images import read_picture
from tests.lightfield.captures import photograph, save, save_deep

PICTURE = photograph(20, 30)
GREY = PICTURE[..., :1].repeat(3, axis=-1)
WORDS = PICTURE.astype(np.uint16) * 257


def chunk(kind, data):
    return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))


def save_ppm(path, samples, white):
    magic = "P6" if samples.ndim == 3 else "P5"
    header = f"{magic}\n# made by a camera\n{samples.shape[1]} {samples.shape[0]}\n{white}\n"
    path.write_bytes(header.encode() + np.rint(samples / 255 * white).astype(">u2").tobytes())
    return path


@pytest.mark.parametrize(
    ("name", "samples", "expected"),
    [
        ("rgb.png", WORDS, PICTURE),
        ("weights.png", np.dstack([WORDS, WORDS[..., 0] // 9]), PICTURE),
        ("grey.png", WORDS[..., 0], GREY),
        ("ten_bits.png", np.rint(PICTURE / 255 * 1023).astype(np.uint16), PICTURE),
        ("dark.png", WORDS // 257 // 20 * 257, PICTURE // 20),
        ("rgb.tif", WORDS, PICTURE),
        ("grey.tif", WORDS[..., 0], GREY),
        ("floats.tif", np.float32(PICTURE / 255), PICTURE),
    ],
)
def test_deep_images(tmp_path, name, samples, expected):
    np.testing.assert_array_equal(read_picture(save_deep(tmp_path / name, samples)), expected)


@pytest.mark.parametrize("white", [1023, 4095, 65535])
def test_a_ppm_is_scaled_by_its_stated_maximum(tmp_path, white):
    dark = PICTURE // 8
    np.testing.assert_array_equal(read_picture(save_ppm(tmp_path / "a.ppm", dark, white)), dark)
    grey = read_picture(save_ppm(tmp_path / "a.pgm", dark[..., 0], white))
    np.testing.assert_array_equal(grey, GREY // 8)


@pytest.mark.parametrize(
    ("mode", "suffix"),
    [("L", "png"), ("LA", "png"), ("P", "png"), ("RGBA", "png"), ("CMYK", "tif"), ("RGBA", "tif"),
     ("RGB", "bmp"), ("RGB", "ppm"), ("L", "pgm"), ("RGB", "webp")],
)  # fmt: skip
def test_every_colour_mode_gives_the_same_picture(tmp_path, mode, suffix):
    image = Image.fromarray(GREY).convert(mode, palette=Image.Palette.ADAPTIVE)
    if "A" in mode:
        image.putalpha(40)
    path = tmp_path / f"größe 材料.{suffix}"
    image.save(path, lossless=True)
    np.testing.assert_array_equal(read_picture(path), GREY)


@pytest.mark.parametrize("suffix", ["jpg", "png", "tif"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_exif_orientation_is_applied(tmp_path, orientation, suffix):
    exif = Image.Exif()
    exif[0x0112] = orientation
    path = save(tmp_path / f"a.{suffix}", PICTURE, exif=exif)
    with path.open("rb") as file:
        np.testing.assert_array_equal(read_picture(path), ImageOps.exif_transpose(Image.open(file)))


@pytest.mark.filterwarnings("ignore:Corrupt EXIF")  # pytest undoes the reader's own filter
@pytest.mark.parametrize("kept", [0, 0.01, 0.5, 0.9])
@pytest.mark.parametrize(
    "name", ["a.png", "a.jpg", "a.tif", "a.webp", "deep.png", "deep.tif", "deep.ppm"]
)
def test_a_truncated_file_is_refused_quietly(tmp_path, capfd, name, kept):
    path = tmp_path / name
    save_deep(path, WORDS) if "deep" in name else save(path, PICTURE)
    path.write_bytes(path.read_bytes()[: int(kept * path.stat().st_size)])
    with pytest.raises(InputError, match=f"{name}: .*truncated"):
        read_picture(path)
    assert capfd.readouterr().err == ""


def test_a_bad_colour_profile_is_passed_over_quietly(tmp_path, capfd):
    path = save_deep(tmp_path / "a.png", WORDS)
    data = path.read_bytes()
    path.write_bytes(data[:33] + chunk(b"iCCP", b"x\0\0" + zlib.compress(b"short")) + data[33:])
    np.testing.assert_array_equal(read_picture(path), PICTURE)
    assert capfd.readouterr().err == ""


def test_an_oversized_image_is_refused_from_its_header(tmp_path):
    header = chunk(b"IHDR", struct.pack(">IIBBBBB", 60000, 60000, 8, 2, 0, 0, 0))
    (tmp_path / "a.png").write_bytes(b"\x89PNG\r\n\x1a\n" + header + chunk(b"IDAT", b""))
    with pytest.raises(InputError, match=r"a\.png: it is too large.*limit is 2,000,000,000"):
        read_picture(tmp_path / "a.png")
