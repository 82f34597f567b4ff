"""One image per view, in a folder or as pages, and how views are told from photographs.

Numbers in the names propose a grid, and neighbours in it must show the same detail. With one
running number, the pictures must also move in even steps that add up, and come back in each row.
"""

import collections
import contextlib
import functools
import itertools
import math
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Literal, TypeAlias

import cv2
import numpy as np

from fcm_jax.errors import InputError
from fcm_jax.files.images import StoredImage, image_size, read_image, read_picture
from fcm_jax.files.layouts.view_names import Series, find_series
from fcm_jax.files.samples import Depth, Samples, check_size
from fcm_jax.lightfield.options import Grid
from fcm_jax.lightfield.parallax import find_disorder
from fcm_jax.lightfield.types import LightField, Picture, ReadOptions
from fcm_jax.lightfield.view_similarity import Thumbnail, best_match, fine_detail, thumbnail
from fcm_jax.lightfield.windows import to_grey

Likeness: TypeAlias = Literal["alike", "different", "blank"]

_PAIRS = 5


def is_view_folder(path: Path, grid: Grid | None = None) -> bool:
    """Whether a folder is one light field, whole or not, rather than separate pictures."""
    series = find_series(path) if path.is_dir() else []
    return bool(series) and _shows_one_scene(series[0], grid)


def view_files(folder: Path) -> list[Path]:
    """Every file that bears on how a view folder is read."""
    return sorted(
        path for series in find_series(folder) for path in (*series.files.values(), *series.repeats)
    )


def read_views(
    folder: Path, grid: Grid | None, options: ReadOptions
) -> tuple[LightField, Depth, str]:
    """Every view, a description of the samples, and a note on the order."""
    found = find_series(folder)
    if not found:
        raise InputError(
            f"{folder}: it holds no numbered views. Name them like view_01_01.png, by row and "
            "column, or give one file."
        )
    if not (options.layout or _shows_one_scene(found[0], grid)):
        raise InputError(
            f"{folder}: its images look like separate pictures, not a grid of views of one scene. "
            "Give one file; or, if they are views, pass --layout views and --grid ROWSxCOLUMNS."
        )
    series = _only_series(folder, found)
    rows, columns = grid if grid and series.is_running else series.grid
    files = _in_order(folder, series, (rows, columns))
    _check_sizes(folder, files)
    views, samples = _decode(files, lambda i: read_image(files[i]), (rows, columns), options)
    if series.is_running and not grid:
        _check_order(folder, views)
    return views, samples, f"views run from {files[0].name} to {files[-1].name}"


def read_pages(
    image: StoredImage, grid: Grid | None, options: ReadOptions
) -> tuple[LightField, Depth, str]:
    """The same for a file with one page per view."""
    count = len(image.pages)
    stated = grid or (image.grid if len(image.grid) == 2 else None)
    rows, columns = stated or (math.isqrt(count),) * 2
    remedy = "Pass --grid ROWSxCOLUMNS if they are views, or --layout photo for the first alone."
    if rows * columns != count:
        raise InputError(f"{image.path}: its {count} pages fill no {rows}x{columns} grid. {remedy}")
    views, samples = _decode([image.path] * count, image.decode, (rows, columns), options)
    if not (stated or options.layout):
        beside = views[rows // 2, columns // 2 - 1 :][:2]
        if _compare(*map(_thumbnail, beside)) == "different":
            raise InputError(f"{image.path}: its {count} pages show separate pictures. {remedy}")
        _check_order(image.path, views)
    return views, samples, f"{count} pages, row by row"


def _check_order(path: Path, views: LightField) -> None:
    """A count of views only suggests a square grid, so the parallax must not contradict it."""
    if disorder := find_disorder(views):
        raise InputError(
            f"{path}: its views do not run row by row over a {len(views)}x{len(views)} grid: "
            f"{disorder}. Give the grid as --grid ROWSxCOLUMNS, or name files by row and column."
        )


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
        what = f"view {view} of the {rows}x{columns} grid is missing. Restore it"
        if len(missing) > 1:
            what = f"{len(missing)} views of the {rows}x{columns} grid are missing. Restore them"
            what += f", starting with {view},"
        remedy = ", or give another --grid" if series.is_running else ""
        beside = next(iter(series.files.values())).name
        raise InputError(f"{folder}: {what} beside {beside}{remedy}.")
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


def _decode(
    files: Sequence[Path], read: Callable[[int], Samples], grid: Grid, options: ReadOptions
) -> tuple[LightField, Depth]:
    """Scales all views of one type alike: a dark corner view alone would pass for 10-bit."""
    middle = read(len(files) // 2)
    scales = {middle.values.dtype: middle.scale(files[len(files) // 2], options)}
    views = np.empty((len(files), *middle.values.shape[:2], 3), np.uint8)
    index = 0
    while index < len(files):
        samples = read(index)
        if samples.values.shape[:2] != views.shape[1:3]:
            raise InputError(
                f"{files[index]}: its EXIF orientation gives it another size than the other "
                "views. Export all views upright."
            )
        dtype, scale = samples.values.dtype, samples.scale(files[index], options)
        if scale > scales.setdefault(dtype, scale):
            scales[dtype], index = scale, 0
            continue
        views[index] = samples.to_rgb8(scales[dtype])
        index += 1
    dtype = middle.values.dtype
    return views.reshape(*grid, *views.shape[1:]), scales[dtype].describe(dtype)


def _shows_one_scene(series: Series, grid: Grid | None = None) -> bool:
    """Names that state a grid stand unless the pixels object; bare numbers need their support."""
    rows, columns = grid or series.grid
    stated = series.says_views or (grid is not None and len(series.files) == rows * columns)
    if not stated and (rows < 3 or len(series.files) <= rows * columns - columns):
        return False
    if not _are_mostly_one_size(series):
        return False
    small = functools.cache(lambda path: _thumbnail(read_picture(path)))
    votes: collections.Counter[Likeness] = collections.Counter()
    steps = []
    for a, b in _neighbours(series):
        # A damaged view is for reading to report.
        with contextlib.suppress(InputError):
            votes[_compare(small(a), small(b))] += 1
            steps.append(_distance(small(a), small(b)))
        if votes["different"] > _PAIRS // 2:
            return False
    if series.is_sparse:
        return votes["alike"] > votes.total() / 2
    if series.is_running and not grid and votes["alike"] and _only_moves_away(series, small):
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


def _only_moves_away(series: Series, small: Callable[[Path], Thumbnail]) -> bool:
    """The frames of a pan do, while a grid's next row comes back beside a view of this one."""
    files, columns = [series.files[place] for place in sorted(series.files)], series.grid[1]
    distances: list[float] = []
    with contextlib.suppress(InputError):
        for start in (len(files) // 2, columns - 1, 0):
            first, distances = small(files[start]), []
            for later in map(small, files[start + 1 :][: 2 * columns]):
                distances.append(_distance(first, later))
                if distances[-1] < 0.75 * max(distances) and _compare(first, later) == "alike":
                    return False
        return columns > 2 and distances[-1] > 1.25 * distances[0]
    return False


def _thumbnail(picture: Picture) -> Thumbnail:
    """Flat for pure noise, which differs from view to view yet says nothing of the scene."""
    grey = to_grey(picture)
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
