"""Finds the scenes that a model has seen, from the digests that it stored."""

from collections.abc import Collection

import cv2
import numpy as np
from jaxtyping import Bool

from fcm_jax.data.scenes import SceneSet
from fcm_jax.lightfield.geometry import centre_of
from fcm_jax.lightfield.types import Picture

_MARK = "~"
_FREQUENCIES = 16
# Of 256. Among 937 Lytro views, a half-size copy or a JPEG of quality 75 differed in up to 15, and
# all pairs of scenes but one in 65 or more. At quality 50, over 1% of copies differ in more.
_MOST_DIFFERING_BITS = 56


def likeness(view: Picture) -> str:
    """A digest that changes little when the picture is compressed again or resized.

    The shipped model stores these: it saw JPEGs of a dataset whose own files have other pixels.
    """
    return _MARK + np.packbits(_signs(view)).tobytes().hex()


def find_scenes(scenes: SceneSet, digests: Collection[str]) -> set[int]:
    """The indices of the scenes that have one of these digests, exact or a `likeness`."""
    found = {index for index, scene in enumerate(scenes.scenes) if scene.digest in digests}
    if packed := [list(bytes.fromhex(d[1:])) for d in digests if d.startswith(_MARK)]:
        known = np.unpackbits(np.array(packed, np.uint8), axis=1)
        for index in range(len(scenes.scenes)):
            differing = (known != _signs(centre_of(scenes.views(index)))).sum(1)
            if differing.min() <= _MOST_DIFFERING_BITS:
                found.add(index)
    return found


def _signs(view: Picture) -> Bool[np.ndarray, " 256"]:
    """Of the lowest frequencies that vary along both axes."""
    small = cv2.resize(view.mean(-1, np.float32), (64, 64), interpolation=cv2.INTER_AREA)
    return (cv2.dct(small)[1 : _FREQUENCIES + 1, 1 : _FREQUENCIES + 1] > 0).ravel()
