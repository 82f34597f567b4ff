"""Turns a scene folder's masks and annotations into label maps over one list of classes."""

import collections
import dataclasses
import functools
from collections.abc import Sequence
from typing import TypeAlias

import numpy as np

from fcm_jax import cache
from fcm_jax.data.decoding import SceneInfo, check_unchanged
from fcm_jax.data.folders.entries import NO_FOLDER, SceneEntry
from fcm_jax.data.folders.listing import Listing
from fcm_jax.data.labels.class_table import (
    FOLDER_NAME,
    IGNORE_NAME,
    SET_MARK,
    ClassTable,
    Spelling,
    read_class_table,
)
from fcm_jax.data.labels.legends import commonest_class, name_values
from fcm_jax.errors import InputError
from fcm_jax.files import images, masks
from fcm_jax.lightfield.geometry import transform_plane
from fcm_jax.lightfield.types import IGNORE, OTHER_NAME, DataOptions, LabelMap, MaskOrientation
from fcm_jax.text import format_count, format_list, normalize_name
from fcm_jax.workers import in_threads

_SCRIBBLES_LEAVE = 0.8  # of a picture unpainted, at the least

Values: TypeAlias = dict[SceneEntry, list[masks.Value]]
Names: TypeAlias = dict[SceneEntry, list[str]]
"""The class of each value of each scene's mask."""


@dataclasses.dataclass(frozen=True)
class LabelSource:
    """One scene's mask or annotation."""

    entry: SceneEntry
    stated: tuple[int | masks.Colour, ...]
    """The values that the user has listed, where masks may be thin scribbles."""

    @functools.cached_property
    def key(self) -> str:
        """Of all that the mask depends on."""
        annotation, files = self.entry.annotation, [self.entry.mask] if self.entry.mask else []
        if annotation:
            return cache.digest("annotation", annotation.key, annotation.picture, annotation.names)
        return cache.digest(
            "mask", masks.MASK_READER_VERSION, self.stated, cache.digest_files(files)
        )

    def read(self) -> masks.Mask:
        assert self.entry.mask
        if annotation := self.entry.annotation:
            drawn = annotation.draw(self.entry.path)
            shares = np.bincount(drawn.ravel(), minlength=len(annotation.names) + 1) / drawn.size
            values = (masks.Value(k, None, share, False) for k, share in enumerate(shares.tolist()))
            return masks.Mask(drawn, tuple(values))
        key, mask = self.key, masks.read_mask(self.entry.mask, self.stated)
        check_unchanged(self.entry.mask, key, dataclasses.replace(self).key)
        return mask

    def values(self, store: cache.Cache) -> list[masks.Value]:
        if (stored := store.get_json(f"{self.key}.json")) is None:
            stored = [dataclasses.astuple(value) for value in self.read().values]
            store.put_json(f"{self.key}.json", stored)
        return [masks.Value(id_, colour and tuple(colour), *rest) for id_, colour, *rest in stored]


@dataclasses.dataclass(frozen=True)
class MaskReading:
    """How one mask becomes a label map."""

    source: LabelSource
    ids: tuple[int, ...]
    """The label id of each of the mask's values."""
    orientation: MaskOrientation | None = None

    def labels(self, info: SceneInfo) -> LabelMap:
        """The label map of the central view of the scene that `info` describes."""
        labels = self._upright(self.source.read().labels(self.ids), info)
        try:
            return masks.fit_to_scene(labels, info.size, info.grid, info.layout == "mosaic")
        except InputError as error:
            raise InputError(f"{self.source.entry.mask}: {error}") from None

    def _upright(self, labels: LabelMap, info: SceneInfo) -> LabelMap:
        """Photographs are turned as their EXIF tag asks, and some labelling tools ignore it."""
        entry = self.source.entry
        assert entry.mask
        symmetry = images.exif_symmetry(entry.path) if info.layout == "photo" else 0
        if not symmetry or (entry.annotation and entry.annotation.upright):
            return labels
        if not entry.annotation and images.exif_symmetry(entry.mask):
            return labels  # Its own tag has turned it.
        turned = transform_plane(labels, symmetry)
        if turned.shape != labels.shape:
            return turned if turned.shape == info.size else labels
        if self.orientation is None:
            raise InputError(
                f"{entry.path}: its EXIF tag turns it, and {entry.mask.name} does not say whether "
                "it was drawn before or after that. Pass --mask-orientation upright if your tool "
                "showed the photograph upright, or else --mask-orientation stored."
            )
        return turned if self.orientation == "stored" else labels


@dataclasses.dataclass(frozen=True)
class Labelling:
    """A folder's classes, and how its masks are read."""

    classes: tuple[str, ...]
    sets: tuple[str, ...]
    """Such as "Fabric|Leather". Their label ids follow those of the classes."""
    readings: dict[SceneEntry, MaskReading]
    materials: dict[SceneEntry, str]
    """Each labelled scene's folder class or, if it has none, the rarest class in its mask."""
    notes: list[str]

    @property
    def names(self) -> dict[int, str]:
        """Of each label id."""
        return dict(enumerate([OTHER_NAME, *self.classes, *self.sets])) | {IGNORE: IGNORE_NAME}

    def labels(self, entry: SceneEntry, info: SceneInfo) -> LabelMap:
        """From a scene's mask or else its folder. Transparent pixels are ignored."""
        if reading := self.readings.get(entry):
            labels = reading.labels(info)
        else:
            labels = np.full(info.size, (OTHER_NAME, *self.classes).index(entry.material), np.uint8)
        opaque = images.read_image(entry.path).opaque() if info.has_transparency else None
        return labels if opaque is None else np.where(opaque, labels, np.uint8(IGNORE))

    def cache_labels(self, entry: SceneEntry, info: SceneInfo, store: cache.Cache) -> str | None:
        """Puts a label map into the cache and returns its digest, unless the folder says it all."""
        reading = self.readings.get(entry)
        if not (reading or info.has_transparency):
            return None
        key = cache.digest(
            (reading.source.key, reading.ids, reading.orientation) if reading else entry.material,
            (self.classes, info.size, info.grid, info.layout),
            info.layout == "photo" and images.exif_symmetry(entry.path),
            info.has_transparency and cache.digest_files([entry.path]),
        )
        digest = store.get_json(f"{key}.json")
        if digest is None or not store.holds(labels_entry(digest)):
            labels = self.labels(entry, info)
            digest = cache.digest(labels)
            store.put(labels_entry(digest), labels)
            store.put_json(f"{key}.json", digest)
        return digest


def plan_labels(
    listing: Listing,
    store: cache.Cache,
    options: DataOptions = DataOptions(),  # noqa: B008
    needs_classes: bool = True,
) -> Labelling:
    """Looks at every mask, and decides what their values mean."""
    entries = listing.entries
    masked = [entry for entry in entries if entry.mask]
    folders = sorted({e.material for e in entries} - {OTHER_NAME, NO_FOLDER}, key=normalize_name)
    spell = Spelling(folders)
    table = read_class_table(listing.classes_file, spell) if listing.classes_file and masked else {}
    by_folder = _marks_class_folders(folders, table)

    sources = {entry: LabelSource(entry, () if by_folder else tuple(table)) for entry in masked}
    scans = in_threads(lambda entry: sources[entry].values(store), masked, "Reading masks")
    values = dict(zip(masked, scans, strict=True))
    plain = [value for entry in masked if not entry.annotation for value in values[entry]]
    if listing.classes_file and plain:  # The masks show where a bare list starts counting.
        table = read_class_table(listing.classes_file, spell, {value.id or 0 for value in plain})
    names, notes = _name_all_values(values, folders, table, spell)
    is_annotated = any(entry.annotation for entry in masked)
    default = OTHER_NAME if by_folder and not is_annotated else None
    notes += _settle_unpainted(values, names, table, options.unpainted or default)

    commonest = _commonest_classes(values, names, by_folder) if needs_classes else {}
    listed = {name for name in table.values() if SET_MARK not in name}
    classes, sets = _classes_and_sets(names, folders, listed, commonest)
    if (needs_classes and not classes) or len(classes) + len(sets) >= IGNORE:
        raise InputError(
            f"{entries[0].path.parents[1]}: it has {len(classes) + len(sets)} classes and "
            f'sets besides "{OTHER_NAME}", and a scene folder needs 1 to {IGNORE - 1}.'
        )
    ids = {name: i for i, name in enumerate([OTHER_NAME, *classes, *sets])} | {IGNORE_NAME: IGNORE}
    readings = {
        e: MaskReading(sources[e], tuple(ids[name] for name in names[e]), options.mask_orientation)
        for e in masked
    }
    materials = _materials(entries, names, classes)

    if odd := [e.name for e in commonest if e.material in classes and commonest[e] != e.material]:
        what = f"In {format_count(len(odd), 'mask')} the commonest class is not the folder's"
        notes.append(f"{what}: {format_list(odd, 5)}.")
    if absent := sorted(listed - {*ids, FOLDER_NAME}):
        notes.append(f"No mask shows these of the listed classes: {format_list(absent, 5)}.")
    if unlabelled := [entry.name for entry in entries if entry not in materials]:
        notes.append(f"Skipped scenes with no mask: {format_list(unlabelled, 5)}.")
    return Labelling(classes, sets, readings, materials, notes)


def _marks_class_folders(folders: Sequence[str], table: ClassTable) -> bool:
    """Whether masks mark the regions of their folder's class. A table may name other classes."""
    names_a_folder = any(name in (*folders, FOLDER_NAME) for name in table.values())
    return bool(folders) and (names_a_folder or not table)


def _name_all_values(
    values: Values, folders: Sequence[str], table: ClassTable, spell: Spelling
) -> tuple[Names, list[str]]:
    """A mask's values are named by a legend, and an annotation names its own."""
    plain = {entry: values[entry] for entry in values if not entry.annotation}
    names, notes = name_values(plain, folders, table)
    for entry in values:
        if annotation := entry.annotation:
            names[entry] = [OTHER_NAME, *(spell(n, annotation.file) for n in annotation.names)]
    if annotated := len(values) - len(plain):
        notes.append(f"{format_count(annotated, 'scene')} labelled by annotations.")
    return names, notes


def _commonest_classes(
    values: Values, names: Names, by_folder: bool
) -> dict[SceneEntry, str | None]:
    """Of each mask outside the folder "other". Refuses masks that all mark nothing."""
    commonest = {
        e: commonest_class(names[e], values[e]) for e in values if e.material != OTHER_NAME
    }
    if commonest and not any(commonest.values()):
        example = f"0,{FOLDER_NAME}" if by_folder else "1,Wood"
        raise InputError(
            f"{next(iter(commonest)).mask}: no mask marks any class; all is other or ignored. "
            f'Name each id or colour in a classes.csv, in lines like "{example}".'
        )
    return commonest


def _classes_and_sets(
    names: Names, folders: Sequence[str], listed: set[str], commonest: dict[SceneEntry, str | None]
) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """The classes are those that masks show, alone or in a set, and the class folders."""
    labels = {name for found in names.values() for name in found}
    sets = {label for label in labels if SET_MARK in label and label not in folders}
    in_sets = {name for label in sets for name in label.split(SET_MARK)}
    classes = (labels - sets) | in_sets
    # A folder such as all/ or batch1/, whose masks show only other classes, just holds files.
    marked = {entry.material for entry, name in commonest.items() if name}
    # Then so do the folders beside it that have no labels yet, unless the table names them.
    only_class_folders = marked <= {*classes, NO_FOLDER}
    classes |= {f for f in folders if f not in marked and (only_class_folders or f in listed)}
    classes -= {OTHER_NAME, IGNORE_NAME}
    return tuple(sorted(classes, key=normalize_name)), tuple(sorted(sets))


def _settle_unpainted(
    values: Values, names: Names, table: ClassTable, unpainted: str | None
) -> list[str]:
    """What no one painted or named has been read as "other". Makes it unknown where it is."""

    def is_unpainted(entry: SceneEntry, value: masks.Value) -> bool:
        is_listed = not entry.annotation and (value.id in table or masks.BLACK in table)
        return not is_listed and bool(value.id == 0 or value.closest([masks.BLACK]))

    blank = [
        (entry, place, value.share)
        for entry in values
        for place, value in enumerate(values[entry])
        if names[entry][place] == OTHER_NAME and is_unpainted(entry, value)
    ]
    notes = []
    if blank and unpainted is None:
        share = sum(share for *_, share in blank) / len(values)
        unpainted = "unknown" if share > _SCRIBBLES_LEAVE else OTHER_NAME
        notes.append(f"The {share:.0%} that is unpainted counts as {unpainted}; see --unpainted.")
    for entry, place, _ in blank if unpainted == "unknown" else ():
        names[entry][place] = IGNORE_NAME
    return notes


def _materials(
    entries: Sequence[SceneEntry], names: Names, classes: Sequence[str]
) -> dict[SceneEntry, str]:
    """A split is made material by material, so the rarest class gets a share on every side."""
    shown = {entry: set(found).intersection(classes) for entry, found in names.items()}
    scenes = collections.Counter(name for found in shown.values() for name in found)
    materials = {}
    for entry in entries:
        if entry.material in (*classes, OTHER_NAME):
            materials[entry] = entry.material
        elif entry in shown:
            materials[entry] = min(shown[entry], key=lambda n: (scenes[n], n), default=OTHER_NAME)
    return materials


def labels_entry(digest: str) -> str:
    """Where a label map lies in the cache."""
    return f"{digest}.labels"
