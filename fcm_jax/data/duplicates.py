"""Finds copies of a scene: equal, or resized, recompressed, turned or flipped.

A scene is known by the digest of its central view, and by a perceptual hash of that view: the signs
of its 16x16 lowest frequencies, its 4x4 thumbnail and, for a smooth picture, how many signs
compression may change. Runs store both, so a stored hash must keep its meaning.
"""

import collections
from collections.abc import Iterable, Sequence

import cv2
import numpy as np
from jaxtyping import Float32, Int
from scipy.cluster.hierarchy import DisjointSet

from fcm_jax.data.scenes import Scene
from fcm_jax.lightfield.geometry import transform_plane
from fcm_jax.lightfield.types import Picture
from fcm_jax.lightfield.windows import shrink
from fcm_jax.text import format_list

_MARK = "~"
_FREQUENCIES = 16
_BITS = _FREQUENCIES**2
# Among 937 Lytro views, two scenes differ in 65 signs or more, but for one pair. A half-size JPEG
# of quality 75 differs from its original in up to 30, and in up to 90 if it shows clear sky.
_DETAILED_SIGNS, _SMOOTH_SIGNS, _ANY_SIGNS = 56, 96, 255
# The median amplitude below which a picture is smooth, and below which its signs mean nothing.
_SMOOTH, _BLANK = 1.5, 0.25
# The rest is in grey levels, as a root mean square over the thumbnail. Signs alone would join two
# pieces of one regular texture, or one object in two colours.
_MAX_COLOUR_DIFFERENCE = 3
_MAX_SMOOTH_DIFFERENCE = 1.2  # The two closest skies among those views differ by 3.
_MIN_SHADING = 1

_VERSION_MARK = ".rf."
"""Roboflow names each augmented version of a picture `<its name>.rf.<a hash>`."""


def perceptual_hash(view: Picture) -> str | None:
    """None for a picture of one flat colour, which cannot be told from another."""
    small = shrink(view, 64, 64)
    frequencies = cv2.dct(small.mean(-1))[1 : _FREQUENCIES + 1, 1 : _FREQUENCIES + 1]
    amplitude = np.median(np.abs(frequencies))
    thumbnail = cv2.resize(small, (4, 4), interpolation=cv2.INTER_AREA).round().astype(np.uint8)
    stored = np.packbits(frequencies > 0).tobytes() + thumbnail.tobytes()
    if amplitude < _SMOOTH and thumbnail.mean(-1).std() >= _MIN_SHADING:
        stored += bytes([_ANY_SIGNS if amplitude < _BLANK else _SMOOTH_SIGNS])
    elif amplitude < _BLANK:
        return None
    return _MARK + stored.hex()


def group_copies(scenes: Sequence[Scene]) -> list[int]:
    """For each scene, the index of the one with the least digest among it and its copies."""
    groups = DisjointSet(scene.digest for scene in scenes)
    hashed = {scene.digest: scene.perceptual_hash for scene in scenes if scene.perceptual_hash}
    digests, hashes = list(hashed), _Hashes(hashed.values())
    for digest, own in hashed.items():
        for other in hashes.copies_of(own):
            groups.merge(digest, digests[other])
    first_version: dict[tuple, str] = {}
    for scene in scenes:
        if _VERSION_MARK in scene.name:
            *folders, stem = scene.name.partition(_VERSION_MARK)[0].split("/")
            original = scene.dataset, scene.material if scene.material in folders else None, stem
            groups.merge(scene.digest, first_version.setdefault(original, scene.digest))
    index = {scene.digest: i for i, scene in enumerate(scenes)}
    least: dict[str, str] = {}
    for group in groups.subsets():
        least |= dict.fromkeys(group, min(group))
    return [index[least[scene.digest]] for scene in scenes]


def list_copies(scenes: Sequence[Scene]) -> list[str]:
    """Each group of copies as "a = b", for a message."""
    groups = collections.defaultdict(list)
    for scene, group in zip(scenes, group_copies(scenes), strict=True):
        groups[group].append(scene.name)
    if len(groups) == 1 and len(scenes) > 1:
        return [f"all {len(scenes):,} scenes form one group of copies, so nothing can be held out"]
    return [format_list(names, separator=" = ") for names in groups.values() if len(names) > 1]


def identifiers(scenes: Iterable[Scene]) -> tuple[str, ...]:
    """What to store so that `KnownScenes` finds these scenes again."""
    return tuple(sorted({key for s in scenes for key in (s.digest, s.perceptual_hash) if key}))


class KnownScenes:
    """Scenes by their stored digests and perceptual hashes."""

    def __init__(self, stored: Iterable[str]) -> None:
        self.stored = frozenset(stored)
        self._hashes = _Hashes(key for key in self.stored if key.startswith(_MARK))

    def __contains__(self, scene: Scene) -> bool:
        own = scene.perceptual_hash
        return scene.digest in self.stored or bool(own and self._hashes.copies_of(own).size)


class _Hashes:
    """Perceptual hashes, unpacked for searching."""

    def __init__(self, hashes: Iterable[str]) -> None:
        size = _BITS // 8 + 4 * 4 * 3 + 1
        whole = ((bytes.fromhex(text[1:]) + bytes([_DETAILED_SIGNS]))[:size] for text in hashes)
        rows = np.frombuffer(b"".join(whole), np.uint8).reshape(-1, size)
        self.signs = 2 * np.unpackbits(rows[:, : _BITS // 8], axis=1).astype(np.float32) - 1
        self.thumbnails = rows[:, _BITS // 8 : -1].astype(np.float32).reshape(-1, 4, 4, 3)
        self.unsure_signs = rows[:, -1]
        self.colours = self.thumbnails.mean((1, 2)).T.copy()

    def copies_of(self, text: str) -> Int[np.ndarray, " copies"]:
        """The places of the hashes that match one, in any of its eight turns and flips."""
        own = _Hashes([text])
        # No turn changes the mean colour, so that rules out nearly all of them cheaply.
        distances = np.square(self.colours - own.colours).mean(0)
        near = np.flatnonzero(distances <= _MAX_COLOUR_DIFFERENCE**2)
        thumbnails = np.array([transform_plane(own.thumbnails[0], s) for s in range(8)])
        differing = (_BITS - self.signs[near] @ _turned_signs(own.signs[0]).T) / 2
        unsure = np.maximum(self.unsure_signs[near], own.unsure_signs)
        rows, turns = np.nonzero(differing <= unsure[:, None])
        squares = np.square(self.thumbnails[near[rows]] - thumbnails[turns]).mean((1, 2, 3))
        signs_agree = (differing[rows, turns] <= _DETAILED_SIGNS) & (unsure[rows] < _ANY_SIGNS)
        limit = np.where(signs_agree, _MAX_COLOUR_DIFFERENCE, _MAX_SMOOTH_DIFFERENCE)
        return near[rows[squares <= limit**2]]


def _turned_signs(signs: Float32[np.ndarray, " 256"]) -> Float32[np.ndarray, "8 256"]:
    """The signs are the frequencies of some picture, so turning that picture turns them."""
    picture = cv2.idct(np.pad(signs.reshape(_FREQUENCIES, -1), 1))
    turned = (np.ascontiguousarray(transform_plane(picture, s)) for s in range(8))
    return np.array([cv2.dct(plane)[1:-1, 1:-1].round().ravel() for plane in turned])
