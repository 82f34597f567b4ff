"""`fcm inspect`: what is read from a light field or a data folder, and how."""

import dataclasses
from pathlib import Path
from typing import TYPE_CHECKING

import tyro

from fcm_jax.lightfield.types import DataOptions

if TYPE_CHECKING:
    from fcm_jax.files.reading import Reading
    from fcm_jax.lightfield.parallax import Parallax

_LAYOUTS = {
    "lenslet": "lenslet image",
    "mosaic": "mosaic of views",
    "views": "folder of views",
    "array": "array",
    "photo": "photograph",
}


@dataclasses.dataclass(frozen=True)
class Arguments:
    """Shows how a light field or a data folder is read."""

    path: tyro.conf.Positional[str]
    """A light field (a file or a folder of views), a photograph, a folder of scenes, or lf_material
    or the folder of its build."""
    out: Path | None = None
    """A folder for a picture of the light field: central view, grid and epipolar slices."""
    read: tyro.conf.OmitArgPrefixes[DataOptions] = dataclasses.field(default_factory=DataOptions)


def main(argv: list[str]) -> int:
    """Prints what was read, and draws it if asked to."""
    arguments = tyro.cli(Arguments, args=argv, prog="fcm inspect")
    from fcm_jax.files.reading import is_scene, read
    from fcm_jax.lightfield.parallax import find_disorder, measure_parallax

    path, options = Path(arguments.path), arguments.read
    is_source = arguments.path == "lf_material" and not path.is_file()
    if is_source or (path.is_dir() and not is_scene(path, options)):
        from fcm_jax.data.summary import summarise

        print(summarise(arguments.path, options))
        if arguments.out:
            print("No picture was drawn: --out draws one light field, so name one of the scenes.")
        return 0

    reading = read(path, options)
    rows = _describe(reading, path)
    rows |= _describe_parallax(measure_parallax(reading.light_field), options)
    if disorder := find_disorder(reading.light_field):
        rows["view axes"] = f"the views are out of order: {disorder}. Store them row by row"
    if reading.warnings:
        rows["note"] = " ".join(reading.warnings)
    print(path, *(f"  {name:11}{text}" for name, text in rows.items()), sep="\n")
    if arguments.out is None:
        print("Add --out DIR for a picture of it.")
        return 0
    from fcm_jax.reporting.inspection import draw_light_field

    name = path.resolve().name if path.is_dir() else path.stem
    picture = arguments.out / f"{name}.inspect.png"
    arguments.out.mkdir(parents=True, exist_ok=True)
    draw_light_field(reading.light_field, name, picture)
    print(f"Wrote {picture}")
    return 0


def _describe(reading: "Reading", path: Path) -> dict[str, str]:
    has_pages = reading.layout == "views" and not path.is_dir()
    layout = "one page per view" if has_pages else _LAYOUTS[reading.layout]
    rows, columns, height, width = reading.light_field.shape[:4]
    centre = f"; the centre is row {rows // 2}, column {columns // 2}, counted from 0"
    return {
        "layout": "; ".join([layout, *reading.notes]),
        "grid": f"{rows}x{columns}" + (centre if rows * columns > 1 else ""),
        "view size": f"{width}x{height} (width x height)",
        "samples": reading.samples.text,
    }


def _describe_parallax(parallax: "Parallax | None", options: DataOptions) -> dict[str, str]:
    from fcm_jax.lightfield.options import combine_view_axes

    if parallax is None:
        return {}
    disparity = f"{parallax.low:+.2f} to {parallax.high:+.2f} pixels per view"
    if parallax.low == parallax.high == 0:
        disparity = "none that can be measured"
    if parallax.view_axes:
        fault = "swapped" if "swap" in parallax.view_axes else "one is flipped"
        axes = (
            f"{fault}: pass --view-axes {combine_view_axes(options.view_axes, parallax.view_axes)}"
        )
    elif parallax.confirmed:
        axes = "right: view columns move the picture along x, and view rows along y"
    else:
        axes = "taken as stored: the parallax is too weak or too mixed to check them"
    return {"disparity": disparity, "view axes": axes}
