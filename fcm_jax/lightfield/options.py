"""What `--grid` and `--view-axes` mean."""

import re
from typing import TypeAlias

import numpy as np

from fcm_jax.errors import InputError
from fcm_jax.lightfield.geometry import SYMMETRIES, transform_plane

Grid: TypeAlias = tuple[int, int]
"""View rows and view columns."""

_CORRECTIONS = {"none": 0, "flip-columns": 1, "flip-rows": 2, "swap": 4}
_MARKED_GRID = np.arange(4).reshape(2, 2)


def parse_grid(grid: int | tuple[int, int] | str | None) -> Grid | None:
    """Rows and columns from 14, (14, 14), "14" or "14x14"."""
    if grid is None:
        return None
    text = "x".join(map(str, grid)) if isinstance(grid, tuple | list) else str(grid)
    match = re.fullmatch(r"0*([1-9]\d{0,5})(?:[x,]0*([1-9]\d{0,5}))?", text.lower().strip())
    if not match:
        raise InputError(f"--grid {text} is no grid. Give ROWSxCOLUMNS, such as 14x14, or 14.")
    return int(match[1]), int(match[2] or match[1])


def is_auto(view_axes: str | None) -> bool:
    """Whether the correction is left to each input's own parallax."""
    return (view_axes or "").strip().lower() == "auto"


def parse_view_axes(view_axes: str | None) -> int:
    """The one of `geometry.SYMMETRIES` that the corrections, done left to right, add up to."""
    grid = _MARKED_GRID
    for word in (view_axes or "none").lower().split(","):
        if word.strip() not in _CORRECTIONS:
            raise InputError(
                f"--view-axes {view_axes} is not known. Give swap, flip-rows or flip-columns, "
                "several with commas, or auto alone; `fcm inspect` prints what a file needs."
            )
        grid = transform_plane(grid, _CORRECTIONS[word.strip()])
    return next(s for s in range(SYMMETRIES) if (transform_plane(_MARKED_GRID, s) == grid).all())


def combine_view_axes(given: str | None, needed: str | None) -> str:
    """The whole value to pass, when a light field read with `given` still needs `needed`."""
    done = given if given and not is_auto(given) else "none"
    symmetry = parse_view_axes(f"{done},{needed or 'none'}")
    values = [
        swap + flips
        for swap in ("", "swap,")
        for flips in ("", "flip-rows", "flip-columns", "flip-rows,flip-columns")
    ]
    words = (value.rstrip(",") or "none" for value in values)
    return next(value for value in words if parse_view_axes(value) == symmetry)
