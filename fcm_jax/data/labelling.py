"""Turns a scene folder's masks into label maps over one list of classes."""

import collections
import dataclasses
from pathlib import Path
from typing import TypeAlias

from fcm_jax import cache
from fcm_jax.data.class_table import FOLDER_NAME, IGNORE_NAME, SET_MARK, read_class_table
from fcm_jax.data.decoding import SceneInfo, check_unchanged
from fcm_jax.data.folders import NO_FOLDER, Listing, SceneEntry
from fcm_jax.data.legends import name_values
from fcm_jax.errors import InputError
from fcm_jax.lightfield import masks
from fcm_jax.lightfield.types import IGNORE, OTHER_NAME, LabelMap
from fcm_jax.text import format_count, format_list, normalize_name
from fcm_jax.workers import in_threads

Stated: TypeAlias = tuple[int | masks.Colour, ...]
"""The values of classes.csv, in a folder whose masks may be thin scribbles."""


@dataclasses.dataclass(frozen=True)
class Recipe:
    """How one mask becomes a label map."""

    path: Path
    key: str
    """Of the file's bytes and the reader's version."""
    ids: tuple[int, ...]
    """The label id of each of the mask's values."""
    stated: Stated

    def labels(self, info: SceneInfo) -> LabelMap:
        """The label map of the central view of the scene that `info` describes."""
        labels = masks.read_mask(self.path, self.stated).labels(self.ids)
        check_unchanged(self.path, self.key, _key(self.path, self.stated))
        try:
            return masks.fit_to_scene(labels, info.size, info.grid, info.layout == "mosaic")
        except InputError as error:
            raise InputError(f"{self.path}: {error}") from None


@dataclasses.dataclass(frozen=True)
class Labelling:
    """A folder's classes, and how its masks are read."""

    classes: tuple[str, ...]
    sets: tuple[str, ...]
    """Such as "Fabric|Leather". Their label ids follow those of the classes."""
    recipes: dict[SceneEntry, Recipe]
    materials: dict[SceneEntry, str]
    """Each scene's folder class or, if it has none, the rarest class in its mask."""
    notes: list[str]


def plan_labels(listing: Listing, store: cache.Cache, unpainted: str | None = None) -> Labelling:
    """Looks at every mask, and decides what their values mean."""
    paths = {entry: entry.mask for entry in listing.entries if entry.mask}
    folders = sorted(
        {e.material for e in listing.entries} - {OTHER_NAME, NO_FOLDER}, key=normalize_name
    )
    table = (
        read_class_table(listing.classes_file, folders) if listing.classes_file and paths else {}
    )
    stated = () if folders else tuple(table)
    scans = in_threads(
        lambda path: _scan_mask(path, stated, store), list(paths.values()), "Reading masks"
    )
    found = dict(zip(paths, scans, strict=True))
    values = {entry: values for entry, (_, values) in found.items()}
    meanings = name_values(values, folders, table, unpainted)

    labels = {name for names in meanings.names.values() for name in names}
    sets = sorted(label for label in labels - {*folders} if SET_MARK in label)
    names = labels.difference(sets).union(*(label.split(SET_MARK) for label in sets))
    # A folder such as all/, whose masks show only other classes, just holds files.
    unmarked = {entry.material for entry in listing.entries if not entry.mask}
    marked = {entry.material for entry, name in meanings.commonest.items() if name}
    names.update(folder for folder in folders if folder in unmarked or folder not in marked)
    classes = sorted(names - {OTHER_NAME, IGNORE_NAME}, key=normalize_name)
    if not classes or len(classes) + len(sets) >= IGNORE:
        raise InputError(
            f"{listing.entries[0].path.parents[1]}: it has {len(classes) + len(sets)} classes and "
            f'sets besides "{OTHER_NAME}", and a scene folder needs 1 to {IGNORE - 1}.'
        )
    ids = {name: i for i, name in enumerate([OTHER_NAME, *classes, *sets])} | {IGNORE_NAME: IGNORE}
    recipes = {
        entry: Recipe(paths[entry], key, tuple(ids[name] for name in meanings.names[entry]), stated)
        for entry, (key, _) in found.items()
    }

    notes = meanings.notes
    if odd := [
        e.name
        for e, name in meanings.commonest.items()
        if e.material in classes and name != e.material
    ]:
        notes.append(
            f"In {format_count(len(odd), 'mask')} the commonest class is not the folder's: "
            f"{format_list(odd)}."
        )
    listed = {name for name in table.values() if SET_MARK not in name}
    if absent := sorted(listed - {*ids, FOLDER_NAME}):
        notes.append(f"No mask shows these classes of classes.csv: {format_list(absent, 12)}.")
    materials = _materials(listing.entries, meanings.names, classes)
    return Labelling(tuple(classes), tuple(sets), recipes, materials, notes)


def _materials(
    entries: list[SceneEntry], names: dict[SceneEntry, list[str]], classes: list[str]
) -> dict[SceneEntry, str]:
    """A split is made material by material, so the rarest class gets a share on every side."""
    shown = {entry: set(names.get(entry, ())).intersection(classes) for entry in entries}
    scenes = collections.Counter(name for found in shown.values() for name in found)
    return {
        entry: entry.material
        if entry.material in (*classes, OTHER_NAME)
        else min(shown[entry], key=lambda name: (scenes[name], name), default=OTHER_NAME)
        for entry in entries
    }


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


def _key(path: Path, stated: Stated) -> str:
    return cache.digest("mask", masks.MASK_READER_VERSION, stated, cache.digest_files([path]))


def _scan_mask(path: Path, stated: Stated, store: cache.Cache) -> tuple[str, list[masks.Value]]:
    key = _key(path, stated)
    stored = store.get_json(f"{key}.json")
    if stored is None:
        stored = [dataclasses.astuple(value) for value in masks.read_mask(path, stated).values]
        check_unchanged(path, key, _key(path, stated))
        store.put_json(f"{key}.json", stored)
    return key, [masks.Value(id_, colour and tuple(colour), *rest) for id_, colour, *rest in stored]
