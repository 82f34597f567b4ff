"""Which views a model reads, and the flips and turns that keep a light field physical."""

import functools
from collections.abc import Sequence

import numpy as np
from jaxtyping import Int, Shaped

from fcm_jax.errors import InputError
from fcm_jax.lightfield.types import LightField, Picture, Views

SYMMETRIES = 8
"""Flips and quarter turns of a square. Bit 0 mirrors x, bit 1 mirrors y, bit 2 then transposes."""


def slice_positions(n: int) -> Int[np.ndarray, "4 n 2"]:
    """(view row, view column) along the four slices: the paper's equations 1 to 4."""
    along, middle = np.arange(n), np.full(n, n // 2)
    horizontal, left_diagonal = (middle, along), (along, along)
    vertical, right_diagonal = (along, middle), (along, along[::-1])
    return np.array([horizontal, left_diagonal, vertical, right_diagonal]).transpose(0, 2, 1)


def view_positions(n: int, whole_grid: bool = False) -> Int[np.ndarray, "views 2"]:
    """The 4n - 3 distinct views of the slices, or all n * n, row by row.

    Either way the centre stands in the middle of the list.
    """
    if whole_grid:
        return np.indices((n, n)).reshape(2, -1).T
    return np.unique(slice_positions(n).reshape(-1, 2), axis=0)


def slice_indices(n: int) -> Int[np.ndarray, "4 n"]:
    """Where each slice's views stand in `view_positions(n)`."""
    return _numbered_grid(n, False)[*np.moveaxis(slice_positions(n), -1, 0)]


def as_light_field(given: np.ndarray) -> LightField:
    """Checks a user's array. A photograph becomes a light field of one view."""
    array = np.asarray(given)
    is_colour = array.ndim in (3, 5) and array.shape[-1] == 3
    if array.dtype != np.uint8 or not is_colour or not array.size:
        raise InputError(
            f"a light field is uint8[U, V, H, W, 3] and a photograph uint8[H, W, 3], but this is "
            f"{array.dtype}{list(array.shape)}. `read_light_field` converts files of other forms."
        )
    return array if array.ndim == 5 else array[None, None]


def central_view(light_field: LightField) -> Picture:
    """The view that label maps belong to. On an even grid, the one just past the middle."""
    return light_field[light_field.shape[0] // 2, light_field.shape[1] // 2]


def view_offsets(grid: tuple[int, ...], symmetry: int = 0) -> Int[np.ndarray, "U V 2"]:
    """Each view's rows and columns from the centre, once `symmetry` has corrected the view axes."""
    offsets = np.moveaxis(np.indices(grid), 0, -1) - np.array(grid) // 2
    offsets *= (-1 if symmetry & 2 else 1, -1 if symmetry & 1 else 1)
    return offsets[..., ::-1] if symmetry & 4 else offsets


def centre_of(views: Views | Sequence[Picture]) -> Picture:
    """The central view, among views in the order of `view_positions`."""
    return views[len(views) // 2]


def most_views(grid: tuple[int, ...]) -> int:
    """The largest odd number of views per side that a grid holds."""
    return (min(grid) - 1) // 2 * 2 + 1


def crop_grid(light_field: LightField, n: int) -> LightField:
    """The n x n views around the central one."""
    rows, columns = light_field.shape[:2]
    if n > min(rows, columns):
        raise InputError(f"it has {rows}x{columns} views, and {n}x{n} are needed")
    top, left = rows // 2 - n // 2, columns // 2 - n // 2
    return light_field[top : top + n, left : left + n]


def select_views(light_field: LightField, n: int, whole_grid: bool = False) -> Views:
    """A copy of the views that a model with n views per side reads."""
    return crop_grid(light_field, n)[*view_positions(n, whole_grid).T]


def transform_plane(plane: Shaped[np.ndarray, "H W ..."], symmetry: int) -> np.ndarray:
    """Applies one of the `SYMMETRIES` to the first two axes, without copying."""
    plane = plane[:: -1 if symmetry & 2 else 1, :: -1 if symmetry & 1 else 1]
    return plane.swapaxes(0, 1) if symmetry & 4 else plane


@functools.cache
def view_order(n: int, symmetry: int, whole_grid: bool = False) -> Int[np.ndarray, " views"]:
    """For each view of a transformed light field, the view of the original that it shows.

    Mirroring the pictures alone would reverse the parallax along one axis, which no camera sees.
    """
    grid = transform_plane(_numbered_grid(n, whole_grid), symmetry)
    return grid[*view_positions(n, whole_grid).T]


def _numbered_grid(n: int, whole_grid: bool) -> Int[np.ndarray, "n n"]:
    positions = view_positions(n, whole_grid)
    grid = np.full((n, n), -1)
    grid[*positions.T] = np.arange(len(positions))
    return grid
