"""What the other views add to a map: less noise, edges in depth, and maps of their own."""

import dataclasses

import numpy as np
from jaxtyping import Int, UInt8

from fcm_jax.lightfield.disparity import Geometry, lit_views, match_views
from fcm_jax.lightfield.geometry import central_view, crop_grid, view_offsets
from fcm_jax.lightfield.merging import merge_views
from fcm_jax.lightfield.options import parse_view_axes
from fcm_jax.lightfield.parallax import (
    clearest_parallax,
    correct_view_axes,
    find_disorder,
)
from fcm_jax.lightfield.types import LabelMap, LightField, Picture
from fcm_jax.lightfield.warping import align_views, carry_to_view
from fcm_jax.lightfield.windows import shrink, to_grey

_CHECKED_SIDE = 5  # a wrong order shows among the central views too, and checking all is slow

Grey = UInt8[np.ndarray, "H W"]


@dataclasses.dataclass(frozen=True, eq=False)
class Alignment:
    """How the views lie against the centre. It keeps no more of the light field than it needs."""

    geometry: Geometry
    offsets: Int[np.ndarray, "U V 2"]
    """Each view's true rows and columns from the centre, in the order in which it was given."""
    greys: dict[tuple[int, int], Grey]
    """The central view and two far ones, by offset. They show which things hide which."""

    def to_every_view(self, labels: LabelMap) -> UInt8[np.ndarray, "U V H W"]:
        """The central view's labels, as each view sees them."""
        near_sign = min((1, -1), key=self._error_of_carrying)
        maps = np.empty((*self.offsets.shape[:2], *labels.shape), np.uint8)
        for place in np.ndindex(maps.shape[:2]):
            maps[place] = carry_to_view(
                labels, self.offsets[place], self.geometry.disparity, near_sign
            )
        return maps

    def _error_of_carrying(self, near_sign: int) -> float:
        """Cameras differ in whether nearer things have the larger disparity, so both are tried."""
        error = 0.0
        for offset, grey in self.greys.items():
            carried = carry_to_view(self.greys[0, 0], offset, self.geometry.disparity, near_sign)
            difference = carried.astype(np.float32) - grey
            error += np.abs(difference - difference.mean()).mean()
        return error


def use_other_views(
    light_field: LightField, model_views: int, refine: bool, center_only: bool
) -> tuple[Picture, Alignment | None, str | None]:
    """The central view, the views' alignment if they have one, and both in words.

    For a model of one view, others are merged into the central view as far as noise calls for.
    """
    (rows, columns), centre = light_field.shape[:2], np.array(central_view(light_field))
    if rows == columns == 1:
        return centre, None, None
    if center_only:
        return centre, None, "the centre only, as asked"
    read = "the centre only" if model_views == 1 else f"the model read {model_views}x{model_views}"
    not_aligned = f"{read}; the views cannot be aligned, because"
    if min(rows, columns) < 3:
        return centre, None, f"{not_aligned} that takes 3x3 or more"
    if disorder := find_disorder(crop_grid(light_field, min(rows, columns, _CHECKED_SIDE))):
        return centre, None, f"{not_aligned} {disorder}"
    parallax = clearest_parallax(light_field)
    corrected, _ = correct_view_axes(light_field, parallax.view_axes)
    geometry = match_views(corrected)
    if not (parallax.confirmed or parallax.view_axes or _views_agree(corrected, geometry)):
        return centre, None, f"{not_aligned} their parallax fits no regular grid"

    uses = [] if model_views == 1 else [read]
    if parallax.view_axes:
        uses.append(f"axes corrected ({parallax.view_axes})")
    if model_views == 1:
        centre, count = merge_views(corrected, geometry.disparity)
        uses.append(f"{count} merged against noise" if count > 1 else "too little noise to merge")
    uses.append("edges follow depth" if refine else "disparity estimated")
    offsets = view_offsets((rows, columns), parse_view_axes(parallax.view_axes))
    return centre, Alignment(geometry, offsets, _some_greys(corrected)), "; ".join(uses)


def _views_agree(light_field: LightField, geometry: Geometry) -> bool:
    """Whether small copies of the aligned views differ about as little as neighbouring pixels do.

    Noise alone makes both differences equal, however strong it is.
    """
    size = tuple(max(2, side // 4) for side in geometry.disparity.shape)
    aligned = align_views(crop_grid(light_field, 3), geometry.disparity)
    small = np.array([shrink(to_grey(view), *size) for row in aligned for view in row])
    between_views = np.median((small - small[4]).std(axis=(1, 2)))
    return between_views <= 1.3 * max(np.diff(small[4], axis=axis).std() for axis in (0, 1)) + 1


def _some_greys(light_field: LightField) -> dict[tuple[int, int], Grey]:
    places = np.argwhere(lit_views(light_field))
    middle = np.array(light_field.shape[:2]) // 2
    return {
        tuple(place - middle): to_grey(light_field[*place])
        for place in (middle, places[0], places[-1])
    }
