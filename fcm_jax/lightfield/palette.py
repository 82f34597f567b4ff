"""Two colours for any class name: one for label files, and one for people to look at."""

import colorsys
import functools
import itertools
import zlib
from collections.abc import Mapping, Sequence
from typing import TypeAlias

import cv2
import numpy as np
from jaxtyping import Float, UInt8
from numpy.typing import ArrayLike
from scipy.spatial.distance import cdist

from fcm_jax.lightfield.types import OTHER_NAME

Colour: TypeAlias = tuple[int, int, int]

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
# A material that has a colour gets it. Those that come in any colour get hues that nature lacks.
_NATURAL_COLOURS = {
    "Brick": (215, 45, 35),
    "Ceramic": (0, 160, 120),
    "Concrete": (160, 160, 180),
    "Fabric": (150, 70, 215),
    "Foliage": (60, 165, 30),
    "Food": (185, 235, 30),
    "Fur": (205, 170, 105),
    "Glass": (70, 240, 255),
    "Hair": (255, 195, 0),
    "Leather": (140, 25, 70),
    "Metal": (60, 100, 130),
    "Paper": (255, 250, 160),
    "Plaster": (255, 180, 220),
    "Plastic": (255, 45, 170),
    "Rubber": (50, 25, 95),
    "Skin": (255, 145, 125),
    "Sky": (90, 170, 255),
    "Snow": (235, 250, 255),
    "Soil": (95, 55, 25),
    "Stone": (120, 135, 95),
    "Water": (15, 90, 225),
    "Wood": (205, 110, 20),
}
_MIN_DISTANCE = 35  # in CIELAB
_NEAR = 0.75  # of the greatest distance still to be had; as tints, a few classes need other hues


def colour_of(name: str, known: Mapping[str, Colour] = MATERIAL_COLOURS) -> Colour:
    """The dataset's colour for its materials, black for "other", else one made from the name."""
    if name.casefold() == OTHER_NAME:
        return (0, 0, 0)
    if name.capitalize() in known:
        return known[name.capitalize()]
    code = zlib.crc32(name.casefold().encode(errors="replace"))
    hue, saturation, value = (code & 1023) / 1024, (code >> 10 & 7) / 7, (code >> 13 & 7) / 7
    red, green, blue = colorsys.hsv_to_rgb(hue, 0.45 + 0.55 * saturation, 0.55 + 0.45 * value)
    return round(255 * red), round(255 * green), round(255 * blue)


def class_colours(classes: Sequence[str]) -> dict[str, Colour]:
    """Of "other" and each class in label files. Stored masks depend on these."""
    return dict(_distinct_colours(tuple(classes), natural=False))


def display_colours(classes: Sequence[str]) -> dict[str, Colour]:
    """Of "other" and each class in overlays and reports."""
    return dict(_distinct_colours(tuple(classes), natural=True))


def palette(classes: Sequence[str]) -> UInt8[np.ndarray, "256 3"]:
    """`class_colours` by label id."""
    return _by_id(class_colours(classes))


def display_palette(classes: Sequence[str]) -> UInt8[np.ndarray, "256 3"]:
    """`display_colours` by label id."""
    return _by_id(display_colours(classes))


def _by_id(colours: Mapping[str, Colour]) -> UInt8[np.ndarray, "256 3"]:
    """`IGNORE` and unused ids are white."""
    table = np.full((256, 3), 255, np.uint8)
    table[: len(colours)] = list(colours.values())
    return table


@functools.lru_cache(16)
def _distinct_colours(classes: tuple[str, ...], natural: bool) -> dict[str, Colour]:
    """`colour_of` each class, unless that is close to a colour already taken.

    Such a class gets the colour that is furthest from all of them.
    """
    known = _NATURAL_COLOURS if natural else MATERIAL_COLOURS
    colours = {name: colour_of(name, known) for name in (OTHER_NAME, *classes)}
    own = [name for name in classes if name.capitalize() not in known]
    taken = [(255, 255, 255), *(colour for name, colour in colours.items() if name not in own)]
    spare = np.array(list(itertools.product(range(15, 256, 24), repeat=3)))
    for name in own:
        room = _distance_to_nearest(spare, taken)
        if _distance_to_nearest([colours[name]], taken)[0] < max(_MIN_DISTANCE, _NEAR * room.max()):
            red, green, blue = spare[room.argmax()].tolist()
            colours[name] = red, green, blue
        taken.append(colours[name])
    return colours


def _distance_to_nearest(colours: ArrayLike, others: ArrayLike) -> Float[np.ndarray, " colours"]:
    """In CIELAB, where distances are roughly as the eye sees them."""
    lab = (
        cv2.cvtColor(np.array([c], np.float32) / 255, cv2.COLOR_RGB2Lab)[0]
        for c in (colours, others)
    )
    return cdist(*lab).min(1)
