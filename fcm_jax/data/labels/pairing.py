"""Finds masks by what they hold and pairs them with pictures by stem, whatever the folders' names.

Files are judged in families, from a few samples, so that a listing decodes almost nothing.
"""

import collections
import functools
import math
import re
import zlib
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import Literal

import numpy as np

from fcm_jax.data.folders.file_names import MASK_ANYWHERE
from fcm_jax.errors import InputError
from fcm_jax.files import masks
from fcm_jax.text import format_list, normalize_name

_SAMPLES = 5
_LARGE = 1 << 21  # bytes
_COLOUR_NOISE = 20  # in 8-bit RGB
_MOST_ENDINGS = 8  # to a folder
_LAST_WORD = re.compile(r"(^|[ _.-]+)[^\W\d_][^\W_]*$")
_FIRST_WORD = re.compile(r"^(image|img|rgb|mask|label|seg|gt|[0-9a-f]{8}(?=-))[ _-]*(?=.)")
_FOLDER_WORD = re.compile(r"train|val|test|[^\W\d_]+|\d+")


def masks_among(files: Sequence[Path], expected: bool) -> set[Path]:
    """The files that hold masks. Unless masks are `expected`, they need a picture of their stem."""
    families = _families(files)
    stems = [{list(_stems(path))[-1] for path in family} for family in families]
    uses = collections.Counter(stem for own in stems for stem in own)
    found: set[Path] = set()
    for family, own in zip(families, stems, strict=True):
        is_candidate = (expected and len(families) > 1) or any(uses[stem] > 1 for stem in own)
        if is_candidate and _are_masks(family, expected):
            found.update(family)
    is_paired = expected or _candidates([path for path in files if path not in found], found)
    return found if is_paired and len(found) < len(files) else set()


def pair_by_stem(scenes: Sequence[Path], files: Sequence[Path], root: Path) -> dict[Path, Path]:
    """Each scene's mask. Of several kinds, ids come before colours, and instances are no labels."""
    names = {file: normalize_name(file.relative_to(root).as_posix()) for file in files}
    owners = _candidates(scenes, [f for f in files if not re.search("instance|panoptic", names[f])])
    folders: dict[Path, set[Path]] = collections.defaultdict(set)
    for file in owners:
        folders[file.parent].update(scene.parent for scene in owners[file])
    partners = {folder: _named_most_like(folder, folders[folder], root) for folder in folders}
    offered = collections.defaultdict(list)
    for file in owners:
        own = [scene for scene in owners[file] if scene.parent in partners[file.parent]]
        if len(own) > 1:
            raise InputError(f"{file}: it may be the mask of {format_list(own)}. Keep one of them.")
        if own:
            offered[own[0]].append(file)
    paired = {}
    for scene, own in offered.items():
        best = [file for file in own if not re.search("colou?r|rgb", names[file])] or own
        if len(best) > 1:
            raise InputError(f"{scene}: it has several masks ({format_list(best)}). Keep one.")
        paired[scene] = best[0]
    return paired


def look(path: Path) -> Literal["picture", "smooth", "plain", "mask"]:
    """A mask is flat areas of distinct values.

    One area alone says little: it is "plain" if stored exactly, and else "smooth", like clear sky.
    """
    try:
        with path.open("rb") as file:
            head = file.read(_LARGE)
        if len(head) == _LARGE and len(zlib.compress(head, 1)) > _LARGE / 2:
            return "picture"  # No mask is so large and so dense, and decoding it would be slow.
        pixels, _, lossy = masks.load_pixels(path)
    except (InputError, OSError):
        return "picture"
    inner = pixels[1:, 1:]
    is_flat = ((inner == pixels[:-1, 1:]) & (inner == pixels[1:, :-1])).all(-1)
    if is_flat.sum() <= is_flat.size / 2:
        return "picture"
    sample = inner.reshape(is_flat.size, -1)[:: 1 + is_flat.size // 20_000]
    values, counts = np.unique(sample, axis=0, return_counts=True)
    common = values[np.argsort(-counts)][: np.count_nonzero(counts > 0.01 * len(sample))]
    is_distinct = len(common) > 1 and math.dist(common[0], common[1]) > _COLOUR_NOISE
    if not lossy and len(values) <= 256:
        holds_ids = pixels.shape[-1] == 1 and len(values) > 1
        return "mask" if holds_ids or is_distinct else "plain"
    if np.mean(masks.nearest_colours(sample[None], common)[1] < _COLOUR_NOISE) < 0.9:
        return "picture"
    return "mask" if is_distinct else "smooth"


def _are_masks(family: Sequence[Path], expected: bool) -> bool:
    """One odd file, such as a damaged one, does not make its family pictures."""
    looks: collections.Counter[str] = collections.Counter()
    for path in family[:: math.ceil(len(family) / _SAMPLES)]:
        looks[look(path)] += 1
        if looks["picture"] > 1:
            return False
    return looks["mask"] > looks["picture"] or (expected and set(looks) == {"plain"})


def _families(files: Sequence[Path]) -> list[list[Path]]:
    """Files of one suffix and one common ending, in folders whose names differ only in numbers."""
    places = collections.defaultdict(list)
    for path in files:
        places[re.sub(r"\d+", "", str(path.parent)), path.suffix.lower()].append(path)
    families = collections.defaultdict(list)
    for place, paths in places.items():
        endings = [_ending(path) for path in paths]
        uses = collections.Counter(endings)
        for path, ending in zip(paths, endings, strict=True):
            is_common = uses[ending] * _MOST_ENDINGS >= len(paths)
            says_mask = MASK_ANYWHERE.search(normalize_name(path.stem))
            families[place, ending * is_common, bool(says_mask)].append(path)
    return list(families.values())


def _ending(path: Path) -> str:
    match = _LAST_WORD.search(normalize_name(path.stem))
    return match[0] if match else ""


def _stems(path: Path) -> Iterator[str]:
    """`a_1_gtfine_labelids`, `a_1_gtfine`, `a_1`. A word such as `mask_` in front is dropped."""
    stem = _FIRST_WORD.sub("", normalize_name(path.stem))
    yield stem
    while match := _LAST_WORD.search(stem):
        yield (stem := stem[: match.start()])


def _candidates(scenes: Sequence[Path], files: Collection[Path]) -> dict[Path, list[Path]]:
    """For each mask, the scenes of its stem. An ending that all scenes share does not count."""
    depth = 2 if len({_ending(scene) for scene in scenes}) == 1 else 1
    by_stem = collections.defaultdict(list)
    for scene in scenes:
        for stem in list(_stems(scene))[:depth]:
            if stem or len(scenes) > 1:  # Nothing is left of rgb.png, which lies beside its mask.
                by_stem[stem].append(scene)
    found = {file: next((by_stem[s] for s in _stems(file) if s in by_stem), []) for file in files}
    return {file: own for file, own in found.items() if own}


def _named_most_like(folder: Path, others: set[Path], root: Path) -> set[Path]:
    shared = {other: len(_words(folder, root) & _words(other, root)) for other in others}
    most = max(shared.values())
    return {other for other in others if shared[other] == most}


@functools.lru_cache(4096)
def _words(folder: Path, root: Path) -> set[str]:
    name = normalize_name(folder.relative_to(root).as_posix())
    return {*name.split("/"), *_FOLDER_WORD.findall(name)}
