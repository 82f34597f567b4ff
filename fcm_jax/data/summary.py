"""What `fcm inspect` says of a scene folder or a build."""

import collections
from collections.abc import Callable, Hashable, Iterable, Sequence
from pathlib import Path

import numpy as np

from fcm_jax import cache
from fcm_jax.data import decoding
from fcm_jax.data.decoding import Origin, SceneInfo
from fcm_jax.data.duplicates import list_copies
from fcm_jax.data.folders.decoders import folder_origins
from fcm_jax.data.folders.listing import NO_FOLDER, Listing, SceneEntry, list_folder
from fcm_jax.data.labels import labelling
from fcm_jax.data.tfds import built
from fcm_jax.errors import InputError
from fcm_jax.lightfield.types import IGNORE, OTHER_NAME, DataOptions, LabelMap, ReadOptions
from fcm_jax.text import format_count, format_list
from fcm_jax.workers import in_threads

_PROBLEMS_SHOWN = 20


def summarise(folder: str | Path, read: DataOptions) -> str:
    """Reads every scene and mask. Unlike training, it goes on after a problem and lists them."""
    store, problems = cache.Cache(), list[str]()
    if found := built.named_build(folder):
        build = built.Build(found)
        origins, title = build.origins(read.view_axes), f"{found}: {build.description}"
        entries = [
            SceneEntry(s["name"], s["material"], found, found if s["labels"] else None)
            for s in build.scenes
        ]
        listing = Listing(entries, None, [])
        scenes, warnings = _read_scenes(listing, origins, read, store, problems)
        shares, mask_notes = _read_built_masks(build, listing, scenes, problems), list[str]()
    else:
        listing = list_folder(Path(folder))
        origins = folder_origins(listing.entries, read, store)
        title = f"{folder}: {format_count(len(listing.entries), 'scene')}"
        scenes, warnings = _read_scenes(listing, origins, read, store, problems)
        shares, mask_notes = _read_masks(listing, scenes, store, problems, read)
    masked = sum(entry.mask is not None for entry in listing.entries)
    if masked < len(listing.entries):
        bare = format_count(len(listing.entries) - masked, "scene")
        mask_notes.append(f"None for {bare}, so the folder is the label.")

    info = list(scenes.values())
    rows = {
        "layouts": _tally(map(_layout, info)),
        "grids": _tally("{}x{}".format(*scene.grid) for scene in info),
        "sizes": _tally("{1}x{0}".format(*scene.size) for scene in info),
        "disparity": _disparity(info),
        "masks": " ".join(mask_notes),
        "duplicates": format_list(list_copies([e.name for e in scenes], info), 10) or "none",
    }
    lines = [title, ""]
    lines += [*_class_table(listing, shares), ""]
    lines += [f"{name:11} {text}" for name, text in rows.items() if text]
    lines += [f"{'note':11} {note}" for note in (*listing.notes, *warnings)]
    lines += ["", f"{format_count(len(problems), 'problem')}:" if problems else "No problems."]
    lines += [f"  {problem}" for problem in problems[:_PROBLEMS_SHOWN]]
    if len(problems) > _PROBLEMS_SHOWN:
        lines.append(f"  and {len(problems) - _PROBLEMS_SHOWN:,} more")
    return "\n".join(lines)


def _read_scenes(
    listing: Listing,
    sources: Sequence[Origin],
    read: ReadOptions,
    store: cache.Cache,
    problems: list[str],
) -> tuple[dict[SceneEntry, SceneInfo], list[str]]:
    """The scenes that can be read, and the reader's warnings about them."""
    origins = dict(zip(listing.entries, sources, strict=True))

    def scan(entry: SceneEntry) -> SceneInfo | str:
        try:
            return decoding.scan_scene(origins[entry], store)
        except (InputError, OSError) as error:
            return str(error)

    results = list(in_threads(scan, listing.entries, "Reading scenes"))
    problems += [result for result in results if isinstance(result, str)]
    scenes = {
        e: r for e, r in zip(listing.entries, results, strict=True) if isinstance(r, SceneInfo)
    }
    if len({info.grid == (1, 1) for info in scenes.values()}) > 1:
        problems.append("Photographs and light fields are mixed, so training needs --views 1.")
    readable, infos = [origins[entry] for entry in scenes], list(scenes.values())
    try:
        decoding.check_view_axes(readable, infos, read.view_axes)
    except InputError as error:
        problems.append(str(error))
    return scenes, decoding.list_warnings(readable, infos)


def _read_masks(
    listing: Listing,
    scenes: dict[SceneEntry, SceneInfo],
    store: cache.Cache,
    problems: list[str],
    options: DataOptions,
) -> tuple[dict[str, float], list[str]]:
    """Each class's share of the pixels, and notes on how the masks were read."""
    try:
        plan = labelling.plan_labels(listing, store, options)
    except InputError as error:
        problems.append(str(error))
        return {}, []
    labelled, names = [e for e in scenes if e in plan.materials], (*plan.classes, *plan.sets)
    return _shares(names, labelled, lambda e: plan.labels(e, scenes[e]), problems), plan.notes


def _read_built_masks(
    build: built.Build,
    listing: Listing,
    scenes: dict[SceneEntry, SceneInfo],
    problems: list[str],
) -> dict[str, float]:
    places = {entry: index for index, entry in enumerate(listing.entries)}
    return _shares(build.classes, list(scenes), lambda e: build.labels(places[e]), problems)


def _shares(
    classes: Sequence[str],
    entries: Sequence[SceneEntry],
    labels: Callable[[SceneEntry], LabelMap],
    problems: list[str],
) -> dict[str, float]:
    names = dict(enumerate([OTHER_NAME, *classes])) | {IGNORE: "(ignored)"}
    pixels = np.zeros(256, np.int64)

    def count(entry: SceneEntry) -> np.ndarray | str:
        try:
            return np.bincount(labels(entry).ravel(), minlength=256)
        except InputError as error:
            return str(error)

    for result in in_threads(count, entries, "Reading masks"):
        if isinstance(result, str):
            problems.append(result)
        else:
            pixels += result
    return {name: pixels[i] / pixels.sum() for i, name in names.items() if pixels[i]}


def _class_table(listing: Listing, shares: dict[str, float]) -> list[str]:
    scenes = collections.Counter(entry.material for entry in listing.entries)
    masks = collections.Counter(entry.material for entry in listing.entries if entry.mask)
    names = [*filter(None, scenes), *(name for name in shares if name not in scenes)]
    width = max(len(name) for name in ("class", *names))
    if NO_FOLDER in scenes or (shares and not shares.keys() & scenes.keys()):
        return [f"{'class':{width}}  pixels", *(f"{n:{width}}  {shares[n]:6.1%}" for n in shares)]
    lines = [f"{'class':{width}}  scenes   masks  pixels"]
    for name in names:
        share = f"{shares[name]:.1%}" if name in shares else "-"
        lines.append(f"{name:{width}}  {scenes[name]:6,}  {masks[name]:6,}  {share:>6}")
    return lines


def _tally(items: Iterable[Hashable]) -> str:
    return format_list(
        (f"{item} ({n:,})" for item, n in collections.Counter(items).most_common()), 5
    )


def _layout(scene: SceneInfo) -> str:
    how = f", {decoding.LIKE_THE_REST}" if scene.like_the_rest else ""
    return f"{scene.layout}, {scene.samples}{how}"


def _disparity(scenes: list[SceneInfo]) -> str:
    ranges = np.array([scene.disparity for scene in scenes if scene.disparity])
    return f"{ranges.min():+.2f} to {ranges.max():+.2f} pixels per view" if len(ranges) else ""
