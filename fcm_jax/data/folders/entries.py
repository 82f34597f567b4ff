"""Walks a folder for its scenes, and names them."""

import collections
import dataclasses
import logging
from collections.abc import Callable, Iterator
from pathlib import Path

from fcm_jax.data.folders import file_names
from fcm_jax.data.folders.file_names import children, is_mask_folder, subfolders
from fcm_jax.data.folders.places import EXPECTED, image_folder, is_one_scene
from fcm_jax.data.labels import matching, pairing
from fcm_jax.data.labels.annotation import Annotation
from fcm_jax.errors import InputError
from fcm_jax.files import reading
from fcm_jax.files.video import is_video
from fcm_jax.lightfield.types import OTHER_NAME, ReadOptions
from fcm_jax.text import format_list, normalize_name

log = logging.getLogger(__name__)

NO_FOLDER = ""
"""The material of a scene that lies in no class folder, and has only its mask for labels."""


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


def find_entries(
    root: Path, images: Path, named: bool, masks: set[Path], skipped: list[Path]
) -> list[SceneEntry]:
    """`named` says whether some file names the classes, so that no folder needs to."""

    def is_extra(path: Path) -> bool:
        holds_only_masks = path in mask_places and masks.issuperset(matching.mask_files(path))
        return path in masks or holds_only_masks or is_no_scene(path)

    mask_places = {parent for mask in masks for parent in mask.parents}
    folders = [f for f in subfolders(images) if not is_mask_folder(f)]
    above = frozenset([root.resolve()])
    class_folders = [f for f in folders if not is_extra(f) and any(_walk(f, [], above, is_extra))]
    parts = _split_parts(class_folders)
    if len(parts) > len(class_folders) / 2 and not (named and len(parts) == 1):
        skipped += [path for path in children(images) if path not in parts]
        return _join_parts(
            {p: find_entries(p, image_folder(p) or p, named, masks, skipped) for p in parts}
        )
    if all(map(is_one_scene, class_folders)):
        if class_folders and not named and images == root:
            raise UnlabelledError(
                f"{class_folders[0]}: this is one light field, not a class. {EXPECTED}"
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


def find_pictures(folder: Path, options: ReadOptions, to_predict: bool = False) -> list[Path]:
    """For commands that need no classes: the folder if it is one scene, else those below it.

    `to_predict` also takes videos, and pictures that are only named like a dataset's extras.
    """
    if reading.is_scene(folder, options):
        return [folder]
    skipped: list[Path] = []
    is_extra = file_names.is_output if to_predict else is_no_scene
    found = list(_walk(folder, skipped, frozenset(), is_extra))
    found += [path for path in skipped if to_predict and is_video(path) and not is_extra(path)]
    masks = masks_beside(found, folder)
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


def masks_beside(paths: list[Path], top: Path) -> set[Path]:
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


def is_no_scene(path: Path) -> bool:
    """Going by its name, as with `label.png` or a depth map."""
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


def _split_parts(folders: list[Path]) -> list[Path]:
    """A name such as seg_train/, which could be a class's, counts only beside another side."""
    sides = {f: side for f in folders if (side := file_names.side_of(f.name))}
    has_two = len({*sides.values()}) > 1
    return [f for f in sides if file_names.is_split_folder(f) or (has_two and not is_one_scene(f))]


def _join_parts(parts: dict[Path, list[SceneEntry]]) -> list[SceneEntry]:
    """The scenes of train/, valid/ and test/, named like `train/Wood/001`."""
    spelling: dict[str, str] = {}
    joined = []
    for part, entries in parts.items():
        for entry in entries:
            material = spelling.setdefault(normalize_name(entry.material), entry.material)
            joined.append(SceneEntry(f"{part.name}/{entry.name}", material, entry.path, None))
    return joined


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
