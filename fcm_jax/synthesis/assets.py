"""Reads a folder of material maps and HDR environments, named as ambientCG and Poly Haven do."""

import dataclasses
import functools
import re
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from jaxtyping import Float

from fcm_jax.errors import InputError
from fcm_jax.lightfield.types import IGNORE, OTHER_NAME
from fcm_jax.synthesis.fields import GAMMA, Colours, Field

_ENVIRONMENTS = "hdri"
_MAP_SUFFIXES = (".png", ".jpg", ".jpeg", ".tif", ".tiff", ".webp", ".exr")
_ROLES = {
    "colour": "(base_?)?colou?r|col|albedo|diff(use)?",
    "normal": "(normal|nor|nrm)(_?(gl|dx|opengl|directx))?",
    "roughness": "rough(ness)?|rgh",
    "metalness": "metal(ness|lic)?|met",
    "displacement": "disp(lacement)?|height",
    "packed": "arm|orm",  # Ambient occlusion, roughness and metalness in red, green and blue.
}
_WIDEST_MAP = 1024
_WIDEST_PANORAMA = 512


@dataclasses.dataclass(frozen=True)
class Library:
    """The files of an assets folder."""

    materials: dict[str, list[dict[str, Path]]]
    """For each class in alphabetical order, each material's maps by role."""
    panoramas: list[Path]


class Maps(NamedTuple):
    """One material's repeating maps, all of one size."""

    colour: Colours
    slope: Float[np.ndarray, "H W 2"]
    """Rise along columns and rows."""
    roughness: Field
    metalness: Field
    displacement: Field


def open_library(folder: str) -> Library:
    """Lists `<class>/<material>/` folders of maps, and `hdri/*.hdr`."""
    root = Path(folder).expanduser()
    if not root.is_dir():
        raise InputError(f"{root} is not a folder: give --assets one that holds material maps")
    classes = {path.name.casefold(): path for path in _subfolders(root)}
    if len(classes) < len(_subfolders(root)):
        raise InputError(f"{root} has folders whose names differ only in case: merge them")
    environments = classes.pop(_ENVIRONMENTS, root / _ENVIRONMENTS)
    panoramas = [path for path in _files(environments) if path.suffix.lower() == ".hdr"]
    if not panoramas:
        raise InputError(f"{environments} holds no .hdr file: add an equirectangular panorama")
    if OTHER_NAME in classes:
        raise InputError(f"{classes[OTHER_NAME]}: that name is kept for label 0, so rename it")
    if not 0 < len(classes) < IGNORE:
        raise InputError(f"{root} has {len(classes)} class folders: it needs 1 to {IGNORE - 1}")
    return Library({path.name: _materials(path) for path in classes.values()}, panoramas)


def read_maps(files: dict[str, Path]) -> Maps:
    """Decodes a material. Only its colour is required; it is otherwise flat, matte and no metal."""
    colour = _read(files["colour"], _WIDEST_MAP)
    maps = {
        role: cv2.resize(_read(path, _WIDEST_MAP), colour.shape[1::-1])
        for role, path in files.items()
    }
    packed = maps.get("packed", np.full_like(colour, (1, 0.6, 0)))
    flat = np.zeros_like(colour)
    return Maps(
        colour**GAMMA,
        _slope(maps["normal"], files["normal"]) if "normal" in maps else flat[..., :2],
        maps.get("roughness", packed)[..., 1],
        maps.get("metalness", packed)[..., 2],
        maps.get("displacement", flat)[..., 0],
    )


def read_panorama(path: Path) -> Float[np.ndarray, "H W 3"]:
    """Linear RGB, with up at the top."""
    return _read(path, _WIDEST_PANORAMA)


def _subfolders(folder: Path) -> list[Path]:
    found = [path for path in folder.iterdir() if path.is_dir() and not _hidden(path.name)]
    return sorted(found, key=lambda path: path.name.casefold())


def _files(folder: Path) -> list[Path]:
    found = (path for path in folder.rglob("*") if path.is_file())
    return sorted(path for path in found if not any(map(_hidden, path.relative_to(folder).parts)))


def _hidden(name: str) -> bool:
    return name.startswith((".", "__MACOSX"))


def _materials(folder: Path) -> list[dict[str, Path]]:
    materials = [_maps_by_role(path) for path in _subfolders(folder)]
    if not materials:
        raise InputError(f"{folder} holds no material: give each one a folder of its own in it")
    return materials


def _maps_by_role(folder: Path) -> dict[str, Path]:
    pictures = [path for path in _files(folder) if path.suffix.lower() in _MAP_SUFFIXES]
    maps: dict[str, Path] = {}
    for path in sorted(pictures, key=lambda path: _MAP_SUFFIXES.index(path.suffix.lower())):
        # A picture named like its folder is a preview, even if that name ends in "metal".
        name = "" if path.stem == folder.name else re.sub(r"[-. ]", "_", path.stem.lower())
        for role, words in _ROLES.items():
            # The role comes last, before any variant number and resolution: rough_wood_diff_2k.
            if re.search(rf"(^|_)({words})(_?\d+)?(_\d+k)?$", name):
                maps.setdefault(role, path)
    if "colour" not in maps:
        raise InputError(f"{folder} has no colour map: add one named like *_Color or *_diff")
    return maps


def _slope(normal_map: np.ndarray, path: Path) -> Float[np.ndarray, "H W 2"]:
    """Green points down the picture in a DirectX map, and up in an OpenGL map."""
    normal = 2 * normal_map - 1
    slope = -normal[..., :2] / np.maximum(normal[..., 2:], 0.2)
    if named := re.search(r"(?:normal|nor|nrm)[-_. ]?(?:open|direct)?(gl|d?x)", path.stem.lower()):
        green_up = named[1] == "gl"
    else:
        # The slopes of a real relief have no curl, which holds for only one of the two readings.
        green_up = (
            np.sum(np.gradient(slope[..., 0], axis=0) * np.gradient(slope[..., 1], axis=1)) < 0
        )
    return slope * np.array([1, -1 if green_up else 1], np.float32)


def _read(path: Path, widest: int) -> Float[np.ndarray, "H W 3"]:
    return _decode(path, path.stat().st_mtime_ns, widest)


@functools.lru_cache(maxsize=48)
def _decode(path: Path, _modified: int, widest: int) -> Float[np.ndarray, "H W 3"]:
    try:
        picture = cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_COLOR | cv2.IMREAD_ANYDEPTH)
    except cv2.error:
        picture = None
    if picture is None or min(picture.shape[:2]) < 2:
        raise InputError(f"{path} cannot be read: save maps as PNG or JPEG, and panoramas as .hdr")
    white = np.iinfo(picture.dtype.name).max if picture.dtype.kind in "iu" else 1
    if (shrink := widest / max(picture.shape)) < 1:
        picture = cv2.resize(picture, None, fx=shrink, fy=shrink, interpolation=cv2.INTER_AREA)
    return np.maximum(picture[..., ::-1].astype(np.float32) / white, 0)
