"""Any stored light field, or a photograph, to one array."""

import dataclasses
from pathlib import Path
from typing import get_args

import numpy as np

from fcm_jax.errors import InputError
from fcm_jax.lightfield.arrays import ARRAY_SUFFIXES, read_array
from fcm_jax.lightfield.geometry import transform_plane
from fcm_jax.lightfield.images import IMAGE_SUFFIXES, read_image
from fcm_jax.lightfield.lenslet import find_lenslet_grid
from fcm_jax.lightfield.mosaic import find_mosaic
from fcm_jax.lightfield.options import Grid, combine_view_axes, parse_grid, parse_view_axes
from fcm_jax.lightfield.samples import describe_samples, to_grey, to_rgb8
from fcm_jax.lightfield.types import Layout, LightField, Picture, ReadOptions
from fcm_jax.lightfield.view_folders import is_view_folder, read_views, view_files

__all__ = [
    "READER_VERSION",
    "Reading",
    "combine_view_axes",
    "is_scene",
    "is_scene_file",
    "is_view_folder",
    "read",
    "read_light_field",
    "scene_files",
]

READER_VERSION = 1
"""Part of every cache key. Raise it when a file may be read differently than before."""

_RAW_SUFFIXES = frozenset({".lfr", ".lfp"})


@dataclasses.dataclass(frozen=True)
class Reading:
    """A light field, and how it was stored."""

    light_field: LightField
    layout: Layout
    samples: str
    """Such as "16-bit"."""
    notes: tuple[str, ...] = ()


def read_light_field(
    path: Path | str,
    *,
    layout: Layout | None = None,
    grid: int | tuple[int, int] | str | None = None,
    view_axes: str | None = None,
) -> LightField:
    """Reads every view of a light field as `uint8[U, V, H, W, 3]`; a photograph has U = V = 1.

    Args:
        path: A lenslet image, a mosaic, a folder of views, a `.mat`, `.h5` or `.npy` file, or a
            photograph.
        layout: How the views are stored. Worked out from the pixels and names when left out.
        grid: Views per side, or (rows, columns), or "14x14". Worked out likewise.
        view_axes: Corrections to the view axes, such as "swap" or "swap,flip-rows".

    Raises:
        InputError: The input is damaged, too large or ambiguous. The message gives the remedy.
    """
    sides = parse_grid(grid)
    options = ReadOptions(layout, f"{sides[0]}x{sides[1]}" if sides else None, view_axes)
    return read(Path(path), options).light_field


def read(path: Path, options: ReadOptions) -> Reading:
    """Reads a scene, and tells how."""
    grid, symmetry = parse_grid(options.grid), parse_view_axes(options.view_axes)
    if options.layout not in (None, *get_args(Layout)):
        raise InputError(f"--layout {options.layout} is not one of {', '.join(get_args(Layout))}.")
    reading = _read_stored(path, options.layout, grid)
    # Up to here the views are strides over the stored pixels, so this is the only copy.
    light_field = np.ascontiguousarray(transform_plane(reading.light_field, symmetry))
    return dataclasses.replace(reading, light_field=light_field)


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


def _read_stored(path: Path, layout: Layout | None, grid: Grid | None) -> Reading:
    if not path.exists():
        raise InputError(f"{path}: there is no such file or folder. Check the path.")
    if path.suffix.lower() in _RAW_SUFFIXES and not path.is_dir():
        raise InputError(
            f"{path}: a raw Lytro capture needs its camera's calibration. Decode it first, with "
            "Lytro Power Tools, the MATLAB Light Field Toolbox or PlenoptiCam."
        )
    if path.is_dir():
        _check_layout(path, layout, "a folder", "views")
        views = read_views(path, grid, certain=layout is not None)
        reading = Reading(views.light_field, "views", views.samples, (views.note,))
    elif path.suffix.lower() in ARRAY_SUFFIXES:
        reading = _read_array_file(path, layout, grid)
    else:
        _check_layout(path, layout, "an image", "lenslet", "mosaic", "photo")
        reading = _read_image_file(path, layout, grid)
    rows, columns = reading.light_field.shape[:2]
    if grid not in (None, (rows, columns)):
        raise InputError(f"{path}: it holds {rows}x{columns} views. Leave --grid out, or match it.")
    return reading


def _check_layout(path: Path, layout: Layout | None, kind: str, *possible: Layout) -> None:
    if layout not in (None, *possible):
        raise InputError(
            f"{path}: --layout {layout} does not fit {kind}. "
            f"Leave it out, or give {' or '.join(possible)}."
        )


def _read_array_file(path: Path, layout: Layout | None, grid: Grid | None) -> Reading:
    array = read_array(path, grid)
    if array.has_views:
        _check_layout(path, layout, "an array of views", "array")
        return Reading(array.light_field, "array", array.samples, (array.note,))
    inner = None if layout in ("array", "views") else layout
    light_field, layout = _unpack(path, array.light_field[0, 0], inner, grid, lossy=False)
    return Reading(light_field, layout, array.samples, (array.note,))


def _read_image_file(path: Path, layout: Layout | None, grid: Grid | None) -> Reading:
    image = read_image(path)
    samples, lossy = describe_samples(image.samples.dtype, image.white), image.lossy
    picture = to_rgb8(image.samples, image.white)
    del image  # deep samples take up to five times the memory of the picture
    return Reading(*_unpack(path, picture, layout, grid, lossy), samples)


def _unpack(
    path: Path, picture: Picture, layout: Layout | None, grid: Grid | None, lossy: bool
) -> tuple[LightField, Layout]:
    """The views that one picture holds, without copying them."""
    if layout == "photo" or grid == (1, 1):
        return picture[None, None], "photo"
    height, width = picture.shape[:2]
    if grid:
        _check_divides(path, picture, grid)
    if not (layout and grid):
        layout, grid = _detect(path, picture, layout, grid, lossy)
        _check_divides(path, picture, grid)
    rows, columns = grid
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
    path: Path, picture: Picture, layout: Layout | None, grid: Grid | None, lossy: bool
) -> tuple[Layout, Grid]:
    grey = to_grey(picture)
    mosaic = None if layout == "lenslet" else find_mosaic(grey, lossy)
    if mosaic and (mosaic.certain or layout or grid == mosaic.grid):
        return "mosaic", grid or mosaic.grid
    if mosaic:
        raise InputError(
            f"{path}: it has like tiles with no clear parallax, so it may be views or a repeated "
            f"picture. Pass --layout mosaic --grid {mosaic.grid[0]}x{mosaic.grid[1]}, or "
            "--layout photo."
        )
    if layout != "mosaic" and (pitch := find_lenslet_grid(grey, lossy)):
        return "lenslet", grid or pitch
    if layout or grid:
        raise InputError(
            f"{path}: its pixels do not show how it holds its views. Pass both --layout "
            "(lenslet or mosaic) and --grid ROWSxCOLUMNS, or --layout photo alone."
        )
    return "photo", (1, 1)
