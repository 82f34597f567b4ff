"""The light-field dataset's materials, and a colour for any class name."""

import colorsys
import itertools
import zlib
from collections.abc import Sequence

import cv2
import numpy as np
from jaxtyping import Float, UInt8
from numpy.typing import ArrayLike
from scipy.spatial.distance import cdist

from fcm_jax.lightfield.types import OTHER_NAME

# ColorBrewer's Paired-12 in alphabetical order, as in the dataset's published masks.
MATERIAL_COLOURS = {
    "Fabric": (166, 206, 227),
    "Foliage": (31, 120, 180),
    "Fur": (178, 223, 138),
    "Glass": (51, 160, 44),
    "Leather": (251, 154, 153),
    "Metal": (227, 26, 28),
    "Paper": (253, 191, 111),
    "Plastic": (255, 127, 0),
    "Sky": (202, 178, 214),
    "Stone": (106, 61, 154),
    "Water": (255, 255, 153),
    "Wood": (177, 89, 40),
}
MATERIALS = tuple(MATERIAL_COLOURS)
_MIN_DISTANCE = 35  # in CIELAB
_NEAR = 0.75  # of the greatest distance still to be had; as tints, a few classes need other hues


def colour_of(name: str) -> tuple[int, int, int]:
    """The dataset's colour for its materials, black for "other", else one made from the name."""
    if name.casefold() == OTHER_NAME:
        return (0, 0, 0)
    if name.capitalize() in MATERIAL_COLOURS:
        return MATERIAL_COLOURS[name.capitalize()]
    code = zlib.crc32(name.casefold().encode(errors="replace"))
    hue, saturation, value = (code & 1023) / 1024, (code >> 10 & 7) / 7, (code >> 13 & 7) / 7
    red, green, blue = colorsys.hsv_to_rgb(hue, 0.45 + 0.55 * saturation, 0.55 + 0.45 * value)
    return round(255 * red), round(255 * green), round(255 * blue)


def class_colours(classes: Sequence[str]) -> dict[str, tuple[int, int, int]]:
    """`colour_of` each class and "other", unless that is close to a colour already taken.

    Such a class gets the colour that is furthest from all of them.
    """
    colours = {name: colour_of(name) for name in (OTHER_NAME, *classes)}
    own = [name for name in classes if name.capitalize() not in MATERIAL_COLOURS]
    taken = [(255, 255, 255), *(colour for name, colour in colours.items() if name not in own)]
    spare = np.array(list(itertools.product(range(15, 256, 24), repeat=3)))
    for name in own:
        room = _distance_to_nearest(spare, taken)
        if _distance_to_nearest([colours[name]], taken)[0] < max(_MIN_DISTANCE, _NEAR * room.max()):
            red, green, blue = spare[room.argmax()].tolist()
            colours[name] = red, green, blue
        taken.append(colours[name])
    return colours


def palette(classes: Sequence[str]) -> UInt8[np.ndarray, "256 3"]:
    """A colour for every label id: black for `OTHER`, white for `IGNORE` and unused ids."""
    colours = np.full((256, 3), 255, np.uint8)
    colours[: len(classes) + 1] = list(class_colours(classes).values())
    return colours


def _distance_to_nearest(colours: ArrayLike, others: ArrayLike) -> Float[np.ndarray, " colours"]:
    """In CIELAB, where distances are roughly as the eye sees them."""
    lab = (
        cv2.cvtColor(np.array([c], np.float32) / 255, cv2.COLOR_RGB2Lab)[0]
        for c in (colours, others)
    )
    return cdist(*lab).min(1)
