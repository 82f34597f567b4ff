"""What the samples of a TIFF mean. tifffile decodes them."""

import functools
from collections.abc import Callable
from typing import Any, BinaryIO

import numpy as np
from PIL import Image

from fcm_jax.files.samples import Samples

SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")


def read_header(
    file: BinaryIO,
) -> tuple[tuple[int, int], int | None, list[Callable[[], Samples]], tuple[int, ...], int]:
    """Size, orientation, the largest pages, their arrangement, and how many others there are."""
    import tifffile

    stored = tifffile.TiffFile(file)
    every: list[Any] = list(stored.pages)
    # tifffile stops at a link that leads past the end of the file, and only logs it.
    file.seek(stored.pages.next_page_offset or 0)
    if not every or any(file.read(stored.tiff.offsetsize)):
        raise EOFError("it ends before its last page")
    full = [page for page in every if not (page.is_reduced or page.is_mask)]
    if not full or stored.is_dng:
        raise NotImplementedError("it is a camera's raw file, which must be developed")
    first = max(full, key=lambda page: page.imagelength * page.imagewidth)
    pages = [functools.partial(_decode, page) for page in full if page.shape == first.shape]
    grid = stored.series[0].shape[: -first.ndim] if len(every) > 1 or stored.is_imagej else ()
    if np.prod(grid) > len(every):
        raise NotImplementedError(f"its {np.prod(grid)} pictures are not stored as pages")
    size, orientation = (first.imagelength, first.imagewidth), first.tags.valueof("Orientation")
    return size, orientation, list(pages), grid, len(full) - len(pages)


def _decode(page: Any) -> Samples:
    space = getattr(page.photometric, "name", "unknown")
    planes, depth, height, width, interleaved = page.shaped
    if depth > 1:
        raise NotImplementedError("it holds a volume")
    values = page.asarray(maxworkers=1).reshape(planes, height, width, interleaved)
    values = np.moveaxis(values, 0, 2).reshape(height, width, -1)
    # Without the tag, tifffile gives the default as a plain number.
    lossy, full = "JPEG" in getattr(page.compression, "name", ""), 2**page.bitspersample - 1
    if values.dtype == bool:
        values = values.astype(np.uint8)
    if space == "PALETTE" and values.dtype == np.uint8:
        colours = page.colormap.T[:256] >> (8 if page.colormap.max() > 255 else 0)
        palette = np.full((256, 4), 255, np.uint8)
        palette[: len(colours), :3] = colours
        return Samples(values[..., :1], palette=palette)
    if page.bitspersample < 8:
        values, full = values * np.uint8(255 // full), 255
    if values.dtype.kind == "f":
        full = 1
    count = 4 if space == "SEPARATED" else 3 if values.shape[-1] >= 3 else 1
    has_alpha = values.shape[-1] > count and all(page.extrasamples[:1])
    colours, alpha = values[..., :count], values[..., count : count + has_alpha]
    # Sixteen bits a sample say nothing of white, as cameras keep 10, 12 or 14 in them.
    most = np.max(page.tags.valueof("MaxSampleValue", 0))
    white = full if page.bitspersample in range(9, 16) else None
    if most > 255 and not most & (most + 1) and values.dtype.kind == "u":
        white = int(most)
    if space == "MINISWHITE":
        white = white or full
        colours = white - colours.clip(max=white)
    elif space == "SEPARATED" and colours.shape[-1] == 4:
        light = (full - colours[..., :3]) * (1 - colours[..., 3:] / np.float32(full))
        colours, white = (light if full == 1 else np.rint(light)).astype(values.dtype), full
    elif space in ("YCBCR", "CIELAB") and full == 255 and not lossy:
        mode = "LAB" if space == "CIELAB" else "YCbCr"
        colours = np.asarray(
            Image.frombytes(mode, (width, height), colours.tobytes()).convert("RGB")
        )
    elif space not in ("MINISBLACK", "RGB") and not (space == "YCBCR" and lossy):
        raise NotImplementedError(f"its colour space is {space}, at {page.bitspersample} bits")
    if has_alpha and 1 in page.extrasamples[:1]:  # The colours were multiplied by alpha.
        straight = colours * np.float32(full) / np.where(alpha > 0, alpha, full)
        colours = (straight if full == 1 else straight.clip(max=full)).astype(values.dtype)
    return Samples(np.dstack([colours, alpha]) if has_alpha else colours, white, lossy=lossy)
