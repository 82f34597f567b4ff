"""One image file to pixels, at the depth that it was stored in. Scenes and masks both come here."""

import contextlib
import dataclasses
import functools
import logging
import re
import struct
import warnings
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, BinaryIO

import cv2
import numpy as np
from PIL import ExifTags, Image, ImageFile, JpegImagePlugin, PngImagePlugin

from fcm_jax.errors import InputError
from fcm_jax.files import tiff
from fcm_jax.files.arrays import ARRAY_SUFFIXES
from fcm_jax.files.samples import Samples, check_size, refuse_lfs_pointer
from fcm_jax.lightfield.geometry import transform_plane
from fcm_jax.lightfield.types import Picture, ReadOptions

IMAGE_SUFFIXES = frozenset(
    {".png", ".jpg", ".jpeg", ".jpe", ".jfif", ".tif", ".tiff", ".bmp", ".webp", ".gif"}
    | {".heic", ".heif", ".hif", ".avif", ".ppm", ".pgm", ".pbm", ".pnm", ".pfm", ".hdr"}
)

_PILLOW_FORMATS = ("PNG", "JPEG", "PPM", "BMP", "GIF", "WEBP", "AVIF")
_SYMMETRY_OF_ORIENTATION = {2: 1, 3: 3, 4: 2, 5: 4, 6: 6, 7: 7, 8: 5}
_LINEAR_HEADER = re.compile(
    rb"P[Ff]\s+(?P<width>\d+)\s+(?P<height>\d+)|#\?.*?\n-Y (?P<rows>\d+) \+X (?P<columns>\d+)", re.S
)
_UNSUPPORTED = re.compile("unsupported|not supported|cannot handle|requires the|not a known", re.I)
_STRIP_ROWS = 256

# What the decoders would print either does no harm to the pixels or ends in a refusal that says so.
warnings.filterwarnings("ignore", category=UserWarning, module="PIL.TiffImagePlugin")
logging.getLogger("imagecodecs").setLevel(logging.CRITICAL)
logging.getLogger("tifffile").setLevel(logging.CRITICAL)
# Photo editors write more metadata than Pillow's limit of 1 MB.
PngImagePlugin.MAX_TEXT_CHUNK = PngImagePlugin.MAX_TEXT_MEMORY


@dataclasses.dataclass(frozen=True)
class StoredImage:
    """What a file's header says, and the means to decode its pictures."""

    path: Path
    size: tuple[int, int]
    """Height and width as stored."""
    orientation: int | None
    """As EXIF numbers it."""
    pages: Sequence[Callable[[], Samples]]
    grid: tuple[int, ...] = ()
    """How the file arranges its pages, where it says."""
    left_out: int = 0
    """Further frames of an animation, or pages of another size."""
    turned: bool = False
    """Whether the decoder applies the orientation itself."""

    @property
    def symmetry(self) -> int:
        """The one of `geometry.SYMMETRIES` that makes the stored pixels upright."""
        return _SYMMETRY_OF_ORIENTATION.get(self.orientation or 1, 0)

    def decode(self, page: int = 0) -> Samples:
        """The samples of one page, upright."""
        with _refusing_damage(self.path):
            samples = self.pages[page]()
        values = transform_plane(samples.values, 0 if self.turned else self.symmetry)
        return dataclasses.replace(samples, values=values)


@contextlib.contextmanager
def open_image(path: Path) -> Iterator[StoredImage]:
    """Reads a header, whatever the file's suffix, and refuses a picture that is too large."""
    refuse_lfs_pointer(path)
    with path.open("rb") as file:
        with _refusing_damage(path):
            image = _read_header(file, path)
        check_size(path, len(image.pages), *image.size)
        yield image


def read_image(path: Path) -> Samples:
    """The first picture of a file."""
    with open_image(path) as image:
        return image.decode()


def read_picture(path: Path | str) -> Picture:
    """The first picture of a file as upright 8-bit RGB. Alpha is dropped."""
    samples = read_image(Path(path))
    return samples.to_rgb8(samples.scale(Path(path), ReadOptions()))


def image_size(path: Path) -> tuple[int, int]:
    """Height and width as stored, from the header alone."""
    with open_image(path) as image:
        return image.size


def exif_symmetry(path: Path) -> int:
    """The one of `geometry.SYMMETRIES` that made a file upright; 0 for arrays and folders."""
    if path.is_dir() or path.suffix.lower() in ARRAY_SUFFIXES:
        return 0
    with open_image(path) as image:
        return image.symmetry


@contextlib.contextmanager
def _refusing_damage(path: Path) -> Iterator[None]:
    try:
        yield
    except (InputError, MemoryError):
        raise
    except Image.DecompressionBombError as error:
        raise InputError(f"{path}: it is too large for its format. Save it as PNG.") from error
    except Exception as error:  # Each decoder has its own errors, with no common base.
        cause = " ".join(str(error).split())
        if isinstance(error, NotImplementedError) or _UNSUPPORTED.search(cause):
            raise InputError(
                f"{path}: this variant of its format cannot be read ({cause}). Save it as PNG."
            ) from error
        raise InputError(
            f"{path}: the image is truncated or damaged ({cause}). Copy or export it again."
        ) from error


def _read_header(file: BinaryIO, path: Path) -> StoredImage:
    head = file.read(4096)
    file.seek(0)
    if head[:4] in tiff.SIGNATURES:
        return StoredImage(path, *tiff.read_header(file))
    if match := _LINEAR_HEADER.match(head):
        size = int(match["height"] or match["rows"]), int(match["width"] or match["columns"])
        return StoredImage(path, size, None, [lambda: Samples(_by_opencv(path), linear=True)])
    image = _open_with_pillow(file, head, path)
    orientation = image.info.get("original_orientation")
    # The base method reads EXIF without decoding a PNG.
    with contextlib.suppress(SyntaxError, ValueError, struct.error):
        orientation = orientation or Image.Image.getexif(image).get(ExifTags.Base.Orientation)
    pages = [functools.partial(_decode, image, head, path)]
    size, left_out = (image.height, image.width), getattr(image, "n_frames", 1) - 1
    return StoredImage(path, size, orientation, pages, (), left_out, image.format == "HEIF")


def _open_with_pillow(file: BinaryIO, head: bytes, path: Path) -> ImageFile.ImageFile:
    """`Image.open` would apply Pillow's own size limit, and a mosaic of a gantry is larger."""
    if head[4:8] == b"ftyp" and not re.search(b"avi[fs]", head[8:32]):
        import pillow_heif

        if pillow_heif.is_supported(head):
            return pillow_heif.HeifImageFile(file)
    Image.preinit()
    for name in _PILLOW_FORMATS:
        if name not in Image.OPEN:
            Image.init()
        opener: Any = Image.OPEN[name][0]
        accepts = Image.OPEN[name][1]
        if accepts and accepts(head[:16]):
            # JPEG's opener would count a phone's depth and gain maps as frames.
            return (JpegImagePlugin.JpegImageFile if name == "JPEG" else opener)(file)
    if len(head) < 16:
        raise EOFError(f"it has only {len(head)} bytes")
    raise InputError(
        f"{path}: it is not in a format that can be read (PNG, JPEG, TIFF, HEIC, AVIF, WebP, GIF, "
        "BMP, PPM, PFM or Radiance HDR). Save it as one of these."
    )


def _decode(image: ImageFile.ImageFile, head: bytes, path: Path) -> Samples:
    """Pillow would cut deep colour to 8 bits, so that goes to other decoders."""
    arguments = image.tile[0].args if image.tile else None
    if image.format == "PNG" and ";16" in str(arguments):
        import imagecodecs

        image.verify()
        values = np.atleast_3d(imagecodecs.png_decode(path.read_bytes()))
        return Samples(values, _png_white(values, head))
    if image.format == "PPM":
        white = arguments[-1] if isinstance(arguments, tuple) else 65535 * (image.mode == "I")
        if isinstance(white, int) and white > 255:
            return Samples(_by_opencv(path), white)
    image.load()
    if image.mode == "P":
        swatch = image.crop((0, 0, 256, 1))
        swatch.putdata(range(256))
        return Samples(np.asarray(image)[..., None], palette=np.asarray(swatch.convert("RGBA"))[0])
    mode = "RGBA" if image.has_transparency_data else "L" if image.mode in ("1", "L") else "RGB"
    values = np.empty((image.height, image.width, len(mode)), np.uint8)
    # Strip by strip: `np.asarray` on the whole would hold two more copies.
    for top in range(0, image.height, _STRIP_ROWS):
        strip = image.crop((0, top, image.width, min(top + _STRIP_ROWS, image.height)))
        values[top : top + _STRIP_ROWS] = np.atleast_3d(np.asarray(strip.convert(mode)))
    is_lossy_webp = image.format == "WEBP" and b"VP8L" not in head[:64]
    return Samples(values, lossy=is_lossy_webp or image.format in ("JPEG", "AVIF", "HEIF"))


def _png_white(values: np.ndarray, head: bytes) -> int | None:
    """PNG asks that the significant bits be scaled to 16, but some cameras store them unscaled."""
    if not (stated := re.search(rb"\0\0\0[\1-\4]sBIT([\x08-\x10])", head.partition(b"IDAT")[0])):
        return None
    colours, levels = values[..., : 3 if values.shape[-1] > 2 else 1], 2 ** stated[1][0]
    is_unscaled = np.mean(colours < levels) > 0.999 and (colours % (65536 // levels) > 1).any()
    return levels - 1 if is_unscaled else 65535


def _by_opencv(path: Path) -> np.ndarray:
    cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_SILENT)
    values = cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_UNCHANGED)
    if values is None:
        raise ValueError("its pixels do not decode")
    return np.atleast_3d(values)[..., ::-1]
