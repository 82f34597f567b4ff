"""The things in a material map: its connected regions, and the parts that a user points at."""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np
from jaxtyping import Bool, Float
from numpy.typing import ArrayLike

from fcm_jax.errors import InputError
from fcm_jax.lightfield.types import LabelMap


class Region(NamedTuple):
    """Pixels of one material that touch at a side or a corner."""

    material: str
    confidence: float
    """The mean probability of that material."""
    area: int
    """In pixels."""
    box: tuple[int, int, int, int]
    """Left, top, right and bottom: it lies in `labels[top:bottom, left:right]`."""
    centre: tuple[float, float]
    """The mean x and y of its pixels."""


def find_regions(
    labels: LabelMap,
    confidence: Float[np.ndarray, "H W"],
    classes: Sequence[str],
    least_area: float,
) -> list[Region]:
    """The largest first. "Other" is no material, and has none."""
    regions, confidence = [], confidence.astype(np.float32).ravel()
    for label, material in enumerate(classes, 1):
        places = np.flatnonzero(mask := labels == label)
        if len(places) < least_area:
            continue
        # OpenCV's own statistics visit every pixel for each class, and take several times as long.
        numbers = cv2.connectedComponents(mask.view(np.uint8))[1].ravel()[places]
        for number in np.flatnonzero(np.bincount(numbers) >= least_area):
            own = places[numbers == number]
            y = own // labels.shape[1]
            x = own - y * labels.shape[1]
            box = int(x.min()), int(y.min()), int(x.max()) + 1, int(y.max()) + 1
            centre = round(float(x.mean()), 1), round(float(y.mean()), 1)
            mean = float(confidence[own].mean())
            regions.append(Region(material, round(mean, 4), len(own), box, centre))
    return sorted(regions, key=lambda region: -region.area)


def selected_pixels(box_or_mask: ArrayLike, shape: tuple[int, ...]) -> Bool[np.ndarray, "H W"]:
    """A box may reach past the picture, and a soft mask counts where it is over a half."""
    given = np.asarray(box_or_mask)
    if given.dtype.kind not in "buif" or given.shape not in (shape, (4,)):
        raise InputError(
            f"give a box (left, top, right, bottom) or a mask of shape {list(shape)}. "
            f"This is {given.dtype}{list(given.shape)}."
        )
    if given.shape == shape:
        selected = given > 0.5
    elif given.dtype.kind == "f" and given.max() <= 1:
        raise InputError("this box is in fractions of the picture. Give it in pixels.")
    else:
        left, top, right, bottom = given
        y, x = np.ogrid[: shape[0], : shape[1]]
        selected = ((top < y + 1) & (y < bottom)) & ((left < x + 1) & (x < right))
    if not selected.any():
        raise InputError(
            "this box or mask holds no pixel of the picture. A box is (left, top, right, bottom)."
        )
    return selected
