"""Turns a scene folder's masks into label maps over one list of classes."""

import dataclasses
from pathlib import Path

from fcm_jax import cache
from fcm_jax.data.decoding import SceneInfo, check_unchanged
from fcm_jax.data.folders import Listing, SceneEntry
from fcm_jax.data.legends import IGNORE_NAME, name_values
from fcm_jax.errors import InputError
from fcm_jax.lightfield import masks
from fcm_jax.lightfield.types import IGNORE, OTHER, OTHER_NAME, LabelMap
from fcm_jax.text import format_count, format_list, normalize_name
from fcm_jax.workers import in_threads


@dataclasses.dataclass(frozen=True)
class Recipe:
    """How one mask becomes a label map."""

    path: Path
    key: str
    """Of the file's bytes and the reader's version."""
    ids: tuple[int, ...]
    """The label id of each of the mask's values."""

    def labels(self, info: SceneInfo) -> LabelMap:
        """The label map of the central view of the scene that `info` describes."""
        labels = masks.read_mask(self.path).labels(self.ids)
        check_unchanged(self.path, self.key, _key(self.path))
        try:
            return masks.fit_to_scene(labels, info.size, info.grid, info.layout == "mosaic")
        except InputError as error:
            raise InputError(f"{self.path}: {error}") from None


@dataclasses.dataclass(frozen=True)
class Labelling:
    """A folder's classes, and how its masks are read."""

    classes: tuple[str, ...]
    recipes: dict[SceneEntry, Recipe]
    notes: list[str]


def plan_labels(listing: Listing, store: cache.Cache) -> Labelling:
    """Looks at every mask, and decides what their values mean."""
    paths = {entry: entry.mask for entry in listing.entries if entry.mask}
    scans = in_threads(lambda path: _scan_mask(path, store), list(paths.values()), "Reading masks")
    found = dict(zip(paths, scans, strict=True))
    folders = sorted(
        {entry.material for entry in listing.entries} - {OTHER_NAME}, key=normalize_name
    )
    values = {entry: values for entry, (_, values) in found.items()}
    meanings = name_values(values, folders, listing.classes_file)

    names = {name for names in meanings.names.values() for name in names}
    classes = sorted(names.union(folders) - {OTHER_NAME, IGNORE_NAME}, key=normalize_name)
    if not 0 < len(classes) < IGNORE:
        raise InputError(
            f"{listing.entries[0].path.parents[1]}: it has {len(classes)} classes besides "
            f'"{OTHER_NAME}", and a scene folder needs 1 to {IGNORE - 1}.'
        )
    ids = {OTHER_NAME: OTHER, IGNORE_NAME: IGNORE} | {c: i for i, c in enumerate(classes, 1)}
    recipes = {
        entry: Recipe(paths[entry], key, tuple(ids[name] for name in meanings.names[entry]))
        for entry, (key, _) in found.items()
    }

    notes = [f"{format_count(n, 'mask')} read by {title}." for title, n in meanings.titles.items()]
    if meanings.odd:
        notes.append(
            f"In {format_count(len(meanings.odd), 'mask')} the commonest class is not the "
            "folder's: "
            f"{format_list(entry.name for entry in meanings.odd)}."
        )
    return Labelling(tuple(classes), recipes, notes)


def cache_labels(recipe: Recipe, info: SceneInfo, store: cache.Cache) -> str:
    """Puts a label map into the cache, and returns its digest."""
    key = cache.digest(recipe.key, recipe.ids, info.size, info.grid, info.layout) + ".json"
    digest = store.get_json(key)
    if digest is None or not store.holds(labels_entry(digest)):
        labels = recipe.labels(info)
        digest = cache.digest(labels)
        store.put(labels_entry(digest), labels)
        store.put_json(key, digest)
    return digest


def labels_entry(digest: str) -> str:
    """Where a label map lies in the cache."""
    return f"{digest}.labels"


def _key(path: Path) -> str:
    return cache.digest("mask", masks.MASK_READER_VERSION, cache.digest_files([path]))


def _scan_mask(path: Path, store: cache.Cache) -> tuple[str, list[masks.Value]]:
    key = _key(path)
    stored = store.get_json(f"{key}.json")
    if stored is None:
        stored = [dataclasses.astuple(value) for value in masks.read_mask(path).values]
        check_unchanged(path, key, _key(path))
        store.put_json(f"{key}.json", stored)
    return key, [masks.Value(id_, colour and tuple(colour), *rest) for id_, colour, *rest in stored]
