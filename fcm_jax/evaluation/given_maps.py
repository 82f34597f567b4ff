"""Reads the label maps that another method made, for `fcm eval --maps`."""

import collections
import contextlib
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from jaxtyping import Int

from fcm_jax.data.folders.file_names import is_image_folder
from fcm_jax.data.folders.places import find_classes_file
from fcm_jax.data.labels import legends
from fcm_jax.data.labels.class_table import IGNORE_NAME, ClassTable, Spelling, read_class_table
from fcm_jax.data.labels.matching import mask_files, match_masks
from fcm_jax.data.scenes import SceneSet
from fcm_jax.data.splits import find_scene, scenes_by_name
from fcm_jax.errors import InputError
from fcm_jax.files import masks
from fcm_jax.lightfield.types import IGNORE, OTHER, OTHER_NAME, LabelMap
from fcm_jax.text import format_count, format_list

_UNKNOWN = "(another class)"
_COLOUR_SLACK = 40  # in 8-bit RGB
_MOST_STRAY = {False: 0.02, True: 0.3}  # of a map's pixels, by whether the file is lossy
_REMEDY = 'Name each id or colour in a classes.csv among the maps, in lines like "1,Wood".'


class GivenMaps:
    """A folder of maps, matched to scenes by name. Every pixel of a map counts as an answer."""

    def __init__(self, folder: Path, scenes: SceneSet) -> None:
        if not folder.is_dir():
            raise InputError(f"--maps {folder}: there is no such folder.")
        self._scenes, self._spell = scenes, Spelling(scenes.classes)
        self.classes = (*scenes.classes, _UNKNOWN)
        self.files = _match(folder, scenes)
        self.notes = []
        if missing := [s.name for i, s in enumerate(scenes.scenes) if i not in self.files]:
            self.notes.append(
                f"No map for {format_count(len(missing), 'scene')}, so these are not scored: "
                f"{format_list(missing)}."
            )
        listed = find_classes_file(folder, folder.absolute().parent)
        self._has_list = listed is not None
        listed = listed or find_classes_file(
            *filter(Path.is_dir, map(Path, scenes.source.locations))
        )
        self._table: ClassTable = dict(enumerate((OTHER_NAME, *scenes.classes)))
        if listed:
            self._table = read_class_table(listed, self._spell)
            self.notes.append(f"The maps' ids and colours are those of {listed}.")

    def labels(self, index: int) -> LabelMap:
        """Over `classes`, whose last stands for whatever the data lacks."""
        file, scene = self.files[index], self._scenes.scenes[index]
        pixels, palette, lossy = masks.load_pixels(file)
        own = _summary(file).get("labels", ())
        table = {i: self._spell(name, file) for i, name in enumerate(own)} or self._table
        ids = {key: name for key, name in table.items() if isinstance(key, int)}
        is_grey = pixels.shape[-1] == 1 and not lossy
        if is_grey and ids and (palette is None or own or self._has_list):
            names, places = _by_id(file, pixels[..., 0], ids)
        else:
            colours = legends.standard_colours(self._scenes.classes)
            colours |= {key: name for key, name in table.items() if not isinstance(key, int)}
            shown = pixels if palette is None else palette[pixels[..., 0]]
            names, places = list(colours.values()), _by_colour(file, shown, list(colours), lossy)
        known = {name: id_ for id_, name in enumerate((OTHER_NAME, *self._scenes.classes))}
        labels = np.array([known.get(name, len(known)) for name in names], np.uint8)[places]
        try:
            return masks.fit_to_scene(labels, scene.size, (1, 1))
        except InputError as error:
            raise InputError(f"{file}: {error}") from error


def _match(folder: Path, scenes: SceneSet) -> dict[int, Path]:
    """Maps of `fcm predict` state their input. Others are named as masks are."""
    known, plain = scenes_by_name(scenes.scenes), list[Path]()
    stated = collections.defaultdict[str, list[Path]](list)
    for file in mask_files(folder):
        source = Path(_summary(file).get("input", "/"))
        parts = (part for part in source.parts if not is_image_folder(Path(part)))
        name = find_scene(str(Path(*parts)), known)
        (stated[name] if name else plain).append(file)
    paths = [folder / f"{scene.name}.png" for scene in scenes.scenes]
    by_path, files = match_masks(paths, folder, plain, folder), dict[int, Path]()
    for index, (scene, path) in enumerate(zip(scenes.scenes, paths, strict=True)):
        found = stated[scene.name] + ([by_path[path]] if path in by_path else [])
        if len(found) > 1:
            raise InputError(f"{scene.name} has several maps ({format_list(found)}). Keep one.")
        files |= {index: found[0]} if found else {}
    if not files:
        raise InputError(
            f"--maps {folder}: no map in it is named like a scene, such as "
            f"{scenes.scenes[0].name}.png."
        )
    return files


def _summary(file: Path) -> dict[str, Any]:
    """What `fcm predict` wrote beside this map, if it made it."""
    if file.name.endswith(".labels.png"):
        with contextlib.suppress(OSError, ValueError):
            stored = json.loads(
                file.with_name(file.name[: -len("labels.png")] + "json").read_bytes()
            )
            return stored if "shares" in stored else {}
    return {}


def _by_id(
    file: Path, plane: Int[np.ndarray, "H W"], ids: Mapping[int, str]
) -> tuple[list[str], Int[np.ndarray, "H W"]]:
    found, places = np.unique(plane, return_inverse=True)
    ids = {OTHER: OTHER_NAME, IGNORE: IGNORE_NAME, **ids}
    if unknown := set(found.tolist()) - ids.keys():
        raise InputError(f"{file}: its id {min(unknown)} stands for no known class. {_REMEDY}")
    return [ids[id_] for id_ in found.tolist()], places


def _by_colour(
    file: Path, pixels: Int[np.ndarray, "H W C"], colours: list[masks.Colour], lossy: bool
) -> LabelMap:
    """The nearest colour, also where compression has blended two."""
    places, distances = masks.nearest_colours(
        np.broadcast_to(pixels, (*pixels.shape[:2], 3)), colours
    )
    if (distances > (_COLOUR_SLACK if lossy else 3)).mean() > _MOST_STRAY[lossy]:
        raise InputError(f"{file}: its colours stand for no known classes. {_REMEDY}")
    if lossy and 0 < pixels.max() < _COLOUR_SLACK:
        raise InputError(f"{file}: compression has changed its ids. Save maps as PNG.")
    return places
