"""A folder with one image per view, and how it is told from a folder of photographs."""

import collections
import contextlib
import dataclasses
import functools
import math
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Literal, TypeAlias

import numpy as np

from fcm_jax.errors import InputError
from fcm_jax.lightfield.images import image_size, read_image, read_picture
from fcm_jax.lightfield.likeness import Thumbnail, best_match, fine_detail, thumbnail
from fcm_jax.lightfield.options import Grid
from fcm_jax.lightfield.samples import check_size, describe_samples, to_grey, to_rgb8
from fcm_jax.lightfield.types import LightField
from fcm_jax.lightfield.view_names import Series, find_series

Likeness: TypeAlias = Literal["alike", "different", "blank"]

_PAIRS = 5


@dataclasses.dataclass(frozen=True)
class StoredViews:
    """A view folder's content."""

    light_field: LightField
    samples: str
    note: str


def is_view_folder(path: Path, grid: Grid | None = None) -> bool:
    """Whether a folder is one light field, whole or not, rather than separate pictures."""
    series = find_series(path) if path.is_dir() else []
    return bool(series) and _shows_one_scene(series[0], grid)


def view_files(folder: Path) -> list[Path]:
    """Every file that bears on how a view folder is read."""
    return sorted(
        path for series in find_series(folder) for path in (*series.files.values(), *series.repeats)
    )


def read_views(folder: Path, grid: Grid | None, certain: bool) -> StoredViews:
    """Reads every view. `certain` is the user's word that the files are views of one scene."""
    found = find_series(folder)
    if not found:
        raise InputError(
            f"{folder}: it holds no numbered views. Name them like view_01_01.png, by row and "
            "column, or give one file."
        )
    if not (certain or _shows_one_scene(found[0], grid)):
        raise InputError(
            f"{folder}: its images look like separate pictures, not a grid of views of one scene. "
            "Give one file; or, if they are views, pass --layout views and --grid ROWSxCOLUMNS."
        )
    series = _only_series(folder, found)
    rows, columns = grid if grid and series.is_running else series.grid
    files = _in_order(folder, series, (rows, columns))
    if series.is_running and not grid:
        _check_row_length(folder, files, columns)
    _check_sizes(folder, files)
    views, samples = _decode(files)
    note = f"views run from {files[0].name} to {files[-1].name}"
    return StoredViews(views.reshape(rows, columns, *views.shape[1:]), samples, note)


def _only_series(folder: Path, found: Sequence[Series]) -> Series:
    """Small copies may stand beside the views; a second set of the same size may not."""
    rivals = [series for series in found if 2 * len(series.files) > len(found[0].files)]
    firsts = [next(iter(series.files.values())) for series in rivals]
    areas = [math.prod(image_size(path)) for path in firsts]
    series = rivals[areas.index(max(areas))]
    clashing = [path for path, area in zip(firsts, areas, strict=True) if area == max(areas)][1:]
    if clashing := [*clashing, *series.repeats]:
        raise InputError(
            f"{folder}: {clashing[0].name} names a view that another file names too. "
            "Keep one light field to a folder."
        )
    return series


def _in_order(folder: Path, series: Series, grid: Grid) -> list[Path]:
    rows, columns = grid
    shape = (rows * columns,) if series.is_running else grid
    if series.is_running and not 0 <= rows * columns - len(series.indices[0]) < max(columns, 2):
        raise InputError(
            f"{folder}: its {len(series.files)} views do not fill a {rows}x{columns} grid. "
            "Restore the missing views, or give the grid as --grid ROWSxCOLUMNS."
        )
    missing = [place for place in np.ndindex(shape) if place not in series.files]
    if missing:
        numbers = [s.start + s.step * i for s, i in zip(series.indices, missing[0], strict=True)]
        view = "_".join(f"{number:02d}" for number in numbers)
        if series.is_running and missing[0][0] >= len(series.indices[0]) and series.indices[0][0]:
            view += " (or one before the first)"
        others = f", and {len(missing) - 1} more" if len(missing) > 1 else ""
        remedy = ", or give another --grid" if series.is_running else ""
        raise InputError(
            f"{folder}: view {view} of the {rows}x{columns} grid is missing{others}. "
            f"Restore it beside {next(iter(series.files.values())).name}{remedy}."
        )
    return [series.files[place] for place in np.ndindex(shape)]


def _check_sizes(folder: Path, files: Sequence[Path]) -> None:
    sizes = [image_size(path) for path in files]
    (height, width), _ = collections.Counter(sizes).most_common(1)[0]
    for path, size in zip(files, sizes, strict=True):
        if size != (height, width):
            raise InputError(
                f"{path}: its size is {size[1]}x{size[0]}, and the other views are "
                f"{width}x{height}. Export all views at one size."
            )
    check_size(folder, len(files), height, width)


def _check_row_length(folder: Path, files: Sequence[Path], columns: int) -> None:
    """A row starts below the start of the last one: not beside its end, as on a rail or a snake."""
    if columns < 3:
        return
    start = columns * (columns // 2)
    first, above, before = (_thumbnail(files[i]) for i in (start, start - columns, start - 1))
    follows = _distance(first, above) > 1.5 * _distance(first, before) + 0.02 * first.std()
    if follows and _compare(first, before) == "alike":
        raise InputError(
            f"{folder}: its views do not run row by row over a {columns}x{columns} grid. "
            "Give the grid as --grid ROWSxCOLUMNS, or name the files by row and column."
        )


def _decode(files: Sequence[Path]) -> tuple[np.ndarray, str]:
    """Scales all views of one type alike: a dark corner view alone would pass for 10-bit."""
    middle = read_image(files[len(files) // 2])
    whites = {middle.samples.dtype: middle.white}
    views = np.empty((len(files), *middle.samples.shape[:2], 3), np.uint8)
    index = 0
    while index < len(files):
        image = read_image(files[index])
        if image.samples.shape[:2] != views.shape[1:3]:
            raise InputError(
                f"{files[index]}: its EXIF orientation gives it another size than the other "
                "views. Export all views upright."
            )
        dtype = image.samples.dtype
        if image.white > whites.setdefault(dtype, image.white):
            whites[dtype], index = image.white, 0
            continue
        views[index] = to_rgb8(image.samples, whites[dtype])
        index += 1
    return views, describe_samples(middle.samples.dtype, whites[middle.samples.dtype])


def _shows_one_scene(series: Series, grid: Grid | None = None) -> bool:
    """Names that state a grid stand unless the pixels object; bare numbers need their support."""
    rows, columns = grid or series.grid
    stated = series.says_views or (grid is not None and len(series.files) == rows * columns)
    if not stated and (rows < 3 or len(series.files) <= rows * columns - columns):
        return False
    small = functools.cache(_thumbnail)
    votes: collections.Counter[Likeness] = collections.Counter()
    steps = []
    for a, b in _neighbours(series):
        # A damaged view is for reading to report.
        with contextlib.suppress(InputError):
            same_size = image_size(a) == image_size(b)
            votes[_compare(small(a), small(b)) if same_size else "different"] += 1
            steps += [_distance(small(a), small(b))] if same_size else []
        if votes["different"] > _PAIRS // 2:
            return False
    if stated:
        return votes["different"] <= votes["alike"] + votes["blank"]
    return votes["alike"] > votes["different"] and _drifts(series, steps, small)


def _neighbours(series: Series) -> list[tuple[Path, Path]]:
    """A few pairs of views side by side, from the middle of the grid, where none is dark."""
    rows, columns = series.grid

    def off_centre(place: tuple[int, ...]) -> float:
        row, column = divmod(place[0], columns) if series.is_running else place
        return math.hypot(row - (rows - 1) / 2, column + 0.5 - (columns - 1) / 2)

    beside = {place: (*place[:-1], place[-1] + 1) for place in series.files}
    places = sorted((place for place in beside if beside[place] in series.files), key=off_centre)
    pairs = [(series.files[place], series.files[beside[place]]) for place in places[:_PAIRS]]
    if not series.is_running:
        # Several shots of each of several objects are alike along one axis only.
        below = [(p, (p[0] + 1, p[1])) for p in places if (p[0] + 1, p[1]) in series.files]
        across = [(series.files[a], series.files[b]) for a, b in below[: _PAIRS // 2 + 1]]
        pairs = across + pairs[: len(across)]
    return pairs


def _drifts(series: Series, steps: list[float], small: Callable[[Path], Thumbnail]) -> bool:
    """Far views differ more than neighbours do, which repeated shots of one thing do not."""
    files = [series.files[place] for place in sorted(series.files)]
    spans = []
    for index in range(3):
        with contextlib.suppress(InputError):
            spans.append(_distance(small(files[index]), small(files[-1 - index])))
    return bool(spans) and bool(np.median(spans) > 1.25 * np.median(steps))


def _thumbnail(path: Path) -> Thumbnail:
    return thumbnail(to_grey(read_picture(path)))


def _distance(a: Thumbnail, b: Thumbnail) -> float:
    return float(np.abs(a - b).mean())


def _compare(a: Thumbnail, b: Thumbnail) -> Likeness:
    details = fine_detail(a), fine_detail(b)
    faint, strong = sorted(detail.std() for detail in details)
    if faint > 0.05 and best_match(*details) > 0.6:
        return "alike"
    return "blank" if faint <= 0.05 or strong < 0.5 else "different"
