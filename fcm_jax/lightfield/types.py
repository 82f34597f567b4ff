"""The data model that every part shares."""

import dataclasses
from typing import Literal, TypeAlias

import numpy as np
from jaxtyping import UInt8

LightField: TypeAlias = UInt8[np.ndarray, "U V H W 3"]
"""View row, view column, y, x, RGB. A photograph has U = V = 1."""

Views: TypeAlias = UInt8[np.ndarray, "views H W 3"]
"""The views that a model reads, in the order of `geometry.view_positions`."""

Picture: TypeAlias = UInt8[np.ndarray, "H W 3"]

LabelMap: TypeAlias = UInt8[np.ndarray, "H W"]
"""`OTHER`, 1..K for the classes in alphabetical order, or `IGNORE`."""

OTHER = 0
IGNORE = 255
OTHER_NAME = "other"

Layout: TypeAlias = Literal["lenslet", "mosaic", "views", "array", "photo"]
MaskOrientation: TypeAlias = Literal["upright", "stored"]


@dataclasses.dataclass(frozen=True)
class ReadOptions:
    """How light-field files are read. All of it is worked out from the files when left unset."""

    layout: Layout | None = None
    """How the views are stored."""
    grid: str | None = None
    """Views as ROWSxCOLUMNS, such as 14x14, or one number for a square grid."""
    view_axes: str | None = None
    """Corrects swapped or flipped view axes; `fcm inspect` prints the value to give. With auto,
    each input gets the correction that its own parallax asks for."""
    white_level: float | None = None
    """The sample value of white in files of more than 8 bits, such as 4095."""
    gamma: float | None = None
    """The gamma to give files of linear light, such as 2.2 for the Light Field Toolbox's. Unset:
    2.2 for HDR and PFM, and 1, which changes nothing, for all others."""


@dataclasses.dataclass(frozen=True)
class DataOptions(ReadOptions):
    """How scenes and their masks are read. All of it is worked out from the files when unset."""

    unpainted: Literal["other", "unknown"] | None = None
    """What black, 0 or transparent means in a mask, unless classes.csv says. Unset: unknown for
    scribbles with no class folders, else other."""
    mask_orientation: MaskOrientation | None = None
    """Whether masks were drawn on photographs as their EXIF tag turns them, or as they are stored.
    Needed only where a mask's size does not show it."""
