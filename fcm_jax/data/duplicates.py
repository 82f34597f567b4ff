"""Finds copies of a scene: equal, or resized, recompressed or mirrored.

A scene is known by the digest of its central view, and by a perceptual hash of that view: the signs
of its 16x16 lowest frequencies, then its 4x4 thumbnail. Runs store both.
"""

import dataclasses
from collections.abc import Iterable, Sequence
from typing import Protocol

import cv2
import numpy as np
from jaxtyping import Bool, Float32
from scipy.cluster.hierarchy import DisjointSet

from fcm_jax.lightfield.types import Picture
from fcm_jax.lightfield.windows import shrink

_MARK = "~"
_FREQUENCIES = 16
_BITS = _FREQUENCIES**2
# Among 937 Lytro views, a half-size copy or a JPEG of quality 75 differed in up to 15 bits, and
# all pairs of scenes but one in 65 or more.
_MAX_DIFFERING_BITS = 56
# Signs alone would join two pieces of one regular texture, or one object in two colours.
_MAX_COLOUR_DIFFERENCE = 3  # root mean square, in grey levels
_MIN_AMPLITUDE = 0.25  # of the median frequency; in a blank picture the signs are rounding errors
_CHUNK = 1024


class Identified(Protocol):
    @property
    def digest(self) -> str: ...

    @property
    def perceptual_hash(self) -> str | None: ...


def perceptual_hash(view: Picture) -> str | None:
    """None for a picture with too little detail to be told from another."""
    small = shrink(view, 64, 64)
    frequencies = cv2.dct(small.mean(-1))[1 : _FREQUENCIES + 1, 1 : _FREQUENCIES + 1]
    if np.median(np.abs(frequencies)) < _MIN_AMPLITUDE:
        return None
    colour = cv2.resize(small, (4, 4), interpolation=cv2.INTER_AREA).round().astype(np.uint8)
    return _MARK + (np.packbits(frequencies > 0).tobytes() + colour.tobytes()).hex()


def group_copies(scenes: Sequence[Identified]) -> list[int]:
    """For each scene, the index of the one with the least digest among it and its copies."""
    groups = DisjointSet(scene.digest for scene in scenes)
    hashed = {scene.digest: scene.perceptual_hash for scene in scenes if scene.perceptual_hash}
    digests, hashes = list(hashed), _Hashes.parse(hashed.values())
    for start in range(0, len(digests), _CHUNK):
        chunk = _Hashes.parse(hashed[digest] for digest in digests[start : start + _CHUNK])
        for one, other in np.argwhere(chunk.match(hashes)):
            groups.merge(digests[start + one], digests[other])
    index = {scene.digest: i for i, scene in enumerate(scenes)}
    least = {digest: min(group) for group in groups.subsets() for digest in group}
    return [index[least[scene.digest]] for scene in scenes]


def list_copies(names: Sequence[str], scenes: Sequence[Identified]) -> list[str]:
    """Each group of copies as "a = b", for a message."""
    groups: dict[int, list[str]] = {}
    for name, group in zip(names, group_copies(scenes), strict=True):
        groups.setdefault(group, []).append(name)
    return [" = ".join(members[:5]) for members in groups.values() if len(members) > 1]


def identifiers(scenes: Iterable[Identified]) -> tuple[str, ...]:
    """What to store so that `KnownScenes` finds these scenes again."""
    return tuple(sorted({key for s in scenes for key in (s.digest, s.perceptual_hash) if key}))


class KnownScenes:
    """Scenes by their stored digests and perceptual hashes."""

    def __init__(self, stored: Iterable[str]) -> None:
        self.stored = frozenset(stored)
        self._hashes = _Hashes.parse(key for key in self.stored if key.startswith(_MARK))

    def __contains__(self, scene: Identified) -> bool:
        own = _Hashes.parse(filter(None, [scene.perceptual_hash]))
        return scene.digest in self.stored or bool(own.match(self._hashes).any())


@dataclasses.dataclass(frozen=True)
class _Hashes:
    signs: Float32[np.ndarray, "hashes 256"]
    thumbnails: Float32[np.ndarray, "hashes 4 4 3"]

    @classmethod
    def parse(cls, hashes: Iterable[str]) -> "_Hashes":
        stored = [np.frombuffer(bytes.fromhex(text[1:]), np.uint8) for text in hashes]
        signs = [2.0 * np.unpackbits(row)[:_BITS] - 1 for row in stored]
        thumbnails = [row[_BITS // 8 :] for row in stored]
        return cls(
            np.array(signs, "f4").reshape(-1, _BITS),
            np.array(thumbnails, "f4").reshape(-1, 4, 4, 3),
        )

    def match(self, others: "_Hashes") -> Bool[np.ndarray, "hashes others"]:
        # Mirroring a picture reverses the sign of every odd horizontal frequency.
        signs = self.signs * np.resize(np.array([-1, 1], "f4"), _BITS)
        return self._match(others) | _Hashes(signs, self.thumbnails[:, :, ::-1])._match(others)

    def _match(self, others: "_Hashes") -> Bool[np.ndarray, "hashes others"]:
        alike = self.signs @ others.signs.T >= _BITS - 2 * _MAX_DIFFERING_BITS
        mine, theirs = np.nonzero(alike)
        squares = np.square(self.thumbnails[mine] - others.thumbnails[theirs]).mean((1, 2, 3))
        alike[mine, theirs] = squares <= _MAX_COLOUR_DIFFERENCE**2
        return alike
