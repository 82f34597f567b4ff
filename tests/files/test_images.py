import struct
import zlib

import cv2
import imagecodecs
import numpy as np
import pytest
from PIL import Image, ImageOps, PngImagePlugin

from fcm_jax import InputError, read_light_field
from fcm_jax.files.images import exif_symmetry, image_size, read_picture
from fcm_jax.files.reading import is_scene_file, read
from fcm_jax.lightfield.geometry import transform_plane
from fcm_jax.lightfield.types import ReadOptions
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


@pytest.mark.parametrize("suffix", ["jpg", "png", "tif", "webp", "avif"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_exif_orientation_is_applied(tmp_path, orientation, suffix):
    exif = Image.Exif()
    exif[0x0112] = orientation
    path = save(tmp_path / f"a.{suffix}", PICTURE, exif=exif)
    with path.open("rb") as file:
        np.testing.assert_array_equal(read_picture(path), ImageOps.exif_transpose(Image.open(file)))
    stored = read_picture(save(tmp_path / f"plain.{suffix}", PICTURE))
    np.testing.assert_array_equal(read_picture(path), transform_plane(stored, exif_symmetry(path)))
    assert image_size(path) == (20, 30)


@pytest.mark.filterwarnings("ignore:Corrupt EXIF")  # pytest undoes the reader's own filter
@pytest.mark.parametrize("kept", [0, 0.01, 0.5, 0.9])
@pytest.mark.parametrize(
    "name",
    ["a.png", "a.jpg", "a.tif", "a.webp", "deep.png", "deep.tif", "deep.ppm", "a.gif", "a.avif"],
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


@pytest.mark.parametrize("bits", [8, 10, 12, 14, 16])
@pytest.mark.parametrize("hot", [None, 4096, 65535])
def test_white_is_inferred_whatever_a_hot_pixel_says(tmp_path, bits, hot):
    stored = np.rint(PICTURE / 255 * (2**bits - 1)).astype(np.uint16)
    stored[0, 0] = hot or stored[0, 0]
    picture = read_picture(save_deep(tmp_path / "a.png", stored))
    np.testing.assert_array_equal(picture[1:], PICTURE[1:])


def test_a_small_lamp_in_a_dark_picture_is_no_hot_pixel(tmp_path):
    night = photograph(200, 300) // 20
    night[50:54, 50:54] = 250
    picture = read_picture(save_deep(tmp_path / "a.png", night * np.uint16(257) + 5))
    np.testing.assert_array_equal(picture, night)


@pytest.mark.parametrize(("top", "dimming"), [(4095, 5), (65535, 18)])
def test_a_png_may_state_its_significant_bits(tmp_path, top, dimming):
    dark = PICTURE // dimming
    path = save_deep(
        tmp_path / "a.png", np.uint16(np.rint(dark / 255 * 4095)) * ((top + 1) // 4096)
    )
    data = path.read_bytes()
    path.write_bytes(data[:33] + chunk(b"sBIT", bytes([12] * 3)) + data[33:])
    np.testing.assert_array_equal(read_picture(path), dark)


def test_a_flag_states_white_for_deep_files_alone(tmp_path):
    deep = save_deep(tmp_path / "a.png", PICTURE * np.uint16(8))
    for path in (deep, save(tmp_path / "b.png", PICTURE)):
        np.testing.assert_array_equal(read_light_field(path, white_level=2040)[0, 0], PICTURE)
    for flag in ("white_level", "gamma"):
        with pytest.raises(InputError, match="above 0"):
            read_light_field(deep, **{flag: 0})


def test_deep_grey_with_alpha_and_plain_text_ppm(tmp_path):
    (tmp_path / "a.png").write_bytes(imagecodecs.png_encode(WORDS[..., :2].copy()))
    np.testing.assert_array_equal(read_picture(tmp_path / "a.png"), GREY)
    (tmp_path / "a.ppm").write_text(
        f"P3 30 20 1020\n{' '.join(map(str, PICTURE.ravel() * np.uint16(4)))}\n"
    )
    np.testing.assert_array_equal(read_picture(tmp_path / "a.ppm"), PICTURE)


@pytest.mark.parametrize(("suffix", "kind"), [("avif", "AVIF"), ("gif", "GIF"), ("JFIF", "JPEG")])
def test_lossy_formats(tmp_path, suffix, kind):
    path = save(tmp_path / f"a.{suffix}", GREY, format=kind, quality=95)
    assert is_scene_file(path)
    assert np.abs(np.int16(read_picture(path)) - GREY).mean() < 2


def test_heic(real_data):
    heic, jpeg = (real_data / "cases/formats" / name for name in ("photo.heic", "plain.jpg"))
    assert np.abs(np.int16(read_picture(heic)) - read_picture(jpeg)).mean() < 4


@pytest.mark.parametrize("suffix", ["hdr", "pfm"])
def test_linear_light_gets_a_gamma(tmp_path, suffix):
    linear = np.float32(GREY / 255) ** 2.2
    path = save_deep(tmp_path / f"a.{suffix}", linear)
    np.testing.assert_allclose(np.int16(read_picture(path)), GREY, atol=1)
    np.testing.assert_allclose(read_light_field(path, gamma=1)[0, 0], 255 * linear, atol=2)
    assert image_size(path) == (20, 30)
    assert 90 < read_picture(save_deep(path, 3000 * linear)).mean() < 190


def test_transparent_pixels_hide_their_colours(tmp_path):
    shown = np.indices((20, 30))[1] < 12
    palette = Image.fromarray(np.where(shown, PICTURE[..., 0] | 1, 0).astype(np.uint8)).convert("P")
    palette.save(tmp_path / "a.gif", transparency=0, optimize=False)
    palette.save(tmp_path / "palette.png", transparency=0)
    for name in ("a.png", "a.tif", "a.webp"):
        save(tmp_path / name, np.dstack([PICTURE, shown * np.uint8(255)]), lossless=True)
    save_deep(tmp_path / "deep.png", np.dstack([WORDS, shown * np.uint16(65535)]))
    for path in tmp_path.iterdir():
        reading = read(path, ReadOptions())
        np.testing.assert_array_equal(reading.opaque, shown, err_msg=path.name)
        assert (reading.light_field[0, 0, ~shown] == 128).all()
        np.testing.assert_array_equal(reading.light_field[0, 0, shown], read_picture(path)[shown])


def test_an_alpha_channel_that_hides_nothing_is_no_transparency(tmp_path):
    path = save(tmp_path / "a.png", np.dstack([PICTURE, np.full((20, 30), 255, np.uint8)]))
    assert read(path, ReadOptions()).opaque is None


def test_an_animation_gives_its_first_frame_and_a_warning(tmp_path):
    path = save(tmp_path / "a.gif", GREY, save_all=True, append_images=[Image.fromarray(~GREY)])
    reading = read(path, ReadOptions())
    np.testing.assert_array_equal(reading.light_field[0, 0], GREY)
    assert "one of its 2 frames" in reading.warnings[0]


def test_a_sound_file_is_never_called_damaged(tmp_path):
    text = PngImagePlugin.PngInfo()
    text.add_text("history", "edited " * 400_000, zip=True)
    np.testing.assert_array_equal(
        read_picture(save(tmp_path / "a.png", PICTURE, pnginfo=text)), PICTURE
    )
    cv2.imwrite(tmp_path / "a.ras", PICTURE)
    (tmp_path / "12_bits.jpg").write_bytes(imagecodecs.jpeg8_encode(WORDS >> 4, bitspersample=12))
    for name in ("a.ras", "12_bits.jpg"):
        with pytest.raises(InputError, match=r"be read.*Save it as") as refusal:
            read_picture(tmp_path / name)
        assert "damaged" not in str(refusal.value).removeprefix(str(tmp_path))
