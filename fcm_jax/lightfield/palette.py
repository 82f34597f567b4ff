"""The light-field dataset's materials, and a colour for any class name."""

import colorsys
import zlib
from collections.abc import Sequence

import numpy as np
from jaxtyping import UInt8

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


def palette(classes: Sequence[str]) -> UInt8[np.ndarray, "256 3"]:
    """A colour for every label id: black for `OTHER`, white for `IGNORE` and unused ids."""
    colours = np.full((256, 3), 255, np.uint8)
    colours[: len(classes) + 1] = [colour_of(name) for name in (OTHER_NAME, *classes)]
    return colours
