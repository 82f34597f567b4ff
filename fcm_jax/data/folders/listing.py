"""Finds the scenes, classes and labels of a scene folder."""

import collections
import dataclasses
import itertools
import logging
from collections.abc import Callable, Iterator
from pathlib import Path

from fcm_jax.data.folders import file_names
from fcm_jax.data.folders.file_names import children, is_mask_folder, subfolders
from fcm_jax.data.labels import class_table, labelme, matching, pairing
from fcm_jax.data.labels.annotation import Annotation
from fcm_jax.data.labels.discovery import read_annotations, refuse_other_formats
from fcm_jax.errors import InputError
from fcm_jax.files import reading
from fcm_jax.files.masks import MASK_SUFFIXES
from fcm_jax.files.video import is_video
from fcm_jax.lightfield.types import OTHER_NAME, ReadOptions
from fcm_jax.text import format_count, format_list, normalize_name

log = logging.getLogger(__name__)

NO_FOLDER = ""
"""The material of a scene that lies in no class folder, and has only its mask for labels."""

_NEEDS_TABLE = (
    'Put a classes.csv in the data\'s folder, with lines like "1,Wood" or "#ff0000,Wood", or the '
    "class_names.txt or labelmap.txt of the export."
)
_EXPECTED = "Scenes go in <Class>/, in image/<Class>/, or in images/ beside their labels."


class UnlabelledError(InputError):
    """A folder has no labelled scene. It may still hold pictures to look at."""


@dataclasses.dataclass(frozen=True)
class SceneEntry:
    """A scene that has been found but not read."""

    name: str
    """`Class/stem`, with the suffix where two files share a stem."""
    material: str
    """The class of its folder. Any spelling of "other" becomes `OTHER_NAME`."""
    path: Path
    mask: Path | None
    """The file that holds its labels."""
    annotation: Annotation | None = None
    """Set if that file names its own classes."""


@dataclasses.dataclass(frozen=True)
class Listing:
    """All that a scene folder holds."""

    entries: list[SceneEntry]
    classes_file: Path | None
    notes: list[str]
    """What was left out, and why."""


def find_scenes(folder: str | Path) -> list[SceneEntry]:
    """A folder's scenes, by class and then by name. Logs what it leaves out."""
    listing = list_folder(Path(folder))
    if listing.entries[0].material == NO_FOLDER:
        raise InputError(f"{folder}: it has no class folders, and this command reads no masks.")
    for note in listing.notes:
        log.info(note)
    return listing.entries


def list_folder(folder: Path) -> Listing:
    """A folder's scenes with their labels, its classes file, and notes on the rest."""
    folder = folder.expanduser().absolute()
    if not folder.is_dir():
        cause = "this is a file, not a folder" if folder.exists() else "there is no such folder"
        raise InputError(f"{folder}: {cause}. {_EXPECTED}")
    root = _find_root(folder)
    images, classes_file = _image_folder(root) or root, _find_table(root, folder)
    holds_masks = is_mask_folder if images == root else file_names.may_hold_masks
    mask_folders = list(filter(holds_masks, subfolders(root)))
    files = list(file_names.files_under(root))
    annotations = read_annotations(root, files)
    named = bool(annotations or classes_file or any(f.name == "label_names.txt" for f in files))
    has_table = bool(classes_file and not annotations)
    unnamed_masks = _unnamed_masks(root, files, mask_folders, has_table)

    skipped: list[Path] = []
    entries = _find_entries(root, images, named, unnamed_masks, skipped)
    if not entries:
        refuse_other_formats(files)
        raise UnlabelledError(f"{folder}: it holds no scenes. {_EXPECTED}")
    entries, notes = _attach_annotations(entries, images, annotations)
    if unnamed_masks and not named:
        raise InputError(
            f"{min(unnamed_masks)}: it and others like it look like masks. {_NEEDS_TABLE} If they "
            "are pictures, name them unlike the other pictures."
        )
    entries, mask_notes = _attach_masks(entries, root, images, mask_folders, unnamed_masks)
    _check_labels(root, entries, files, mask_folders, named)

    used = {classes_file, *(entry.mask for entry in entries)}
    bare = [entry.path for entry in entries if entry.material == NO_FOLDER and not entry.mask]
    unused = [f for f in files if f not in used and _may_be_annotations(f)]
    with_masks = {*mask_folders, *(top for mask in unnamed_masks for top in mask.parents)}
    others = [f for f in subfolders(root) if images not in (root, f) and f not in with_masks]
    strays = sorted({*skipped} - used - {*unused} - with_masks - unnamed_masks)
    for paths, what in (
        (bare, "scenes with no mask"),
        (unused, "annotation files that label no scene, or are not COCO or LabelMe JSON"),
        ([path for path in strays if not _describes_labels(path)], "what is no scene of a class"),
        (others, "folders that hold neither scenes nor class masks"),
    ):
        if paths:
            notes.append(f"Skipped {what}: {format_list((p.relative_to(root) for p in paths), 5)}.")
    return Listing([e for e in entries if e.mask or e.material], classes_file, notes + mask_notes)


def _check_labels(
    root: Path, entries: list[SceneEntry], files: list[Path], mask_folders: list[Path], named: bool
) -> None:
    """Refuses a folder in which nothing says what the scenes show."""
    folders = {entry.material for entry in entries} - {NO_FOLDER}
    if not any(entry.mask for entry in entries):
        if len(folders) < 2:  # One folder may just hold the pictures of an export.
            refuse_other_formats(files)
        if not folders:
            raise UnlabelledError(
                f"{root}: no scene has labels. Save each mask as labels/<scene>.png, or put the "
                "scenes in class folders."
            )
    is_voc = any(normalize_name(f.name).startswith("segmentationclass") for f in mask_folders)
    if not named and (is_voc or not folders):
        cause = "it is a Pascal VOC export" if is_voc else "it has no class folders"
        raise InputError(f"{root}: {cause}, so its labels need names. {_NEEDS_TABLE}")


def find_pictures(folder: Path, options: ReadOptions, to_predict: bool = False) -> list[Path]:
    """For commands that need no classes: the folder if it is one scene, else those below it.

    `to_predict` also takes videos, and pictures that are only named like a dataset's extras.
    """
    if reading.is_scene(folder, options):
        return [folder]
    skipped: list[Path] = []
    is_extra = file_names.is_output if to_predict else _is_extra
    found = list(_walk(folder, skipped, frozenset(), is_extra))
    found += [path for path in skipped if to_predict and is_video(path) and not is_extra(path)]
    masks = _masks_beside(found, folder)
    if to_predict:  # Only an exact mask is skipped, since wine_label.jpg may lie beside wine.jpg.
        masks.update(filter(file_names.is_bare_mask, found))
        lossless = (path for path in masks if path.suffix.lower() not in (".jpg", ".jpeg"))
        masks = {path for path in lossless if pairing.look(path) in ("mask", "plain")}
    if unread := sorted({*skipped} - {*found} | masks):
        # There may be thousands of outputs and sidecars, so only those are cut short.
        pictures = [p for p in unread if reading.is_scene_file(p) and not file_names.is_output(p)]
        names = (path.relative_to(folder) for path in dict.fromkeys([*pictures, *unread]))
        log.info(f"Skipped in {folder}: {format_list(names, len(pictures) + 10)}.")
    return [path for path in found if path not in masks]


def picture_entries(folder: Path, options: ReadOptions) -> list[SceneEntry]:
    """The scenes below a folder, without labels, and named as their masks would be."""
    paths = [path for path in find_pictures(folder, options) if path != folder]
    names = file_names.scene_names(paths, folder)
    return [
        SceneEntry(name, NO_FOLDER, path, None) for name, path in zip(names, paths, strict=True)
    ]


def scene_folder(folder: Path) -> Path:
    """The folder below which a dataset's scenes are named."""
    root = _find_root(folder)
    return _image_folder(root) or root


def find_classes_file(*folders: Path) -> Path | None:
    """The first file in these folders that names the masks' ids or colours."""
    files = [path for folder in folders for path in children(folder)]
    return next(
        (p for name in class_table.FILE_NAMES for p in files if normalize_name(p.name) == name),
        None,
    )


def _find_table(root: Path, folder: Path) -> Path | None:
    """The dataset's file of classes. An export may put one in each part of its split."""
    parts = [f for f in subfolders(root) if file_names.is_split_folder(f)]
    own = [file for part in parts if (file := find_classes_file(part))]
    if len({file.read_bytes() for file in own}) > 1:
        raise InputError(f"{format_list(own)} differ. Keep one, in {root}.")
    return find_classes_file(root, folder, *parts)


def _unnamed_masks(
    root: Path, files: list[Path], mask_folders: list[Path], has_table: bool
) -> set[Path]:
    """Masks that only their content gives away. A table of classes says that there are some."""
    rest, has_named = [], False
    for parent, inside in itertools.groupby(files, lambda file: file.parent):
        pictures = [file for file in inside if file.suffix.lower() in MASK_SUFFIXES]
        on_the_way = [folder for folder in (parent, *parent.parents) if root in folder.parents]
        if any(folder in mask_folders or is_mask_folder(folder) for folder in on_the_way):
            has_named |= bool(pictures)
        elif not any(map(file_names.is_derived, on_the_way)):
            has_named |= any(map(file_names.is_bare_mask, pictures))
            rest += [path for path in pictures if not _is_extra(path)]
    beside = _masks_beside(rest, root)
    expected = has_table and not (has_named or beside)
    return pairing.masks_among([path for path in rest if path not in beside], expected)


def _image_folder(root: Path) -> Path | None:
    """Where the scenes are, unless it is a class that happens to have such a name."""
    folders = subfolders(root)
    rest = [f for f in folders if not (file_names.is_image_folder(f) or file_names.is_derived(f))]
    beside_labels = not rest or any(map(is_mask_folder, rest)) or any(root.glob("*.json"))
    return next(
        (f for f in folders if file_names.is_image_folder(f) and (beside_labels or subfolders(f))),
        None,
    )


def _find_root(folder: Path) -> Path:
    """Steps through the top folders that unpacking an archive leaves."""
    if _image_folder(folder):
        return folder
    inside = [f for f in subfolders(folder) if not folder.resolve().is_relative_to(f.resolve())]
    # A class folder may hold its own images/ and masks/, but no class folders or names.
    datasets = [
        f
        for f in inside
        if (images := _image_folder(f))
        and (subfolders(images) or find_classes_file(f) or any(f.glob("*.json")))
    ]
    if sum(map(file_names.is_split_folder, datasets)) > 1:
        return folder
    if len(datasets) > 1:
        names = format_list(f.name for f in datasets)
        raise InputError(f"{folder}: it holds several datasets ({names}). Name one of them.")
    if datasets:
        return datasets[0]
    if len(inside) == 1:
        below = [f for f in subfolders(inside[0]) if not is_mask_folder(f)]
        if below and not any(_is_one_scene(f) for f in below):
            return _find_root(inside[0])
    return folder


def _find_entries(
    root: Path, images: Path, named: bool, masks: set[Path], skipped: list[Path]
) -> list[SceneEntry]:
    """`named` says whether some file names the classes, so that no folder needs to."""

    def is_extra(path: Path) -> bool:
        holds_only_masks = path in mask_places and masks.issuperset(matching.mask_files(path))
        return path in masks or holds_only_masks or _is_extra(path)

    mask_places = {parent for mask in masks for parent in mask.parents}
    folders = [f for f in subfolders(images) if not is_mask_folder(f)]
    above = frozenset([root.resolve()])
    class_folders = [f for f in folders if not is_extra(f) and any(_walk(f, [], above, is_extra))]
    parts = list(filter(file_names.is_split_folder, class_folders))
    if len(parts) > len(class_folders) / 2 and not (named and len(parts) == 1):
        skipped += [path for path in children(images) if path not in parts]
        return _join_parts(
            {p: _find_entries(p, _image_folder(p) or p, named, masks, skipped) for p in parts}
        )
    if all(map(_is_one_scene, class_folders)):
        if class_folders and not named and images == root:
            raise UnlabelledError(
                f"{class_folders[0]}: this is one light field, not a class. {_EXPECTED}"
            )
        paths = list(_walk(images, skipped, frozenset(), is_extra))
        names = file_names.scene_names(paths, images)
        return [SceneEntry(n, NO_FOLDER, path, None) for n, path in zip(names, paths, strict=True)]
    # Beside the class folders, only what has a mask of its own is a scene.
    loose = [*filter(reading.is_scene_file, children(images)), *class_folders]
    stems = dict(zip(loose, file_names.scene_names(loose, images), strict=True))
    masked = [p for p in loose if named and (root / "labels" / f"{stems[p]}.png").is_file()]
    found = {f: list(_walk(f, skipped, above, is_extra)) for f in class_folders if f not in masked}
    skipped += [path for path in {*loose, *folders} if not found.get(path) and path not in masked]
    return _name_scenes(found) + [SceneEntry(stems[p], NO_FOLDER, p, None) for p in masked]


def _join_parts(parts: dict[Path, list[SceneEntry]]) -> list[SceneEntry]:
    """The scenes of train/, valid/ and test/, named like `train/Wood/001`."""
    spelling: dict[str, str] = {}
    joined = []
    for part, entries in parts.items():
        for entry in entries:
            material = spelling.setdefault(normalize_name(entry.material), entry.material)
            joined.append(SceneEntry(f"{part.name}/{entry.name}", material, entry.path, None))
    return joined


def _is_one_scene(folder: Path) -> bool:
    is_export = (folder / "img.png").is_file() and (folder / "label.png").is_file()
    return is_export or reading.is_view_folder(folder)


def _is_extra(path: Path) -> bool:
    return file_names.is_derived(path) or file_names.is_bare_mask(path)


def _walk(
    folder: Path, skipped: list[Path], above: frozenset[Path], is_extra: Callable[[Path], bool]
) -> Iterator[Path]:
    """The scenes in and below a folder. Adds other files to `skipped`."""
    if folder.resolve() in above:  # A link back up the tree.
        return
    for path in children(folder):
        is_picture = path.is_file() and reading.is_scene_file(path)
        is_place = path.is_dir() and not is_mask_folder(path)
        if is_extra(path) or not (is_picture or is_place):
            skipped.append(path)
        elif is_picture or reading.is_view_folder(path):
            yield path
        else:
            yield from _walk(path, skipped, above | {folder.resolve()}, is_extra)


def _name_scenes(found: dict[Path, list[Path]]) -> list[SceneEntry]:
    spelling = {OTHER_NAME: OTHER_NAME}
    options = []
    for folder, paths in found.items():
        for path in paths:
            material = spelling.setdefault(normalize_name(folder.name), folder.name)
            inside = path.relative_to(folder)
            names = (f"{material}/{file_names.scene_stem(path, folder)}", f"{material}/{inside}")
            options.append((names, f"{folder.name}/{inside}", material, path))
    uses = collections.Counter(name for names, *_ in options for name in set(names))
    entries = [
        SceneEntry(next((name for name in names if uses[name] == 1), full), material, path, None)
        for names, full, material, path in options
    ]
    return sorted(entries, key=lambda entry: (normalize_name(entry.material), entry.name))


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
    entries: list[SceneEntry],
    root: Path,
    images: Path,
    mask_folders: list[Path],
    unnamed: set[Path],
) -> tuple[list[SceneEntry], list[str]]:
    """Takes masks from the first folder that has some, or else from among the scenes."""
    beside = _masks_beside([entry.path for entry in entries], images)
    entries = [entry for entry in entries if entry.path not in beside]
    scenes = [entry.path for entry in entries]
    above = {f for path in scenes for f in path.parents if f != images and f.is_relative_to(images)}
    inner = [f for parent in sorted(above) for f in subfolders(parent) if is_mask_folder(f)]
    within = [*sorted(beside), *(file for folder in inner for file in matching.mask_files(folder))]
    plain_first = sorted(mask_folders, key=lambda f: not is_mask_folder(f))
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


def _masks_beside(paths: list[Path], top: Path) -> set[Path]:
    """All with an ending such as `_mask.png`, if one is the mask of the picture beside it."""
    stems = {path: normalize_name(file_names.scene_stem(path, top)) for path in paths}
    taken, kinds = set(stems.values()), collections.defaultdict(list)
    for path, stem in stems.items():
        if ending := file_names.MASK_ENDING.search(stem):
            kinds[ending[0], path.suffix].append(path)

    def is_mask(path: Path) -> bool:
        has_picture = file_names.MASK_ENDING.sub("", stems[path]) in taken
        return has_picture and pairing.look(path) != "picture"

    return {path for kind in kinds.values() if any(map(is_mask, kind)) for path in kind}


def _describes_labels(path: Path) -> bool:
    return is_mask_folder(path) or path.name in (*class_table.FILE_NAMES, "data.yaml")


def _may_be_annotations(path: Path) -> bool:
    is_output = path.name == "synthetic.json" or path.with_suffix(".overlay.png").exists()
    return path.suffix.lower() in (".json", ".xml", ".geojson") and not is_output
