"""Lists the scenes of a dataset with their labels, and says what it leaves out."""

import dataclasses
import itertools
import logging
from collections.abc import Iterator
from pathlib import Path

from fcm_jax.data.folders import file_names
from fcm_jax.data.folders.entries import (
    NO_FOLDER,
    SceneEntry,
    UnlabelledError,
    find_entries,
    is_no_scene,
    masks_beside,
)
from fcm_jax.data.folders.file_names import is_mask_folder, subfolders
from fcm_jax.data.folders.places import EXPECTED, Places, find_places
from fcm_jax.data.labels import class_table, labelme, matching, pairing
from fcm_jax.data.labels.annotation import Annotation
from fcm_jax.data.labels.discovery import read_annotations, refuse_other_formats
from fcm_jax.errors import InputError
from fcm_jax.files.masks import MASK_SUFFIXES
from fcm_jax.text import format_count, format_list, normalize_name

log = logging.getLogger(__name__)

_NEEDS_TABLE = (
    'Put a classes.csv in the data\'s folder, with lines like "1,Wood" or "#ff0000,Wood", or the '
    "class_names.txt or labelmap.txt of the export."
)


@dataclasses.dataclass(frozen=True)
class Listing:
    """All that a scene folder holds."""

    entries: list[SceneEntry]
    classes_file: Path | None
    notes: list[str]
    """What was left out, and why."""


def find_scenes(folder: str | Path) -> list[SceneEntry]:
    """The scenes in class folders, by class and then by name. Logs what it leaves out."""
    listing = list_folder(Path(folder))
    if not (entries := [entry for entry in listing.entries if entry.material != NO_FOLDER]):
        raise InputError(f"{folder}: it has no class folders, and this command reads no masks.")
    for note in listing.notes:
        log.info(note)
    return entries


def list_folder(folder: Path) -> Listing:
    """A folder's scenes with their labels, its classes file, and notes on the rest."""
    folder = folder.expanduser().absolute()
    places = find_places(folder)
    files = list(file_names.files_under(places.root))
    annotations = read_annotations(places.root, files)
    has_own_names = any(file.name == "label_names.txt" for file in files)
    named = bool(annotations or places.classes_file or has_own_names)
    unnamed_masks = _unnamed_masks(places, files, bool(places.classes_file and not annotations))

    skipped: list[Path] = []
    entries = find_entries(places.root, places.images, named, unnamed_masks, skipped)
    if not entries:
        refuse_other_formats(files)
        raise UnlabelledError(f"{folder}: it holds no scenes. {EXPECTED}")
    entries, notes = _attach_annotations(entries, places.images, annotations)
    if unnamed_masks and not named:
        raise InputError(
            f"{min(unnamed_masks)}: it and others like it look like masks. {_NEEDS_TABLE} If they "
            "are pictures, name them unlike the other pictures."
        )
    entries, mask_notes = _attach_masks(entries, places, unnamed_masks)
    _check_labels(places, entries, files, named)

    notes += _notes_on_skipped(places, entries, files, {*skipped}, unnamed_masks)
    labelled = [entry for entry in entries if entry.mask or entry.material]
    return Listing(labelled, places.classes_file, notes + mask_notes)


def _unnamed_masks(places: Places, files: list[Path], has_table: bool) -> set[Path]:
    """Masks that only their content gives away. A table of classes says that there are some."""
    root, rest, has_named = places.root, [], False
    for parent, inside in itertools.groupby(files, lambda file: file.parent):
        pictures = [file for file in inside if file.suffix.lower() in MASK_SUFFIXES]
        on_the_way = [folder for folder in (parent, *parent.parents) if root in folder.parents]
        if any(folder in places.mask_folders or is_mask_folder(folder) for folder in on_the_way):
            has_named |= bool(pictures)
        elif not any(map(file_names.is_derived, on_the_way)):
            has_named |= any(map(file_names.is_bare_mask, pictures))
            rest += [path for path in pictures if not is_no_scene(path)]
    beside = masks_beside(rest, root)
    expected = has_table and not (has_named or beside)
    return pairing.masks_among([path for path in rest if path not in beside], expected)


def _attach_annotations(
    entries: list[SceneEntry], images: Path, annotations: list[Annotation]
) -> tuple[list[SceneEntry], list[str]]:
    matched = matching.match_annotations([entry.path for entry in entries], images, annotations)
    if not matched:
        refuse_other_formats(a.file for a in annotations if a.boxed and a.file.suffix == ".json")
    annotations = [annotation for annotation in annotations if not annotation.is_empty]
    if annotations and not matched:
        raise InputError(
            f"{annotations[0].file}: it labels {annotations[0].picture}, and no scene is named "
            f"like that or any other labelled picture. Scenes are named like {entries[0].name}."
        )
    notes, used = [], set(matched.values())
    if lost := [annotation.picture for annotation in annotations if annotation not in used]:
        notes.append(f"Skipped the labels of pictures that are not here: {format_list(lost)}.")
    if boxed := [f"{a.boxed[0]} in {Path(a.picture).name}" for a in annotations if a.boxed]:
        notes.append(
            f"Boxes have no outline, so only the polygons beside them count: {format_list(boxed)}."
        )
    for index, entry in enumerate(entries):
        own = None if entry.path in matched else matching.own_mask(entry.path)
        annotation = labelme.read_export(own) if own else matched.get(entry.path)
        mask = annotation.file if annotation else own
        if not (annotation and annotation.is_empty):
            entries[index] = dataclasses.replace(entry, mask=mask, annotation=annotation)
    return entries, notes


def _attach_masks(
    entries: list[SceneEntry], places: Places, unnamed: set[Path]
) -> tuple[list[SceneEntry], list[str]]:
    """Takes masks from the first folder that has some, or else from among the scenes."""
    root, images = places.root, places.images
    beside = masks_beside([entry.path for entry in entries], images)
    entries = [entry for entry in entries if entry.path not in beside]
    scenes = [entry.path for entry in entries]
    above = {f for path in scenes for f in path.parents if f != images and f.is_relative_to(images)}
    inner = [f for parent in sorted(above) for f in subfolders(parent) if is_mask_folder(f)]
    within = [*sorted(beside), *(file for folder in inner for file in matching.mask_files(folder))]
    plain_first = sorted(places.mask_folders, key=lambda f: not is_mask_folder(f))
    stocked = [(f, files) for f in plain_first if (files := matching.mask_files(f))]
    top, files = stocked[0] if stocked else (images, within)
    masks = matching.match_masks(scenes, images, files, top)
    files += sorted(unnamed)
    masks = masks or pairing.pair_by_stem(scenes, files, root)
    if files and not masks and not any(entry.mask for entry in entries):
        raise InputError(
            f"{files[0].parent}: no mask in it is named like a scene. The mask of "
            f"{entries[0].path.relative_to(images)} is label/{entries[0].name}.png."
        )
    notes = [f"Masks come from {top.name}/, not from {f.name}/." for f, _ in stocked[1:]]
    # A mask in its own place comes before a label.png among the views, and an annotation first.
    entries = [
        e if e.annotation else dataclasses.replace(e, mask=masks.get(e.path, e.mask))
        for e in entries
    ]
    if orphans := sorted(set(files) - {entry.mask for entry in entries}):
        names = format_list(path.relative_to(root) for path in orphans)
        notes.append(
            f"Skipped {format_count(len(orphans), 'mask')} with no scene to label: {names}."
        )
    return entries, notes


def _check_labels(
    places: Places, entries: list[SceneEntry], files: list[Path], named: bool
) -> None:
    """Refuses a folder in which nothing says what the scenes show."""
    root, folders = places.root, {entry.material for entry in entries} - {NO_FOLDER}
    if not any(entry.mask for entry in entries):
        if len(folders) < 2:  # One folder may just hold the pictures of an export.
            refuse_other_formats(files)
        if not folders:
            raise UnlabelledError(
                f"{root}: no scene has labels. Save each mask as labels/<scene>.png, or put the "
                "scenes in class folders."
            )
    names = [normalize_name(folder.name) for folder in places.mask_folders]
    is_voc = any(name.startswith("segmentationclass") for name in names)
    if not named and (is_voc or not folders):
        cause = "it is a Pascal VOC export" if is_voc else "it has no class folders"
        raise InputError(f"{root}: {cause}, so its labels need names. {_NEEDS_TABLE}")


def _notes_on_skipped(
    places: Places,
    entries: list[SceneEntry],
    files: list[Path],
    skipped: set[Path],
    masks: set[Path],
) -> Iterator[str]:
    root, used = places.root, {places.classes_file, *(entry.mask for entry in entries)}
    bare = [entry.path for entry in entries if entry.material == NO_FOLDER and not entry.mask]
    unused = [f for f in files if f not in used and _may_be_annotations(f)]
    with_masks = {*places.mask_folders, *(top for mask in masks for top in mask.parents)}
    others = [f for f in subfolders(root) if places.images not in (root, f) and f not in with_masks]
    strays = sorted(skipped - used - {*unused} - with_masks - masks)
    for paths, what in (
        (bare, "scenes with no mask"),
        (unused, "annotation files that label no scene, or are not COCO or LabelMe JSON"),
        ([path for path in strays if not _describes_labels(path)], "what is no scene of a class"),
        (others, "folders that hold neither scenes nor class masks"),
    ):
        if paths:
            yield f"Skipped {what}: {format_list((p.relative_to(root) for p in paths), 5)}."


def _describes_labels(path: Path) -> bool:
    return is_mask_folder(path) or path.name in (*class_table.FILE_NAMES, "data.yaml")


def _may_be_annotations(path: Path) -> bool:
    is_output = path.name == "synthetic.json" or path.with_suffix(".overlay.png").exists()
    return path.suffix.lower() in (".json", ".xml", ".geojson") and not is_output
