"""Finds the scenes, classes and masks of a scene folder."""

import collections
import dataclasses
import logging
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from fcm_jax.errors import InputError
from fcm_jax.lightfield import reading
from fcm_jax.lightfield.masks import MASK_SUFFIXES
from fcm_jax.lightfield.types import OTHER_NAME, ReadOptions
from fcm_jax.text import format_count, format_list, normalize_name

log = logging.getLogger(__name__)

_IMAGE_FOLDER = re.compile(r"images?|imgs?")
_MASK_WORD = r"(label|mask|gt|ground[ _-]?truth|annotation|seg|segmentation)s?([ _-]?maps?)?"
_MASK_FOLDER = re.compile(_MASK_WORD)
_KIND_FOLDER = re.compile(f"{_IMAGE_FOLDER.pattern}|{_MASK_WORD}")
_MASK_ENDING = re.compile(rf"[ _.-]{_MASK_WORD}$")
_MASK_ANYWHERE = re.compile(r"label|mask|truth|annot|seg|(?<![a-z])gt(?![a-z])")
_SPLIT_FOLDER = re.compile(r"train(ing)?|val(id|idation)?|test(ing)?")
_SYSTEM_FILES = {"__macosx", "__pycache__", "@eadir", "lost+found", "thumbs.db", "desktop.ini"}
_CLASSES_FILES = ("classes.csv", "classes.txt")
_EXPECTED = (
    "Scenes go in <Class>/, in image/<Class>/, or in images/ beside labels/ and classes.csv."
)

NO_FOLDER = ""
"""The material of a scene that lies in no class folder, and has only its mask for labels."""


@dataclasses.dataclass(frozen=True)
class SceneEntry:
    """A scene that has been found but not read."""

    name: str
    """`Class/stem`, with the suffix where two files share a stem."""
    material: str
    """The class of its folder. Any spelling of "other" becomes `OTHER_NAME`."""
    path: Path
    mask: Path | None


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
    """A folder's scenes, its classes file, and notes on the rest."""
    folder = folder.expanduser().absolute()
    if not folder.is_dir():
        cause = "this is a file, not a folder" if folder.exists() else "there is no such folder"
        raise InputError(f"{folder}: {cause}. {_EXPECTED}")
    root = _find_root(folder)
    if listing := _list_flat(root, find_classes_file(root, folder)):
        return listing
    images = _image_folder(root)
    if images:
        class_folders = _subfolders(images)
        mask_folders = [
            f for f in _subfolders(root) if _MASK_ANYWHERE.search(normalize_name(f.name))
        ]
    else:
        mask_folders = [f for f in _subfolders(root) if _is_mask_folder(f)]
        class_folders = [f for f in _subfolders(root) if f not in mask_folders]
    _check_class_folders(root, class_folders)

    skipped = [path for path in _children(images or root) if reading.is_scene_file(path)]
    found = {f: list(_walk(f, skipped, frozenset([root.resolve()]))) for f in class_folders}
    entries = _name_scenes(found)
    if not entries:
        raise InputError(f"{folder}: it holds no scenes. {_EXPECTED}")
    inner = [f for parent in class_folders for f in _subfolders(parent) if _is_mask_folder(f)]
    entries, notes = _attach_masks(entries, images or root, mask_folders, inner)

    unused = [f for f in _subfolders(root) if images and f not in (images, *mask_folders)]
    for paths, what in (
        (skipped, f"{format_count(len(skipped), 'file')} (not scenes of a class)"),
        ([f for f, scenes in found.items() if not scenes], "class folders with no scenes"),
        (unused, "folders that are named like neither image/ nor label/"),
    ):
        if paths:
            notes.append(
                f"Skipped {what}: {format_list(path.relative_to(root) for path in paths)}."
            )
    return Listing(entries, find_classes_file(root, folder), notes)


def find_pictures(folder: Path, options: ReadOptions) -> list[Path]:
    """For commands that need no classes: the folder if it is one scene, else those below it."""
    if reading.is_scene(folder, options):
        return [folder]
    found = list(_walk(folder, [], frozenset()))
    stems = {(path.parent, normalize_name(path.stem)) for path in found}

    def is_mask(path: Path) -> bool:
        stem = _MASK_ENDING.sub("", normalize_name(path.stem))
        beside = stem != normalize_name(path.stem) and (path.parent, stem) in stems
        above = path.relative_to(folder).parts[:-1]
        return beside or any(_MASK_FOLDER.fullmatch(normalize_name(name)) for name in above)

    return [path for path in found if not is_mask(path)]


def find_classes_file(*folders: Path) -> Path | None:
    """The first file in these folders that names the masks' ids or colours."""
    files = (path for folder in folders for path in _children(folder))
    return next((path for path in files if normalize_name(path.name) in _CLASSES_FILES), None)


def _list_flat(root: Path, classes_file: Path | None) -> Listing | None:
    """`images/` and `labels/` with no class folders, or None for any other layout."""
    named = (f for f in _subfolders(root) if _IMAGE_FOLDER.fullmatch(normalize_name(f.name)))
    images, mask_folders = next(named, None), list(filter(_is_mask_folder, _subfolders(root)))
    if not (images and mask_folders):
        return None
    skipped: list[Path] = []
    paths = []
    for path in _walk(images, skipped, frozenset()):
        if path.parent != images:
            return None
        paths.append(path)
    if not paths:
        return None
    if not classes_file:
        raise InputError(
            f"{images}: it has no class folders, so its masks need names. Put a classes.csv in "
            f'{root}, with lines like "1,Wood" or "#ff0000,Wood".'
        )
    stems = collections.Counter(_stem(path, images) for path in paths)
    entries = [
        SceneEntry(_stem(p, images) if stems[_stem(p, images)] == 1 else p.name, NO_FOLDER, p, None)
        for p in paths
    ]
    entries, notes = _attach_masks(entries, images, mask_folders, [])
    if not any(entry.mask for entry in entries):
        raise InputError(f"{mask_folders[0]}: it holds no masks. Save each as <scene>.png there.")
    for names, what in (
        ([entry.name for entry in entries if not entry.mask], "scenes with no mask"),
        ([path.relative_to(root) for path in skipped], "files that are no scenes"),
    ):
        if names:
            notes.append(f"Skipped {what}: {format_list(names)}.")
    return Listing([entry for entry in entries if entry.mask], classes_file, notes)


def _children(folder: Path) -> list[Path]:
    names = sorted(path.name for path in folder.iterdir())
    return [
        folder / n
        for n in names
        if not n.startswith(".") and normalize_name(n) not in _SYSTEM_FILES
    ]


def _subfolders(folder: Path) -> list[Path]:
    return [path for path in _children(folder) if path.is_dir()]


def _image_folder(root: Path) -> Path | None:
    named = (f for f in _subfolders(root) if _IMAGE_FOLDER.fullmatch(normalize_name(f.name)))
    return next((folder for folder in named if _subfolders(folder)), None)


def _is_mask_folder(folder: Path) -> bool:
    return bool(_MASK_FOLDER.fullmatch(normalize_name(folder.name)))


def _find_root(folder: Path) -> Path:
    """Steps through the top folders that unpacking an archive leaves."""
    if _image_folder(folder):
        return folder
    inside = [f for f in _subfolders(folder) if not folder.resolve().is_relative_to(f.resolve())]
    datasets = [f for f in inside if _image_folder(f)]
    if len(datasets) > 1:
        names = format_list(f.name for f in datasets)
        raise InputError(f"{folder}: it holds several datasets ({names}). Name one of them.")
    if datasets:
        return datasets[0]
    if len(inside) == 1:
        below = [f for f in _subfolders(inside[0]) if not _is_mask_folder(f)]
        if below and not any(reading.is_view_folder(f) for f in below):
            return _find_root(inside[0])
    return folder


def _check_class_folders(root: Path, folders: list[Path]) -> None:
    if any(_IMAGE_FOLDER.fullmatch(normalize_name(f.name)) for f in folders) and len(folders) == 1:
        raise InputError(f"{folders[0]}: it has no class folders. {_EXPECTED}")
    if (
        sum(bool(_SPLIT_FOLDER.fullmatch(normalize_name(f.name))) for f in folders)
        > len(folders) / 2
    ):
        raise InputError(
            f"{root}: {format_list(f.name for f in folders)} are parts of a split, not classes. "
            "Name one of them, or merge them and give the split as a file."
        )
    if folders and all(reading.is_view_folder(f) for f in folders):
        raise InputError(f"{folders[0]}: this is one light field, not a class. {_EXPECTED}")


def _walk(folder: Path, skipped: list[Path], above: frozenset[Path]) -> Iterator[Path]:
    """The scenes in and below a class folder. Adds other files to `skipped`."""
    if folder.resolve() in above:  # A link back up the tree.
        return
    for path in _children(folder):
        if not path.is_dir():
            if path.is_file() and reading.is_scene_file(path):
                yield path
            else:
                skipped.append(path)
        elif _is_mask_folder(path):
            continue
        elif reading.is_view_folder(path):
            yield path
        else:
            yield from _walk(path, skipped, above | {folder.resolve()})


def _name_scenes(found: dict[Path, list[Path]]) -> list[SceneEntry]:
    spelling = {OTHER_NAME: OTHER_NAME}
    options = []
    for folder, paths in found.items():
        for path in paths:
            material = spelling.setdefault(normalize_name(folder.name), folder.name)
            inside = path.relative_to(folder)
            names = (f"{material}/{_stem(path, folder)}", f"{material}/{inside}")
            options.append((names, f"{folder.name}/{inside}", material, path))
    uses = collections.Counter(name for names, *_ in options for name in set(names))
    entries = [
        SceneEntry(next((name for name in names if uses[name] == 1), full), material, path, None)
        for names, full, material, path in options
    ]
    return sorted(entries, key=lambda entry: (normalize_name(entry.material), entry.name))


def _stem(path: Path, top: Path) -> str:
    """The path below `top` with no suffix, and with no `images/` or `masks/` on the way."""
    *folders, name = path.parts[len(top.parts) :]
    kept = [folder for folder in folders if not _KIND_FOLDER.fullmatch(normalize_name(folder))]
    return "/".join([*kept, name if path.is_dir() else path.stem])


def _attach_masks(
    entries: list[SceneEntry], images: Path, mask_folders: list[Path], inner: list[Path]
) -> tuple[list[SceneEntry], list[str]]:
    """Takes masks from the first folder that has some, or else from within the class folders."""
    stems = {entry.path: normalize_name(_stem(entry.path, images)) for entry in entries}
    taken = set(stems.values())
    beside = [
        path
        for path, stem in stems.items()
        if _MASK_ENDING.search(stem) and _MASK_ENDING.sub("", stem) in taken
    ]
    for path in beside:
        del stems[path]
    beside += [file for folder in inner for file in _mask_files(folder)]
    plain_first = sorted(mask_folders, key=lambda f: not _is_mask_folder(f))
    stocked = [(f, files) for f in plain_first if (files := list(_mask_files(f)))]
    top, files = stocked[0] if stocked else (images, beside)
    masks = _match_masks(stems, images, files, top)
    if files and not masks:
        raise InputError(
            f"{top}: no mask in it is named like a scene. The mask of "
            f"{entries[0].path.relative_to(images)} is label/{entries[0].name}.png."
        )
    notes = [f"Masks come from {top.name}/, not from {f.name}/." for f, _ in stocked[1:]]
    if orphans := sorted(set(files) - set(masks.values())):
        names = format_list(path.relative_to(top) for path in orphans)
        notes.append(f"Skipped {format_count(len(orphans), 'mask')} with no scene: {names}.")
    kept = [dataclasses.replace(e, mask=masks.get(e.path)) for e in entries if e.path in stems]
    return kept, notes


def _mask_files(folder: Path, above: frozenset[Path] = frozenset()) -> Iterator[Path]:
    if folder.resolve() not in above:
        for path in _children(folder):
            if path.is_dir():
                yield from _mask_files(path, above | {folder.resolve()})
            elif path.suffix.lower() in MASK_SUFFIXES:
                yield path


def _match_masks(
    stems: dict[Path, str], images: Path, files: Iterable[Path], top: Path
) -> dict[Path, Path]:
    by_stem = collections.defaultdict(list)
    for file in files:
        stem = normalize_name(_stem(file, top))
        by_stem[stem].append(file)
        if _MASK_ENDING.search(stem):
            by_stem[_MASK_ENDING.sub("", stem)].append(file)
    uses = collections.Counter(Path(stem).name for stem in stems.values())
    masks = {}
    for path, stem in stems.items():
        inside, last = path.relative_to(images), Path(stem).name
        # a.jpg.png before a.png; a folder with no class folders only where names are unique.
        keys = [normalize_name(str(inside)), stem, *([last] if uses[last] == 1 else [])]
        matches = next((by_stem[key] for key in keys if key in by_stem), [])
        if len(matches) > 1:
            matches = [file for file in matches if file.relative_to(top) == inside] or matches
        if len(matches) > 1:
            raise InputError(f"{path}: it has several masks ({format_list(matches)}). Keep one.")
        if matches:
            masks[path] = matches[0]
    return masks
