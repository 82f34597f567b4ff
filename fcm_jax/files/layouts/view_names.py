"""Which files of a folder may be views, and where in the grid their names put them."""

import collections
import dataclasses
import itertools
import math
import re
from collections.abc import Sequence
from pathlib import Path

from fcm_jax.files.images import IMAGE_SUFFIXES
from fcm_jax.lightfield.options import Grid

_CAMERA_POSITION = re.compile(r"-?\d+\.\d+")
_NUMBER = re.compile(r"(?:(?<=[_ (,])-|^-)?\d+")
_SIDECAR = re.compile(r"depth|disp|mask|label|thumb|preview|normal|conf|weight|alpha|flow|refoc")
_VIEW_WORD = re.compile(r"(?<![a-z])(cam|camera|view|sai)(?![a-z])")
_JPEG_PLENO = re.compile(r"\d{3}_\d{3}\.p[gp]m", re.I)
_PLENOPTICAM = re.compile(r"viewpoints_\d+px")
_MOST_PER_SIDE = 128


@dataclasses.dataclass(frozen=True)
class Series:
    """Files whose names differ only in numbers, placed by those numbers."""

    pattern: str
    files: dict[tuple[int, ...], Path]
    """By (row, column) or by (running number,), counted from 0."""
    indices: tuple[range, ...]
    """The numbers that the names use, along each axis."""
    repeats: tuple[Path, ...] = ()
    """Files that name a place already taken."""

    @property
    def is_running(self) -> bool:
        """One number counts the views, so the names do not give the grid."""
        return len(self.indices) == 1

    @property
    def says_views(self) -> bool:
        """The names state a grid, or call the files views or cameras."""
        return not self.is_running or bool(_VIEW_WORD.search(self.pattern))

    @property
    def is_sparse(self) -> bool:
        """Half of the places or more are empty, as in the HCI benchmark's stars and crosses."""
        return 2 * len(self.files) <= math.prod(map(len, self.indices))

    @property
    def grid(self) -> Grid:
        """The named grid, or the smallest square that holds the running numbers."""
        if self.is_running:
            side = math.isqrt(len(self.indices[0]) - 1) + 1
            return side, side
        return len(self.indices[0]), len(self.indices[1])


def find_series(folder: Path) -> list[Series]:
    """The folder's numbered images that could be its views, the longest series first."""
    groups = collections.defaultdict(list)
    paths = sorted(folder.iterdir())
    # PlenoptiCam keeps a capture's views in a subfolder, beside pictures made from them.
    inner = [path for path in paths if _PLENOPTICAM.fullmatch(path.name) and path.is_dir()]
    for path in sorted(inner[0].iterdir()) if len(inner) == 1 else paths:
        if path.suffix.lower() in IMAGE_SUFFIXES and not path.name.startswith("."):
            stem = _CAMERA_POSITION.sub("", path.stem.lower())
            groups[_NUMBER.sub("#", stem)].append((path, [int(n) for n in _NUMBER.findall(stem)]))
    found = [
        series
        for pattern, members in groups.items()
        if len(members) > 1 and (series := _place(pattern, members))
    ]
    # Views have the fewest words such as "depth", though the scene's own name may hold one.
    fewest = min((len(_SIDECAR.findall(series.pattern)) for series in found), default=0)
    longest = max((len(series.files) for series in found), default=0)
    views = [series for series in found if len(_SIDECAR.findall(series.pattern)) == fewest]
    if not any(2 * len(series.files) >= longest for series in views):
        views = found
    return sorted(views, key=lambda series: -len(series.files))


def _place(pattern: str, members: Sequence[tuple[Path, list[int]]]) -> Series | None:
    """Tries two neighbouring numbers as row and column, from the right, then one alone."""
    count = min(pattern.count("#"), *(len(numbers) for _, numbers in members))
    pairs = [(field - 1, field) for field in range(count - 1, 0, -1)]
    if all(_JPEG_PLENO.fullmatch(path.name) for path, _ in members):
        pairs = [(1, 0)]  # It names the column first.
    singles = [(field,) for field in reversed(range(count))]
    tried = [_place_by(pattern, members, fields) for fields in (*pairs, *singles)]
    placed = [series for series in tried if series]

    def doubts(series: Series) -> tuple[int, ...]:
        repeats = len(series.repeats)
        return series.is_running and repeats > 0, series.is_sparse, series.is_running, repeats

    return min(placed, key=doubts, default=None)


def _place_by(
    pattern: str, members: Sequence[tuple[Path, list[int]]], fields: tuple[int, ...]
) -> Series | None:
    indices = tuple(_span([numbers[field] for _, numbers in members]) for field in fields)
    limit = _MOST_PER_SIDE if len(fields) == 2 else _MOST_PER_SIDE**2
    if not all(span[1:] and not span[limit:] for span in indices):
        return None
    files: dict[tuple[int, ...], Path] = {}
    repeats = []
    for path, numbers in members:
        place = tuple(span.index(numbers[f]) for span, f in zip(indices, fields, strict=True))
        if files.setdefault(place, path) != path:
            repeats.append(path)
    series = Series(pattern, files, indices, tuple(repeats))
    holds_a_cross = series.says_views and len(files) >= sum(series.grid) - 1
    return series if holds_a_cross or not series.is_sparse else None


def _span(numbers: Sequence[int]) -> range:
    """The evenly spaced numbers that hold these: a grid may keep every second view."""
    used = sorted(set(numbers))
    step = math.gcd(*(b - a for a, b in itertools.pairwise(used))) if len(used) > 2 else 1
    return range(used[0], used[-1] + 1, step)
