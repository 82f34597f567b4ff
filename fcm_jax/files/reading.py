"""Any stored light field, or a photograph, to one array."""

import contextlib
import dataclasses
import math
from pathlib import Path
from typing import get_args

import cv2
import numpy as np
from einops import rearrange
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

READER_VERSION = 3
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
    reading = _Reader(path, options, grid, one_view).read()
    if white := reading.samples.guessed_white:
        reading = dataclasses.replace(reading, warnings=(*reading.warnings, white_note(white)))
    light_field, applied = correct_view_axes(reading.light_field, options.view_axes)
    notes = reading.notes
    if auto and applied != "none":
        notes += (f"read with --view-axes {applied}",)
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


@dataclasses.dataclass(frozen=True)
class _Reader:
    """One input, and what the user has said of it."""

    path: Path
    options: ReadOptions
    grid: Grid | None
    one_view: bool

    def read(self) -> Reading:
        path, grid = self.path, self.grid
        if not path.exists():
            raise self._refusal("there is no such file or folder. Check the path.")
        if path.is_dir():
            reading = self._folder()
        elif path.suffix.lower() in _RAW_SUFFIXES:
            raise self._refusal(f"a raw Lytro capture needs its calibration. {_DECODE_FIRST}.")
        else:
            reading = self._array() if path.suffix.lower() in ARRAY_SUFFIXES else self._image()
        rows, columns = reading.light_field.shape[:2]
        if grid not in (None, (rows, columns)):
            raise self._refusal(f"it holds {rows}x{columns} views. Leave --grid out, or match it.")
        return reading

    def _folder(self) -> Reading:
        self._check_layout("a folder", "views")
        light_field, samples, note = read_views(self.path, self.grid, self.options)
        rows, columns = light_field.shape[:2]
        warning = (
            f"Its grid of {rows}x{columns} views is not square. If it has lost an outer row or "
            "column, the central view may be the wrong one."
        )
        warnings = () if rows == columns or self.grid else (warning,)
        return Reading(light_field, "views", samples, (note,), warnings)

    def _array(self) -> Reading:
        array, layout = read_array(self.path, self.grid, self.options), self.options.layout
        if array.has_views:
            self._check_layout("an array of views", "array")
            return Reading(array.light_field, "array", array.samples, (array.note,))
        inner = None if layout in ("array", "views") else layout
        light_field, layout = self._unpack(array.light_field[0, 0], inner, lossy=False)
        return Reading(light_field, layout, array.samples, (array.note,))

    def _image(self) -> Reading:
        options = self.options
        with open_image(self.path) as image:
            may_hold_views = options.layout in (None, "views", "array") and self.grid != (1, 1)
            if len(image.pages) > 1 and may_hold_views:
                light_field, depth, note = read_pages(image, self.grid, options)
                return Reading(light_field, "views", depth, (note,))
            self._check_layout("an image", "lenslet", "mosaic", "photo")
            samples, count = image.decode(), len(image.pages) + image.left_out
        del image  # It holds the decoder's copy of the pixels.
        scale, opaque, lossy = samples.scale(self.path, options), samples.opaque(), samples.lossy
        picture, depth = samples.to_rgb8(scale), scale.describe(samples.values.dtype)
        del samples  # Deep samples take up to five times the memory of the picture.
        light_field, layout = self._unpack(picture, options.layout, lossy)
        warnings = (f"Only one of its {count} frames or pages was read.",) if count > 1 else ()
        if layout != "photo" or opaque is None:
            return Reading(light_field, layout, depth, (), warnings)
        np.copyto(picture, _HIDDEN_GREY, where=~opaque[..., None])
        note = f"{1 - opaque.mean():.0%} of it is transparent, and is no material"
        return Reading(picture[None, None], layout, depth, (note,), warnings, opaque)

    def _unpack(
        self, picture: Picture, layout: Layout | None, lossy: bool
    ) -> tuple[LightField, Layout]:
        """The views that one picture holds, without copying them."""
        grid = self.grid
        if layout == "photo" or grid == (1, 1):
            return picture[None, None], "photo"
        if not (layout and grid) or (layout == "mosaic" and any(np.mod(picture.shape[:2], grid))):
            layout, grid, picture = self._detect(picture, layout, lossy)
        self._check_divides(picture, grid)
        stored = "(y u) (x v) c" if layout == "lenslet" else "(u y) (v x) c"
        return rearrange(picture, f"{stored} -> u v y x c", u=grid[0], v=grid[1]), layout

    def _detect(
        self, picture: Picture, layout: Layout | None, lossy: bool
    ) -> tuple[Layout, Grid, Picture]:
        """The layout, the grid, and the picture, which for a resized mosaic is made whole tiles."""
        grey, grid, is_told = to_grey(picture), self.grid, bool(layout or self.grid)
        accepts_doubt = is_told or not self.one_view
        mosaic = None if layout == "lenslet" else find_mosaic(grey, lossy)
        if mosaic and grid in (None, mosaic.grid) and (mosaic.is_clear or accepts_doubt):
            if mosaic.doubt and not is_told:
                tiles = "{}x{}".format(*mosaic.grid)
                raise self._refusal(
                    f"it holds {tiles} repeated tiles, but {mosaic.doubt}. Pass --layout mosaic "
                    f"--grid {tiles} to read them as views, or --layout photo."
                )
            if mosaic.size != grey.shape:
                picture = cv2.resize(picture, mosaic.size[::-1], interpolation=cv2.INTER_CUBIC)
            return "mosaic", mosaic.grid, picture
        if grid:
            self._check_divides(picture, grid)
        if mosaic and grid:
            return "mosaic", grid, picture
        if not is_told and is_sensor_image(picture):
            raise self._refusal(
                "it looks like a raw sensor image, with microlenses on a hexagonal grid. "
                f"{_DECODE_FIRST}. If it is a photograph, pass --layout photo."
            )
        lenslets = None if layout == "mosaic" else find_lenslets(grey, lossy)
        if lenslets and (lenslets.is_clear or accepts_doubt):
            return "lenslet", grid or lenslets.grid, picture
        if is_told:
            raise self._refusal(
                "its pixels do not show how it holds its views. Pass both --layout "
                "(lenslet or mosaic) and --grid ROWSxCOLUMNS, or --layout photo alone."
            )
        return "photo", (1, 1), picture

    def _check_layout(self, kind: str, *possible: Layout) -> None:
        if self.options.layout not in (None, *possible):
            raise self._refusal(
                f"--layout {self.options.layout} does not fit {kind}. "
                f"Leave it out, or give {' or '.join(possible)}."
            )

    def _check_divides(self, picture: Picture, grid: Grid) -> None:
        height, width = picture.shape[:2]
        if height % grid[0] or width % grid[1]:
            raise self._refusal(
                f"{width}x{height} pixels do not divide into {grid[0]}x{grid[1]} views. "
                "Crop it to whole views, or check --layout and --grid ROWSxCOLUMNS."
            )

    def _refusal(self, why: str) -> InputError:
        return InputError(f"{self.path}: {why}")
