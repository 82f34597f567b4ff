"""Where a dataset keeps its scenes, its masks and its file of classes."""

import dataclasses
from pathlib import Path

from fcm_jax.data.folders import file_names
from fcm_jax.data.folders.file_names import children, is_mask_folder, subfolders
from fcm_jax.data.labels import class_table
from fcm_jax.errors import InputError
from fcm_jax.files import reading
from fcm_jax.text import format_list, normalize_name

EXPECTED = "Scenes go in <Class>/, in image/<Class>/, or in images/ beside their labels."


@dataclasses.dataclass(frozen=True)
class Places:
    root: Path
    images: Path
    """The folder of the scenes, which may be `root` itself."""
    mask_folders: list[Path]
    """Those in `root` whose names say that they hold masks."""
    classes_file: Path | None


def find_places(folder: Path) -> Places:
    if not folder.is_dir():
        cause = "this is a file, not a folder" if folder.exists() else "there is no such folder"
        raise InputError(f"{folder}: {cause}. {EXPECTED}")
    root = _find_root(folder)
    images = image_folder(root) or root
    holds_masks = is_mask_folder if images == root else file_names.may_hold_masks
    mask_folders = list(filter(holds_masks, subfolders(root)))
    return Places(root, images, mask_folders, _find_table(root, folder))


def scene_folder(folder: Path) -> Path:
    """The folder below which a dataset's scenes are named."""
    root = _find_root(folder)
    return image_folder(root) or root


def find_classes_file(*folders: Path) -> Path | None:
    """The first file in these folders that names the masks' ids or colours."""
    files = [path for folder in folders for path in children(folder)]
    return next(
        (p for name in class_table.FILE_NAMES for p in files if normalize_name(p.name) == name),
        None,
    )


def image_folder(root: Path) -> Path | None:
    """Where the scenes are, unless it is a class that happens to have such a name."""
    folders = subfolders(root)
    rest = [f for f in folders if not (file_names.is_image_folder(f) or file_names.is_derived(f))]
    beside_labels = not rest or any(map(is_mask_folder, rest)) or any(root.glob("*.json"))
    return next(
        (f for f in folders if file_names.is_image_folder(f) and (beside_labels or subfolders(f))),
        None,
    )


def is_one_scene(folder: Path) -> bool:
    is_export = (folder / "img.png").is_file() and (folder / "label.png").is_file()
    return is_export or reading.is_view_folder(folder)


def _find_table(root: Path, folder: Path) -> Path | None:
    """The dataset's file of classes. An export may put one in each part of its split."""
    parts = [f for f in subfolders(root) if file_names.is_split_folder(f)]
    own = [file for part in parts if (file := find_classes_file(part))]
    if len({file.read_bytes() for file in own}) > 1:
        raise InputError(f"{format_list(own)} differ. Keep one, in {root}.")
    return find_classes_file(root, folder, *parts)


def _find_root(folder: Path) -> Path:
    """Steps through the top folders that unpacking an archive leaves."""
    if image_folder(folder):
        return folder
    inside = [f for f in subfolders(folder) if not folder.resolve().is_relative_to(f.resolve())]
    # A class folder may hold its own images/ and masks/, but no class folders or names.
    datasets = [
        f
        for f in inside
        if (images := image_folder(f))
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
        if below and not any(is_one_scene(f) for f in below):
            return _find_root(inside[0])
    return folder
