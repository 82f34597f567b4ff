"""A folder's pictures and labels. Each change is on disk at once, as `train.py` reads it."""

import contextlib
import dataclasses
import shutil
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from PIL import ExifTags, Image

from fcm_jax import cache, storage
from fcm_jax.data.decoding import SceneInfo
from fcm_jax.data.folders import file_names, listing
from fcm_jax.data.folders.entries import SceneEntry, UnlabelledError, picture_entries
from fcm_jax.data.folders.places import find_classes_file, scene_folder
from fcm_jax.data.labels.class_table import IGNORE_NAME, Spelling, read_class_table
from fcm_jax.data.labels.labelling import plan_labels
from fcm_jax.errors import InputError
from fcm_jax.files import images, masks, reading
from fcm_jax.lightfield.geometry import transform_plane
from fcm_jax.lightfield.types import IGNORE, DataOptions, LabelMap
from fcm_jax.text import csv_line


class PaintedFolder:
    """Label maps here hold the values of `table`, and not a model's ids."""

    def __init__(self, folder: Path, options: DataOptions) -> None:
        if not folder.is_dir():
            raise InputError(f"{folder}: this is no folder. Name one that holds pictures.")
        top, self.options = scene_folder(folder), options
        self.root = top.parent if top != folder and file_names.is_image_folder(top) else top
        try:
            found = listing.list_folder(self.root)
        except UnlabelledError:
            found = listing.Listing([], find_classes_file(self.root), [])
        labelled = {entry.path: entry for entry in found.entries if entry.mask}
        self._originals = {self.inside(entry.mask) for entry in found.entries if entry.mask}
        pictures = {entry.path: entry for entry in picture_entries(top, options)} | labelled
        self.entries = [entry for entry in pictures.values() if entry.path not in self._originals]
        if not self.entries:
            raise InputError(f"{folder}: it is no folder of scenes. Name the one that holds them.")
        mask_folders = filter(file_names.is_mask_folder, file_names.subfolders(self.root))
        self._masks, self._written = next(mask_folders, self.root / "labels"), dict[Path, str]()

        try:
            self._plan = plan_labels(found, cache.Cache(), options, needs_classes=False)
        except InputError:  # A damaged mask stops only its own picture.
            found = dataclasses.replace(found, entries=list(filter(_is_readable, found.entries)))
            self._plan = plan_labels(found, cache.Cache(), options, needs_classes=False)
        shown = self._values_shown()
        self.must_convert, self._listed = shown is None, dict[Any, str]()
        if shown and found.classes_file:
            spell = Spelling(self._plan.classes)
            self._listed = read_class_table(found.classes_file, spell, shown.keys() - {IGNORE})
        self.table = {value: name for value, name in self._listed.items() if isinstance(value, int)}
        self.table |= shown or {IGNORE: IGNORE_NAME}
        self._values = np.full(256, IGNORE, np.uint8)  # for each of the plan's ids
        for label, name in self._plan.names.items():
            self._values[label] = _enter(self.table, name)

    def inside(self, path: Path) -> Path:
        if not path.resolve().is_relative_to(self.root):
            raise InputError(f"{path}: a link leads out of {self.root}. Put a copy in its place.")
        return path

    def read(self, index: int) -> reading.Reading:
        for file in reading.scene_files(self.entries[index].path):
            self.inside(file)
        return reading.read(self.entries[index].path, self.options)

    def labels(self, index: int, scene: reading.Reading) -> LabelMap:
        """The labels that a picture had when the folder was opened."""
        if (entry := self.entries[index]).mask:
            if entry not in self._plan.readings:
                raise InputError(f"{entry.mask}: this mask is damaged. Replace it, or remove it.")
            return self._values[self._plan.labels(entry, SceneInfo.of(scene))]
        return np.broadcast_to(np.uint8(IGNORE), scene.light_field.shape[2:4])

    def name_class(self, name: str, old_name: str = "") -> str:
        """Adds a class, or renames one. Gives the name as the table spells it."""
        name = Spelling(set(self.table.values()) - {old_name})(name, "The name")
        table = {value: name if own == old_name else own for value, own in self.table.items()}
        _enter(table, name)
        self._write_table(table)
        return name

    def write_labels(self, index: int, labels: LabelMap) -> None:
        entry, image, exif = self.entries[index], Image.fromarray(labels), Image.Exif()
        symmetry = images.exif_symmetry(entry.path)
        if symmetry and transform_plane(labels, symmetry).shape == labels.shape:
            # Its size cannot show that the mask is upright, so it gets a tag of its own.
            image, exif[ExifTags.Base.Orientation] = image.rotate(180), 3
        self._write_table(self.table)
        with self._replacing(path := self._masks / f"{entry.name}.png") as scratch:
            image.save(scratch, compress_level=1, exif=exif)
        if labels.min() == IGNORE:
            path.unlink()

    def convert(self, maps: dict[int, LabelMap]) -> None:
        """Writes these as masks, in place of labels beside which strokes cannot be saved."""
        for file in self._originals:
            self._keep(file)
            file.unlink()
        self.must_convert = False
        for index, labels in maps.items():
            self.write_labels(index, labels)

    def _values_shown(self) -> dict[int, str] | None:
        """The class of each id in the masks. None unless they are exact, and where ours go."""
        table = {IGNORE: IGNORE_NAME}
        for entry, mask in self._plan.readings.items():
            for value, label in zip(mask.source.values(cache.Cache()), mask.ids, strict=True):
                is_ours = entry.mask == self._masks / f"{entry.name}.png" and not value.blurred
                name = self._plan.names[label]
                if not is_ours or value.id is None or table.setdefault(value.id, name) != name:
                    return None
        return table

    def _write_table(self, table: dict[int, str]) -> None:
        if self.must_convert:
            raise InputError("The folder's labels must be converted first. Reload the page.")
        if table != self._listed:
            with self._replacing(self.root / "classes.csv") as scratch:
                rows = "".join(map(csv_line, sorted(table.items())))
                scratch.write_text(f"value,class\n{rows}", encoding="utf-8")
                if read_class_table(scratch, Spelling(())) != table:
                    raise InputError("classes.csv cannot hold that name. Begin it with a letter.")
            self.table, self._listed = table, {**table}

    @contextlib.contextmanager
    def _replacing(self, path: Path) -> Iterator[Path]:
        self.inside(path).parent.mkdir(parents=True, exist_ok=True)
        with storage.replacing(path) as scratch:
            yield scratch
            if path.exists() and storage.sha256(path) != self._written.get(path):
                self._keep(path)  # It is from before, or another program has changed it.
        self._written[path] = storage.sha256(path)

    def _keep(self, path: Path) -> None:
        dated = self.root / ".originals" / time.strftime("%Y-%m-%d_%H.%M.%S")
        copy = self.inside(dated / path.relative_to(self.root))
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy2(path, copy)


def _is_readable(entry: SceneEntry) -> bool:
    with contextlib.suppress(InputError):
        return not entry.mask or bool(entry.annotation or masks.load_pixels(entry.mask))
    return False


def _enter(table: dict[int, str], name: str) -> int:
    """The value that stands for a name. A new name is given the first that is free."""
    for value in sorted(range(256), key=lambda value: value not in table):
        if table.setdefault(value, name) == name:
            return value
    raise InputError(f"classes.csv has no value below {IGNORE} left for {name}.")
