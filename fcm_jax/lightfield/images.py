"""One image file to pixels, at the depth that it was stored in."""

import contextlib
import dataclasses
import struct
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

import cv2
import numpy as np
from jaxtyping import Num
from PIL import (
    BmpImagePlugin,
    ExifTags,
    Image,
    ImageFile,
    JpegImagePlugin,
    PngImagePlugin,
    PpmImagePlugin,
    TiffImagePlugin,
    WebPImagePlugin,
)

from fcm_jax.errors import InputError
from fcm_jax.lightfield.geometry import transform_plane
from fcm_jax.lightfield.samples import check_size, colour_channels, to_rgb8, white_level
from fcm_jax.lightfield.types import Picture

IMAGE_SUFFIXES = frozenset(
    {".png", ".jpg", ".jpeg", ".tif", ".tiff", ".bmp", ".webp", ".ppm", ".pgm", ".pnm"}
)

# `Image.open` would apply Pillow's own size limit, which a mosaic of a gantry capture passes.
_FORMATS = (
    PngImagePlugin.PngImageFile,
    JpegImagePlugin.JpegImageFile,
    TiffImagePlugin.TiffImageFile,
    PpmImagePlugin.PpmImageFile,
    BmpImagePlugin.BmpImageFile,
    WebPImagePlugin.WebPImageFile,
)
_SYMMETRY_OF_ORIENTATION = {2: 1, 3: 3, 4: 2, 5: 4, 6: 6, 7: 7, 8: 5}
_STRIP_ROWS = 256

# Damaged tags either do no harm to the pixels or end in a refusal that says so.
warnings.filterwarnings("ignore", category=UserWarning, module="PIL.TiffImagePlugin")


@dataclasses.dataclass(frozen=True)
class StoredImage:
    """A file's colour samples, upright, with the value that stands for white."""

    samples: Num[np.ndarray, "H W colours"]
    white: float
    lossy: bool = False


def read_picture(path: Path | str) -> Picture:
    """Any image file as upright 8-bit RGB. Alpha is dropped."""
    image = read_image(Path(path))
    return to_rgb8(image.samples, image.white)


def read_image(path: Path) -> StoredImage:
    """Decodes a file. Pillow would cut deep colour to 8 bits, so that goes other ways."""
    with path.open("rb") as file, _refusing_damage(path):
        if _deep_tiff_size(file, path):
            samples = _decode_deep(np.fromfile(path, np.uint8))
            return StoredImage(samples, white_level(samples, path))
        image = _open(file, path)
        if image.format == "PPM" and (stored := _read_deep_ppm(image, path)):
            return stored
        if image.format == "PNG" and ";16" in str(image.tile[0].args):
            samples = _decode_deep(_bare_png(image, path))
        else:
            samples = _decode_shallow(image)
        samples = transform_plane(samples, _uprighting(image))
    return StoredImage(samples, white_level(samples, path), image.format in ("JPEG", "WEBP"))


def image_size(path: Path) -> tuple[int, int]:
    """Height and width as stored, from the header alone."""
    with path.open("rb") as file, _refusing_damage(path):
        width, height = _deep_tiff_size(file, path) or _open(file, path).size
    return height, width


@contextlib.contextmanager
def _refusing_damage(path: Path) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except Image.DecompressionBombError as error:
        raise InputError(f"{path}: it is too large for its format. Save it as PNG.") from error
    except (OSError, SyntaxError, ValueError, EOFError, LookupError, struct.error) as error:
        raise InputError(
            f"{path}: the image is truncated or damaged ({error}). Copy or export it again."
        ) from error


def _open(file: BinaryIO, path: Path) -> ImageFile.ImageFile:
    for image_format in _FORMATS:
        file.seek(0)
        with contextlib.suppress(SyntaxError):  # Pillow's word for "not my format"
            image = image_format(file)
            check_size(path, *image.size)
            return image
    raise InputError(
        f"{path}: it is empty, truncated, or no PNG, JPEG, TIFF, PPM, BMP or WebP image. "
        "Copy or export it again."
    )


def _uprighting(image: ImageFile.ImageFile) -> int:
    """The symmetry that EXIF asks for. The base method reads it without decoding a PNG again."""
    with contextlib.suppress(SyntaxError, ValueError, struct.error):
        orientation = Image.Image.getexif(image).get(ExifTags.Base.Orientation, 1)
        return _SYMMETRY_OF_ORIENTATION.get(orientation, 0)
    return 0


def _deep_tiff_size(file: BinaryIO, path: Path) -> tuple[int, int] | None:
    """Width and height of a TIFF of over 8 bits, from its tags: Pillow opens no float RGB."""
    header = file.read(8)
    if header[:4] not in (b"II*\0", b"MM\0*"):
        return None
    tags = TiffImagePlugin.ImageFileDirectory_v2(header)
    if tags.next >= path.stat().st_size:
        raise EOFError("it ends before its tags")
    file.seek(tags.next)
    tags.load(file)
    size = tags[TiffImagePlugin.IMAGEWIDTH], tags[TiffImagePlugin.IMAGELENGTH]
    check_size(path, *size)
    return size if max(tags.get(TiffImagePlugin.BITSPERSAMPLE, (1,))) > 8 else None


def _decode_shallow(image: ImageFile.ImageFile) -> Picture:
    """Copies strip by strip: `np.asarray` on the whole would hold two more copies."""
    image.load()
    image.info.pop("transparency", None)
    picture = np.empty((image.height, image.width, 3), np.uint8)
    for top in range(0, image.height, _STRIP_ROWS):
        strip = image.crop((0, top, image.width, min(top + _STRIP_ROWS, image.height)))
        picture[top : top + _STRIP_ROWS] = np.asarray(strip.convert("RGB"))
    return picture


def _decode_deep(data: np.ndarray) -> Num[np.ndarray, "H W colours"]:
    # The refusal says what OpenCV would log.
    cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_SILENT)
    try:
        samples = cv2.imdecode(data, cv2.IMREAD_UNCHANGED)
    except cv2.error as error:
        raise ValueError(error.err) from error
    if samples is None:
        raise ValueError("its pixels do not decode")
    return colour_channels(np.atleast_3d(samples))[..., ::-1]


def _bare_png(image: ImageFile.ImageFile, path: Path) -> np.ndarray:
    """A checked PNG with only the chunks that hold pixels: libpng prints what it dislikes."""
    image.verify()
    data = np.fromfile(path, np.uint8)
    start = end = 8
    kind = b""
    while kind != b"IEND":
        length, kind = struct.unpack_from(">I4s", data.data, start)
        chunk = data[start : start + length + 12]
        if len(chunk) < length + 12:
            raise EOFError("it ends early")
        if kind in (b"IHDR", b"IDAT", b"IEND"):
            data[end : end + len(chunk)] = chunk
            end += len(chunk)
        start += len(chunk)
    return data[:end]


def _read_deep_ppm(image: ImageFile.ImageFile, path: Path) -> StoredImage | None:
    """A binary PPM or PGM of two bytes a sample, whose header states white."""
    decoder, _, offset, arguments = image.tile[0]
    white = arguments[-1] if decoder == "ppm" and arguments else 65535 if image.mode == "I" else 0
    if decoder == "ppm_plain" or int(white) <= 255:
        return None
    shape = (image.height, image.width, len(image.getbands()))
    words = np.fromfile(path, ">u2", count=np.prod(shape), offset=offset)
    if words.size < np.prod(shape):
        raise EOFError("it ends early")
    return StoredImage(words.reshape(shape), int(white))
