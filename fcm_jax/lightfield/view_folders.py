"""A folder with one image per view, and how it is told from a folder of photographs."""

import collections
import contextlib
import dataclasses
import functools
import itertools
import math
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Literal, TypeAlias

import cv2
import numpy as np

from fcm_jax.errors import InputError
from fcm_jax.lightfield.images import image_size, read_image, read_picture
from fcm_jax.lightfield.likeness import Thumbnail, best_match, fine_detail, thumbnail
from fcm_jax.lightfield.options import Grid
from fcm_jax.lightfield.samples import check_size, describe_samples, to_grey, to_rgb8
from fcm_jax.lightfield.types import LightField, Views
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
    _check_sizes(folder, files)
    views, samples = _decode(files)
    if series.is_running and not grid and not _runs_row_by_row(views, columns):
        raise InputError(
            f"{folder}: its views do not run row by row over a {rows}x{columns} grid. "
            "Give the grid as --grid ROWSxCOLUMNS, or name the files by row and column."
        )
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
            view = f"{series.indices[0][0] - 1:02d} or {view}"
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


def _runs_row_by_row(views: Views, columns: int) -> bool:
    """The camera jumps back at the end of each row; on a rail, or a snaking path, it does not."""
    small = np.array([thumbnail(to_grey(view)) for view in views])
    brightness = small.mean(axis=(1, 2)) + 1
    small /= brightness[:, None, None]
    lit = brightness > 0.3 * brightness.max()
    one, two = (np.abs(small[n:] - small[:-n]).mean(axis=(1, 2)) for n in (1, 2))
    is_end = np.arange(1, len(views)) % columns == 0
    ends, inner = (one[where & lit[1:] & lit[:-1]] for where in (is_end, ~is_end))
    if columns < 3 or not (len(ends) and len(inner)):
        return True
    has_parallax = np.median(two) > 1.3 * np.median(inner) + 0.002
    return not has_parallax or bool(np.median(ends) > 1.25 * np.median(inner))


def _decode(files: Sequence[Path]) -> tuple[Views, str]:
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
    if not _are_mostly_one_size(series):
        return False
    small = functools.cache(_thumbnail)
    votes: collections.Counter[Likeness] = collections.Counter()
    steps = []
    for a, b in _neighbours(series):
        # A damaged view is for reading to report.
        with contextlib.suppress(InputError):
            votes[_compare(small(a), small(b))] += 1
            steps.append(_distance(small(a), small(b)))
        if votes["different"] > _PAIRS // 2:
            return False
    if stated:
        return 2 * votes["different"] < max(votes.total(), 1)
    return votes["alike"] > votes["different"] and _drifts(series, steps, small)


def _are_mostly_one_size(series: Series) -> bool:
    sizes: collections.Counter[tuple[int, int]] = collections.Counter()
    for path in list(series.files.values())[:: len(series.files) // 16 + 1]:
        with contextlib.suppress(InputError):
            sizes[image_size(path)] += 1
    return not sizes or 2 * max(sizes.values()) > sizes.total()


def _neighbours(series: Series) -> list[tuple[Path, Path]]:
    """A few pairs of views side by side, from the middle of the grid, where none is dark."""
    rows, columns = series.grid

    def off_centre(place: tuple[int, ...]) -> float:
        row, column = divmod(place[0], columns) if series.is_running else place
        return math.hypot(row - (rows - 1) / 2, column + 0.5 - (columns - 1) / 2)

    # Several shots of each of several objects are alike along one axis only.
    moves = itertools.cycle([(1,)] if series.is_running else [(1, 0), (0, 1)])
    pairs: list[tuple[Path, Path]] = []
    move = next(moves)
    used: set[tuple[int, ...]] = set()
    # No file serves twice, so that one odd view costs one vote.
    for place in sorted(series.files, key=off_centre):
        beside = tuple(index + step for index, step in zip(place, move, strict=True))
        if beside in series.files and used.isdisjoint((place, beside)):
            pairs.append((series.files[place], series.files[beside]))
            used |= {place, beside}
            move = next(moves)
    return pairs[:_PAIRS]


def _drifts(series: Series, steps: list[float], small: Callable[[Path], Thumbnail]) -> bool:
    """A camera moves in even steps, which add up; repeated shots of one thing do neither."""
    files = [series.files[place] for place in sorted(series.files)]
    spans = []
    for index in range(3):
        with contextlib.suppress(InputError):
            spans.append(_distance(small(files[index]), small(files[-1 - index])))
    near, step, far = np.percentile(steps, [10, 50, 70])
    return bool(spans) and bool(min(spans) > 1.25 * step and far < 1.6 * near)


def _thumbnail(path: Path) -> Thumbnail:
    """Flat for pure noise, which differs from view to view yet says nothing of the scene."""
    grey = to_grey(read_picture(path))
    middle = grey[len(grey) // 2 :][:256].astype(np.float32)
    is_noise = middle.shape[1] > 1 and np.diff(middle).var() > 1.7 * middle.var()
    return thumbnail(np.zeros_like(grey) if is_noise else grey)


def _distance(a: Thumbnail, b: Thumbnail) -> float:
    return float(np.abs(a - b).mean())


def _compare(a: Thumbnail, b: Thumbnail) -> Likeness:
    details = fine_detail(a), fine_detail(b)
    faint = min(detail.std() for detail in details)
    if faint > 0.05 and best_match(*details) > 0.6:
        return "alike"
    only_noise = np.abs(cv2.GaussianBlur(a - b, (0, 0), 3)).mean() < 0.5
    return "blank" if faint <= 0.05 or only_noise else "different"
