"""Any stored light field, or a photograph, to one array."""

import contextlib
import dataclasses
import math
from pathlib import Path
from typing import get_args

import cv2
import numpy as np
from jaxtyping import Bool

from fcm_jax.errors import InputError
from fcm_jax.files.arrays import ARRAY_SUFFIXES, read_array
from fcm_jax.files.images import IMAGE_SUFFIXES, open_image
from fcm_jax.files.layouts.lenslet import find_lenslets, is_sensor_image
from fcm_jax.files.layouts.mosaic import find_mosaic
from fcm_jax.files.layouts.view_folders import is_view_folder, read_pages, read_views, view_files
from fcm_jax.files.samples import Depth
from fcm_jax.files.video import is_video
from fcm_jax.lightfield.options import Grid, is_auto, parse_grid, parse_view_axes
from fcm_jax.lightfield.parallax import correct_view_axes
from fcm_jax.lightfield.types import Layout, LightField, Picture, ReadOptions
from fcm_jax.lightfield.windows import to_grey

__all__ = [
    "READER_VERSION",
    "Reading",
    "is_scene",
    "is_scene_file",
    "is_view_folder",
    "read",
    "read_light_field",
    "scene_files",
]

READER_VERSION = 2
"""Part of every cache key. Raise it when a file may be read differently than before."""

_RAW_SUFFIXES = frozenset({".lfr", ".lfp"})
_DECODE_FIRST = "Decode it first, with Lytro Power Tools, the Light Field Toolbox or PlenoptiCam"
_HIDDEN_GREY = 128


@dataclasses.dataclass(frozen=True)
class Reading:
    """A light field, and how it was stored."""

    light_field: LightField
    layout: Layout
    samples: Depth
    notes: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()
    """What may be amiss with the input, for every command to show."""
    opaque: Bool[np.ndarray, "H W"] | None = None
    """Set only for a photograph with transparent pixels, which `light_field` holds as grey."""

    @property
    def how_read(self) -> tuple[str, ...]:
        """A sentence for a light field, and none for a photograph."""
        rows, columns, height, width, _ = self.light_field.shape
        views = f"{rows}x{columns} views of {width}x{height} pixels"
        return (f"Read as {views} (--layout {self.layout}).",) if rows * columns > 1 else ()


def read_light_field(
    path: Path | str,
    *,
    layout: Layout | None = None,
    grid: int | tuple[int, int] | str | None = None,
    view_axes: str | None = None,
    white_level: float | None = None,
    gamma: float | None = None,
) -> LightField:
    """Reads every view of a light field as `uint8[U, V, H, W, 3]`; a photograph has U = V = 1.

    Args:
        path: A lenslet image, a mosaic, a folder of views, an array file, or a photograph.
        layout: How the views are stored. Worked out from the pixels and names when left out.
        grid: Views per side, or (rows, columns), or "14x14". Worked out likewise.
        view_axes: Corrections to the view axes, such as "swap" or "swap,flip-rows", or "auto".
        white_level: The sample value of white in files of more than 8 bits, such as 4095.
        gamma: The gamma to give a file of linear light, such as 2.2.

    Raises:
        InputError: The input is damaged, too large or ambiguous. The message gives the remedy.
    """
    sides = parse_grid(grid)
    grid = f"{sides[0]}x{sides[1]}" if sides else None
    return read(Path(path), ReadOptions(layout, grid, view_axes, white_level, gamma)).light_field


def read(path: Path, options: ReadOptions, *, one_view: bool = False) -> Reading:
    """Reads a scene, and tells how.

    A model of `one_view` can use any picture, so it gets one whole unless it clearly holds views.
    """
    grid, auto = parse_grid(options.grid), is_auto(options.view_axes)
    parse_view_axes(None if auto else options.view_axes)
    if options.layout not in (None, *get_args(Layout)):
        raise InputError(f"--layout {options.layout} is not one of {', '.join(get_args(Layout))}.")
    for flag, value in (("--white-level", options.white_level), ("--gamma", options.gamma)):
        if value is not None and not 0 < value < math.inf:
            raise InputError(f"{flag} {value} is not possible. Give a number above 0.")
    if is_video(path):
        raise InputError(f"{path}: this is a video. `fcm predict` and `predict_video` read those.")
    reading = _read_stored(path, grid, options, one_view)
    if white := reading.samples.guessed_white:
        reading = dataclasses.replace(reading, warnings=(*reading.warnings, white_note(white)))
    light_field, applied = correct_view_axes(reading.light_field, options.view_axes)
    notes = reading.notes + (f"read with --view-axes {applied}",) * (auto and applied != "none")
    # Up to here the views are strides over the stored pixels, so this is the only copy.
    return dataclasses.replace(reading, light_field=np.ascontiguousarray(light_field), notes=notes)


def white_note(white: float) -> str:
    return f"Its white is not stated, and was taken to be {white:g}. --white-level gives another."


def guess_white(path: Path, options: ReadOptions) -> float | None:
    """The white that `read` would guess. Most files of 8 bits are not decoded for this."""
    with contextlib.suppress(InputError, OSError, IndexError):  # Reading it will say why.
        with scene_files(path)[0].open("rb") as file:
            head, suffix = file.read(25), Path(file.name).suffix.lower()
        is_deep_png = head.startswith(b"\x89PNG") and head[24] == 16
        if is_deep_png or suffix in (".tif", ".tiff", *ARRAY_SUFFIXES):
            return read(path, options, one_view=True).samples.guessed_white
    return None


def is_scene_file(path: Path) -> bool:
    """Whether a file's name is that of a light field or a photograph."""
    suffixes = IMAGE_SUFFIXES | ARRAY_SUFFIXES | _RAW_SUFFIXES
    return path.suffix.lower() in suffixes and not path.name.startswith(".")


def is_scene(folder: Path, options: ReadOptions) -> bool:
    """Whether a folder is one light field, by its pixels or by what the options say of it."""
    if options.layout == "views":
        return bool(view_files(folder))
    return options.layout is None and is_view_folder(folder, parse_grid(options.grid))


def scene_files(path: Path) -> list[Path]:
    """The files that reading a scene depends on."""
    return view_files(path) if path.is_dir() else [path]


def _read_stored(path: Path, grid: Grid | None, options: ReadOptions, one_view: bool) -> Reading:
    if not path.exists():
        raise InputError(f"{path}: there is no such file or folder. Check the path.")
    if path.suffix.lower() in _RAW_SUFFIXES and not path.is_dir():
        raise InputError(f"{path}: a raw Lytro capture needs its calibration. {_DECODE_FIRST}.")
    if path.is_dir():
        _check_layout(path, options.layout, "a folder", "views")
        light_field, samples, note = read_views(path, grid, options)
        reading = Reading(light_field, "views", samples, (note,))
    elif path.suffix.lower() in ARRAY_SUFFIXES:
        reading = _read_array_file(path, grid, options, one_view)
    else:
        reading = _read_image_file(path, grid, options, one_view)
    rows, columns = reading.light_field.shape[:2]
    if grid not in (None, (rows, columns)):
        raise InputError(f"{path}: it holds {rows}x{columns} views. Leave --grid out, or match it.")
    if path.is_dir() and rows != columns and not grid:
        warning = (
            f"Its grid of {rows}x{columns} views is not square. If it has lost an outer row or "
            "column, the central view may be the wrong one."
        )
        return dataclasses.replace(reading, warnings=(warning,))
    return reading


def _check_layout(path: Path, layout: Layout | None, kind: str, *possible: Layout) -> None:
    if layout not in (None, *possible):
        raise InputError(
            f"{path}: --layout {layout} does not fit {kind}. "
            f"Leave it out, or give {' or '.join(possible)}."
        )


def _read_array_file(
    path: Path, grid: Grid | None, options: ReadOptions, one_view: bool
) -> Reading:
    array, layout = read_array(path, grid, options), options.layout
    if array.has_views:
        _check_layout(path, layout, "an array of views", "array")
        return Reading(array.light_field, "array", array.samples, (array.note,))
    inner = None if layout in ("array", "views") else layout
    light_field, layout = _unpack(path, array.light_field[0, 0], inner, grid, False, one_view)
    return Reading(light_field, layout, array.samples, (array.note,))


def _read_image_file(
    path: Path, grid: Grid | None, options: ReadOptions, one_view: bool
) -> Reading:
    with open_image(path) as image:
        if len(image.pages) > 1 and options.layout in (None, "views", "array") and grid != (1, 1):
            light_field, description, note = read_pages(image, grid, options)
            return Reading(light_field, "views", description, (note,))
        _check_layout(path, options.layout, "an image", "lenslet", "mosaic", "photo")
        samples, count = image.decode(), len(image.pages) + image.left_out
    del image  # It holds the decoder's copy of the pixels.
    scale, opaque, lossy = samples.scale(path, options), samples.opaque(), samples.lossy
    picture, description = samples.to_rgb8(scale), scale.describe(samples.values.dtype)
    del samples  # Deep samples take up to five times the memory of the picture.
    light_field, layout = _unpack(path, picture, options.layout, grid, lossy, one_view)
    warnings = (f"Only one of its {count} frames or pages was read.",) * (count > 1)
    if layout != "photo" or opaque is None:
        return Reading(light_field, layout, description, (), warnings)
    np.copyto(picture, _HIDDEN_GREY, where=~opaque[..., None])
    note = f"{1 - opaque.mean():.0%} of it is transparent, and is no material"
    return Reading(picture[None, None], layout, description, (note,), warnings, opaque)


def _unpack(
    path: Path,
    picture: Picture,
    layout: Layout | None,
    grid: Grid | None,
    lossy: bool,
    one_view: bool,
) -> tuple[LightField, Layout]:
    """The views that one picture holds, without copying them."""
    if layout == "photo" or grid == (1, 1):
        return picture[None, None], "photo"
    if not (layout and grid) or (layout == "mosaic" and any(np.mod(picture.shape[:2], grid))):
        layout, grid, picture = _detect(path, picture, layout, grid, lossy, one_view)
    _check_divides(path, picture, grid)
    (height, width), (rows, columns) = picture.shape[:2], grid
    if layout == "lenslet":
        cells = picture.reshape(height // rows, rows, width // columns, columns, 3)
        return cells.transpose(1, 3, 0, 2, 4), layout
    tiles = picture.reshape(rows, height // rows, columns, width // columns, 3)
    return tiles.transpose(0, 2, 1, 3, 4), layout


def _check_divides(path: Path, picture: Picture, grid: Grid) -> None:
    height, width = picture.shape[:2]
    if height % grid[0] or width % grid[1]:
        raise InputError(
            f"{path}: {width}x{height} pixels do not divide into {grid[0]}x{grid[1]} views. "
            "Crop it to whole views, or check --layout and --grid ROWSxCOLUMNS."
        )


def _detect(
    path: Path,
    picture: Picture,
    layout: Layout | None,
    grid: Grid | None,
    lossy: bool,
    one_view: bool,
) -> tuple[Layout, Grid, Picture]:
    """The layout, the grid, and the picture, which for a resized mosaic is made whole tiles."""
    grey, accepts_doubt = to_grey(picture), bool(layout or grid) or not one_view
    mosaic = None if layout == "lenslet" else find_mosaic(grey, lossy)
    if mosaic and grid in (None, mosaic.grid) and (mosaic.is_clear or accepts_doubt):
        rows, columns = mosaic.grid
        if mosaic.doubt and not (layout or grid):
            raise InputError(
                f"{path}: it holds {rows}x{columns} repeated tiles, but {mosaic.doubt}. Pass "
                f"--layout mosaic --grid {rows}x{columns} to read them as views, or --layout photo."
            )
        if mosaic.size != grey.shape:
            picture = cv2.resize(picture, mosaic.size[::-1], interpolation=cv2.INTER_CUBIC)
        return "mosaic", mosaic.grid, picture
    if grid:
        _check_divides(path, picture, grid)
    if mosaic and grid:
        return "mosaic", grid, picture
    if not (layout or grid) and is_sensor_image(picture):
        raise InputError(
            f"{path}: it looks like a raw sensor image, with microlenses on a hexagonal grid. "
            f"{_DECODE_FIRST}. If it is a photograph, pass --layout photo."
        )
    lenslets = None if layout == "mosaic" else find_lenslets(grey, lossy)
    if lenslets and (lenslets.is_clear or accepts_doubt):
        return "lenslet", grid or lenslets.grid, picture
    if layout or grid:
        raise InputError(
            f"{path}: its pixels do not show how it holds its views. Pass both --layout "
            "(lenslet or mosaic) and --grid ROWSxCOLUMNS, or --layout photo alone."
        )
    return "photo", (1, 1), picture
