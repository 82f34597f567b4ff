"""Decodes scenes into the cache, and decides how many of their views are read."""

import collections
import dataclasses
import functools
import logging
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path

import cattrs

from fcm_jax import cache
from fcm_jax.data.duplicates import perceptual_hash
from fcm_jax.data.findings import Findings
from fcm_jax.errors import InputError
from fcm_jax.files import reading
from fcm_jax.lightfield.geometry import central_view, most_views, select_views
from fcm_jax.lightfield.parallax import combine_view_axes, find_disorder, measure_parallax
from fcm_jax.lightfield.types import Layout
from fcm_jax.text import format_count, format_list
from fcm_jax.workers import in_threads

log = logging.getLogger(__name__)

DEFAULT_VIEWS = 7
_INFO = "3.info"  # Count up when `SceneInfo` would be measured differently.
_ODD_PARALLAX_SHARE = 0.05  # Refraction and mirrors bend the parallax of a few true scenes.


@dataclasses.dataclass(frozen=True)
class SceneInfo:
    """What decoding a scene showed."""

    digest: str
    """Of the central view."""
    content: str
    """A digest of every view."""
    size: tuple[int, int]
    grid: tuple[int, int]
    layout: Layout
    samples: str
    disparity: tuple[float, float] | None
    needed_axes: str | None
    perceptual_hash: str | None
    disorder: str | None = None
    """How its views are out of order."""
    has_transparency: bool = False
    """Whether it is a photograph with transparent pixels."""
    warnings: tuple[str, ...] = ()
    guessed_white: float | None = None

    @classmethod
    def of(cls, decoded: reading.Reading) -> "SceneInfo":
        """Measures a decoded scene."""
        rows, columns, height, width = decoded.light_field.shape[:4]
        parallax = measure_parallax(decoded.light_field)
        return cls(
            digest=cache.digest(central_view(decoded.light_field)),
            content=cache.digest(decoded.light_field),
            size=(height, width),
            grid=(rows, columns),
            layout=decoded.layout,
            samples=decoded.samples.text,
            guessed_white=decoded.samples.guessed_white,
            disparity=(parallax.low, parallax.high) if parallax else None,
            needed_axes=parallax.view_axes if parallax else None,
            perceptual_hash=perceptual_hash(central_view(decoded.light_field)),
            disorder=find_disorder(decoded.light_field),
            has_transparency=decoded.opaque is not None,
            warnings=decoded.warnings,
        )


@dataclasses.dataclass(frozen=True)
class Origin:
    """A scene that can be decoded: a file, a folder of views or a record."""

    name: str
    material: str
    place: str
    """How a message names it."""
    key: Callable[[], str]
    """A digest of all that decoding depends on."""
    read: Callable[[], reading.Reading]
    with_white: Callable[[float], "Origin"] | None = None


def views_entry(content: str, views: int, whole_grid: bool) -> str:
    """Where a scene's views lie in the cache."""
    has_more = whole_grid and views > 3  # Up to 3x3, the slices cover the grid.
    return f"{content}-{views}-{'grid' if has_more else 'slices'}.views"


def scan_scene(
    origin: Origin, store: cache.Cache, views: int = 0, whole_grid: bool = False
) -> SceneInfo:
    """What a scene holds. Also caches up to `views` per side, as far as the scene has them."""

    def entry(info: SceneInfo) -> str:
        return views_entry(info.content, min(views, most_views(info.grid)), whole_grid)

    key = origin.key()
    if stored := store.get_json(f"{key}.{_INFO}"):
        info = cattrs.structure(stored, SceneInfo)
        if not views or store.holds(entry(info)):
            return info
    decoded = origin.read()
    check_unchanged(origin.place, key, origin.key())
    info = SceneInfo.of(decoded)
    if views:
        side = min(views, most_views(info.grid))
        store.put(entry(info), select_views(decoded.light_field, side, whole_grid))
    store.put_json(f"{key}.{_INFO}", vars(info))
    return info


def cache_views(
    origins: Sequence[Origin], views: int | None, whole_grid: bool, findings: Findings
) -> tuple[dict[Origin, SceneInfo], int]:
    """Caches every scene's views. Returns what each holds, and the views per side."""
    store, wanted = cache.Cache(), views or DEFAULT_VIEWS
    scan = functools.partial(scan_scene, store=store, whole_grid=whole_grid)
    found: dict[Origin, SceneInfo] = {}
    for origin, info in findings.each(lambda o: scan(o, views=wanted), origins, "Reading scenes"):
        found[origin] = info
        rows, columns = info.grid
        if views and views > most_views(info.grid):
            raise InputError(
                f"{origin.place}: it has {rows}x{columns} views, and {views}x{views} are needed. "
                f"Use --views {most_views(info.grid)}, or data with more views."
            )
        if not views:
            check_one_kind({origins[0]: found[origins[0]], origin: info})
    # Alone, a dark scene of 12 bits passes for a bright one of 10.
    white = max((info.guessed_white or 0 for info in found.values()), default=0)
    darker = [origin for origin, info in found.items() if (info.guessed_white or white) < white]
    if again := {origin: origin.with_white(white) for origin in darker if origin.with_white}:
        names = format_list(origin.name for origin in darker)
        findings.note(f"{names}: read with the white of the brightest scene, which is {white:g}.")
        return cache_views([again.get(o, o) for o in found], views, whole_grid, findings)
    findings.note(*_reading_notes(found))

    sides = {origin: min(wanted, most_views(info.grid)) for origin, info in found.items()}
    side = min(sides.values(), default=1)
    if larger := [origin for origin in found if sides[origin] > side]:
        smallest = min(sides, key=sides.__getitem__)
        log.info(f"Reading {side}x{side} views of every scene, as {smallest.name} has no more.")
        list(in_threads(lambda o: scan(o, views=side), larger, "Reading scenes"))
    return found, side


def check_one_kind(found: Mapping[Origin, SceneInfo]) -> None:
    """Refuses a mix of photographs and light fields."""
    photos = [origin for origin, info in found.items() if info.grid == (1, 1)]
    light_fields = [origin for origin, info in found.items() if info.grid != (1, 1)]
    if photos and light_fields:
        raise InputError(
            f"{photos[0].place} is a photograph and {light_fields[0].place} a light field. Pass "
            "--views 1 to read only central views, or --layout and --grid if one was misread."
        )


def _reading_notes(found: Mapping[Origin, SceneInfo]) -> Iterator[str]:
    """Each of the reader's warnings once, with the scenes that it is about."""
    names = collections.defaultdict(list)
    for origin, info in found.items():
        for warning in info.warnings:
            names[warning].append(origin.name)
    yield from (f"{format_list(scenes)}: {warning}" for warning, scenes in names.items())


def check_view_axes(found: Mapping[Origin, SceneInfo], given: str | None) -> None:
    """Refuses scenes whose parallax contradicts the convention, unless they are rare."""
    pairs = found.items()
    unusual = [origin.name for origin, info in pairs if info.needed_axes or info.disorder]
    if len(unusual) <= _ODD_PARALLAX_SHARE * len(found):
        if unusual:
            scenes = format_count(len(unusual), "scene")
            log.info(f"Unusual parallax in {scenes}, read like the rest: {format_list(unusual)}.")
        return
    if disordered := [(origin, info.disorder) for origin, info in pairs if info.disorder]:
        raise InputError(
            f"{disordered[0][0].place}: its views are out of order, as in {len(disordered)} of "
            f"{format_count(len(found), 'scene')}: {disordered[0][1]}. Store them row by row, "
            "or pass --views 1."
        )
    odd = {origin: info.needed_axes for origin, info in pairs if info.needed_axes}
    needed, count = collections.Counter(odd.values()).most_common(1)[0]
    first = next(origin for origin in odd if odd[origin] == needed)
    remedy = f"Pass --view-axes {combine_view_axes(given, needed)}"
    if count < len(found):
        remedy += " if one tool stored them all, or else --view-axes auto"
    raise InputError(
        f"{first.place}: its parallax shows swapped or flipped view axes, as in {count} of "
        f"{format_count(len(found), 'scene')}. {remedy}."
    )


def check_unchanged(place: str | Path, key_before: str, key_after: str) -> None:
    """What was read while a file changed must not be cached under either content."""
    if key_before != key_after:
        raise InputError(f"{place}: it changed while it was being read. Run the command again.")
