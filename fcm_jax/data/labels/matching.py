"""Which mask or annotation belongs to which scene."""

import collections
import re
from collections.abc import Iterable, Sequence
from pathlib import Path, PurePosixPath

from fcm_jax.data.folders import file_names
from fcm_jax.data.labels.annotation import Annotation
from fcm_jax.errors import InputError
from fcm_jax.files.layouts.view_names import find_series
from fcm_jax.files.masks import MASK_SUFFIXES
from fcm_jax.text import format_list, normalize_name

FLAT_SEPARATOR = "__"
"""Stands for a slash in the names that `fcm views` writes, since labelling tools drop folders."""

_UPLOAD_PREFIX = re.compile(r"^[0-9a-f]{8}(-|__)")  # which Label Studio adds to a file's name


def mask_files(folder: Path) -> list[Path]:
    files = (
        path for path in file_names.files_under(folder) if path.suffix.lower() in MASK_SUFFIXES
    )
    return [
        path
        for path in files
        if path.name.endswith(".labels.png") or not file_names.is_derived(path)
    ]


def own_mask(scene: Path) -> Path | None:
    """A `label.png` among a scene's views, or beside an `img.png`, as LabelMe exports it."""
    if scene.is_dir():
        found = list(filter(file_names.is_bare_mask, file_names.children(scene)))
        if not found:
            return _central_views_mask(scene)
    elif normalize_name(scene.stem) in ("img", "image", "rgb"):
        found = list(filter(file_names.is_bare_mask, file_names.children(scene.parent)))
    else:
        return None
    return min(found, key=lambda path: path.suffix.lower() != ".png", default=None)


def _central_views_mask(folder: Path) -> Path | None:
    """UrbanLF's `5_5_label.npy`, which holds ids where its `5_5_label.png` holds colours."""
    files = (path for path in file_names.children(folder) if path.suffix.lower() in MASK_SUFFIXES)
    views = {path: file_names.MASK_ENDING.sub("", path.stem.lower()) for path in files}
    series = find_series(folder)[0]
    rows, columns = series.grid
    place = (rows * columns // 2,) if series.is_running else (rows // 2, columns // 2)
    centre = series.files[place].stem.lower() if place in series.files else None
    found = [path for path, view in views.items() if view == centre != path.stem.lower()]
    return min(found, key=lambda path: path.suffix.lower() != ".npy", default=None)


def match_masks(
    scenes: Sequence[Path], images: Path, files: Iterable[Path], top: Path
) -> dict[Path, Path]:
    """By their paths below `images` and below `top`."""
    by_stem = collections.defaultdict(list)
    for file in files:
        stem = normalize_name(file_names.scene_stem(file, top))
        for key in {stem, file_names.MASK_ENDING.sub("", stem), _UPLOAD_PREFIX.sub("", stem)}:
            by_stem[key].append(file)
    masks = {}
    for path, keys in _keys(scenes, images).items():
        inside = path.relative_to(images)
        matches = next((by_stem[k] for k in keys if k in by_stem), [])
        if len(matches) > 1:
            matches = [file for file in matches if file.relative_to(top) == inside] or matches
        if len(matches) > 1:
            raise InputError(f"{path}: it has several masks ({format_list(matches)}). Keep one.")
        if matches:
            masks[path] = matches[0]
    return masks


def match_annotations(
    scenes: Sequence[Path], images: Path, annotations: Sequence[Annotation]
) -> dict[Path, Annotation]:
    """By the longest end of a path that names one scene: the JSON file's own, or the picture's."""
    owners = collections.defaultdict(set)
    for path, keys in _keys(scenes, images).items():
        for key in keys:
            owners[key].add(path)
    per_file = collections.Counter(annotation.file for annotation in annotations)
    matched: dict[Path, Annotation] = {}
    for annotation in (annotation for annotation in annotations if not annotation.is_empty):
        file, picture = annotation.file, annotation.picture
        # The parts of a split may reuse names: train/labels/1.txt, or instances_train.json.
        folder = file_names.scene_stem(file, Path(file.anchor)).rpartition("/")[0]
        names = [f"{folder}/{picture}", f"{file.stem.rpartition('_')[2]}/{picture}"]
        own = [file.as_posix()] if per_file[file] == 1 else []
        keys = [key for name in (*own, *names) for key in _endings(name)]
        for scene in next((owners[key] for key in keys if len(owners.get(key, ())) == 1), ()):
            if (first := matched.setdefault(scene, annotation)) is not annotation:
                raise InputError(
                    f"{scene}: both {first.file} and {annotation.file} label it. Keep one."
                )
    return matched


def _keys(scenes: Sequence[Path], images: Path) -> dict[Path, list[str]]:
    """The names by which labels may know each scene, the most exact first."""
    stems = {path: normalize_name(file_names.scene_stem(path, images)) for path in scenes}
    uses = collections.Counter(PurePosixPath(stem).name for stem in stems.values())
    keys = {}
    for path, stem in stems.items():
        inside, last = normalize_name(path.relative_to(images).as_posix()), PurePosixPath(stem).name
        flat = [name.replace("/", FLAT_SEPARATOR) for name in (inside, stem)]
        # a.jpg.png before a.png; a name without its folders only where it is unique.
        keys[path] = [inside, stem, *flat, *([last] if uses[last] == 1 else [])]
    return keys


def _endings(name: str) -> list[str]:
    """Each end of a path, with and without its suffix."""
    path = PurePosixPath(normalize_name(name).replace("\\", "/"))
    ends = ["/".join(path.parts[start:]) for start in range(len(path.parts))]
    ends.append(_UPLOAD_PREFIX.sub("", path.name))
    return [key for end in ends for key in (end, end.removesuffix(path.suffix))]
