"""One picture of a light field: its central view, its grid, and both epipolar slices."""

from pathlib import Path

import cv2
import numpy as np
from einops import rearrange
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from fcm_jax.lightfield.geometry import central_view
from fcm_jax.lightfield.types import LightField, Picture
from fcm_jax.lightfield.windows import to_grey
from fcm_jax.reporting.maps import thumbnail
from fcm_jax.storage import replacing

_LONGEST_SIDE = 1200
_SLICE_LENGTH = 160
_ACROSS, _DOWN = "#ff7f00", "#00a5e0"


def draw_light_field(light_field: LightField, title: str, path: Path) -> None:
    """Writes the picture as a PNG. Of a photograph there is only the view to draw."""
    is_photograph = light_field.shape[:2] == (1, 1)
    height, width = light_field.shape[2:4]
    view_inches = float(np.clip(5.6 * height / width, 2, 6)) + 0.7
    if is_photograph:
        figure = Figure(figsize=(6, view_inches), layout="constrained")
        _draw_view(figure.subplots(), central_view(light_field), "Photograph")
    else:
        figure = Figure(figsize=(12, view_inches + 3.4), layout="constrained")
        layout = [["view", "grid"], ["across", "across"], ["down", "down"]]
        panels = figure.subplot_mosaic(layout, height_ratios=[view_inches, 1, 1])  # type: ignore[arg-type]
        _draw_view(panels["view"], central_view(light_field), "Central view")
        _draw_grid(panels["grid"], light_field)
        _draw_slices(panels, light_field)
    # The font has no glyphs for many scripts, and a name is never a formula.
    figure.suptitle(title.encode("ascii", "backslashreplace").decode(), parse_math=False)
    with replacing(path) as scratch:
        figure.savefig(scratch, dpi=110)


def _draw_view(axes: Axes, view: Picture, title: str) -> None:
    height, width = view.shape[:2]
    axes.imshow(thumbnail(view, _LONGEST_SIDE), extent=(-0.5, width - 0.5, height - 0.5, -0.5))
    axes.set(title=title, xlabel="x", ylabel="y")


def _draw_grid(axes: Axes, light_field: LightField) -> None:
    rows, columns, height, width = light_field.shape[:4]
    side = max(1, _LONGEST_SIDE // max(rows, columns))
    small = np.array([[thumbnail(view, side) for view in row] for row in light_field])
    framed = np.pad(small, [(0, 0), (0, 0), (1, 1), (1, 1), (0, 0)], constant_values=255)
    extent = (-0.5, columns - 0.5, rows - 0.5, -0.5)
    axes.imshow(
        rearrange(framed, "u v y x c -> (u y) (v x) c"), extent=extent, aspect=height / width
    )
    axes.set(title=f"{rows}x{columns} views", xlabel="view column", ylabel="view row")
    axes.locator_params(integer=True, min_n_ticks=1)


def _draw_slices(panels: dict[str, Axes], light_field: LightField) -> None:
    """Through a detailed place. Lines of one depth lean alike in both, if axes are right."""
    rows, columns, height, width = light_field.shape[:4]
    y, x = _busiest_point(central_view(light_field))
    xs, ys = _stretch_around(x, width), _stretch_around(y, height)
    panels["view"].plot([xs.start, xs.stop - 1], [y, y], color=_ACROSS)
    panels["view"].plot([x, x], [ys.start, ys.stop - 1], color=_DOWN)
    slices = (
        ("across", light_field[rows // 2, :, y, xs], xs, _ACROSS, f"x, at y = {y}", "view column"),
        ("down", light_field[:, columns // 2, ys, x], ys, _DOWN, f"y, at x = {x}", "view row"),
    )
    for name, pixels, stretch, colour, along, views in slices:
        extent = (stretch.start - 0.5, stretch.stop - 0.5, len(pixels) - 0.5, -0.5)
        panels[name].imshow(pixels, extent=extent, aspect="auto", interpolation="bilinear")
        panels[name].set(title=f"Epipolar slice {name}", xlabel=along, ylabel=views)
        panels[name].locator_params(integer=True, min_n_ticks=1)
        panels[name].spines[:].set(color=colour, linewidth=2)


def _busiest_point(view: Picture) -> tuple[int, int]:
    grey = cv2.blur(to_grey(view), (3, 3)).astype(np.float32)
    reach = _SLICE_LENGTH // 2
    along_x = cv2.blur(np.abs(cv2.Sobel(grey, -1, 1, 0)), (reach, 5))
    along_y = cv2.blur(np.abs(cv2.Sobel(grey, -1, 0, 1)), (5, reach))
    top, left = (side // 4 for side in grey.shape)
    middle = (along_x * along_y)[top : len(grey) - top, left : grey.shape[1] - left]
    y, x = np.unravel_index(middle.argmax(), middle.shape)
    return top + int(y), left + int(x)


def _stretch_around(position: int, length: int) -> slice:
    start = max(0, min(position - _SLICE_LENGTH // 2, length - _SLICE_LENGTH))
    return slice(start, min(start + _SLICE_LENGTH, length))
