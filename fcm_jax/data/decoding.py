"""Decodes scenes into the cache, and decides how many of their views are read."""

import collections
import dataclasses
import logging
from collections.abc import Callable, Sequence
from pathlib import Path

import cattrs

from fcm_jax import cache
from fcm_jax.data.duplicates import perceptual_hash
from fcm_jax.errors import InputError
from fcm_jax.files import reading
from fcm_jax.lightfield.geometry import central_view, most_views, select_views
from fcm_jax.lightfield.parallax import combine_view_axes, find_disorder, measure_parallax
from fcm_jax.lightfield.types import Layout
from fcm_jax.text import format_count, format_list
from fcm_jax.workers import in_threads

log = logging.getLogger(__name__)

DEFAULT_VIEWS = 7
LIKE_THE_REST = "read like the other files of the same size"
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
    like_the_rest: bool
    """Whether its layout was taken from other files, since its own pixels show none."""
    perceptual_hash: str | None
    disorder: str | None = None
    """How its views are out of order."""
    has_transparency: bool = False
    """Whether it is a photograph with transparent pixels."""
    warnings: tuple[str, ...] = ()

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
            samples=decoded.samples,
            disparity=(parallax.low, parallax.high) if parallax else None,
            needed_axes=parallax.view_axes if parallax else None,
            like_the_rest=LIKE_THE_REST in decoded.notes,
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
    if stored := store.get_json(f"{key}.info"):
        info = cattrs.structure(stored, SceneInfo)
        if not views or store.holds(entry(info)):
            return info
    decoded = origin.read()
    check_unchanged(origin.place, key, origin.key())
    info = SceneInfo.of(decoded)
    if views:
        side = min(views, most_views(info.grid))
        store.put(entry(info), select_views(decoded.light_field, side, whole_grid))
    store.put_json(f"{key}.info", vars(info))
    return info


def cache_views(
    origins: Sequence[Origin], store: cache.Cache, views: int | None, whole_grid: bool
) -> tuple[list[SceneInfo], int]:
    """Caches every scene's views. Returns what each holds, and the views per side."""
    wanted = views or DEFAULT_VIEWS
    scans = in_threads(
        lambda o: scan_scene(o, store, wanted, whole_grid), origins, "Reading scenes"
    )
    found: list[SceneInfo] = []
    for origin, info in zip(origins, scans, strict=True):
        found.append(info)
        rows, columns = info.grid
        if views and views > most_views(info.grid):
            raise InputError(
                f"{origin.place}: it has {rows}x{columns} views, and {views}x{views} are needed. "
                f"Use --views {most_views(info.grid)}, or data with more views."
            )
        if not views and (info.grid == (1, 1)) != (found[0].grid == (1, 1)):
            photo, other = (origin, origins[0]) if info.grid == (1, 1) else (origins[0], origin)
            raise InputError(
                f"{photo.place} is a photograph and {other.place} a light field. Pass --views 1 "
                "to read only central views, or --layout and --grid if one was misread."
            )
    if plain := [o.name for o, info in zip(origins, found, strict=True) if info.like_the_rest]:
        log.info(
            f"No layout shows in {format_count(len(plain), 'scene')}, {LIKE_THE_REST}: "
            f"{format_list(plain)}."
        )
    for warning in list_warnings(origins, found):
        log.info(warning)
    sides = [min(wanted, most_views(info.grid)) for info in found]
    side = min(sides)
    if larger := [origin for origin, own in zip(origins, sides, strict=True) if own > side]:
        smallest = origins[sides.index(side)]
        log.info(f"Reading {side}x{side} views of every scene, as {smallest.name} has no more.")
        list(in_threads(lambda o: scan_scene(o, store, side, whole_grid), larger, "Reading scenes"))
    return found, side


def list_warnings(origins: Sequence[Origin], found: Sequence[SceneInfo]) -> list[str]:
    """Each of the reader's warnings once, with the scenes that it is about."""
    names = collections.defaultdict(list)
    for origin, info in zip(origins, found, strict=True):
        for warning in info.warnings:
            names[warning].append(origin.name)
    return [f"{format_list(scenes)}: {warning}" for warning, scenes in names.items()]


def check_view_axes(
    origins: Sequence[Origin], found: Sequence[SceneInfo], given: str | None
) -> None:
    """Refuses scenes whose parallax contradicts the convention, unless they are rare."""
    pairs = list(zip(origins, found, strict=True))
    unusual = [origin.name for origin, info in pairs if info.needed_axes or info.disorder]
    if len(unusual) <= _ODD_PARALLAX_SHARE * len(origins):
        if unusual:
            scenes = format_count(len(unusual), "scene")
            log.info(f"Unusual parallax in {scenes}, read like the rest: {format_list(unusual)}.")
        return
    if disordered := [(origin, info.disorder) for origin, info in pairs if info.disorder]:
        raise InputError(
            f"{disordered[0][0].place}: its views are out of order, as in {len(disordered)} of "
            f"{format_count(len(origins), 'scene')}: {disordered[0][1]}. Store them row by row, "
            "or pass --views 1."
        )
    odd = {origin: info.needed_axes for origin, info in pairs if info.needed_axes}
    needed, count = collections.Counter(odd.values()).most_common(1)[0]
    first = next(origin for origin in odd if odd[origin] == needed)
    remedy = f"Pass --view-axes {combine_view_axes(given, needed)}"
    if count < len(origins):
        remedy += " if one tool stored them all, or else --view-axes auto"
    raise InputError(
        f"{first.place}: its parallax shows swapped or flipped view axes, as in {count} of "
        f"{format_count(len(origins), 'scene')}. {remedy}."
    )


def check_unchanged(place: str | Path, key_before: str, key_after: str) -> None:
    """What was read while a file changed must not be cached under either content."""
    if key_before != key_after:
        raise InputError(f"{place}: it changed while it was being read. Run the command again.")
