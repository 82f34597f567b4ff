"""LabelMe: a JSON file for each picture, or the folder that `labelme_export_json` makes of it."""

import base64
import functools
import io
import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageDraw

from fcm_jax import cache
from fcm_jax.data.labels.annotation import Annotation, Region, Size
from fcm_jax.data.tables import read_text
from fcm_jax.files.masks import read_mask

_STROKE = 0.01  # the width of a line or a point, as a share of the picture's longer side


def read(path: Path, key: str, stored: dict[str, Any]) -> Iterator[Annotation]:
    """Yields nothing for JSON of another format."""
    if not {"shapes", "imagePath"} <= stored.keys():
        return
    shapes, size = stored["shapes"], (stored.get("imageHeight"), stored.get("imageWidth"))
    yield Annotation(
        file=path,
        key=key,
        picture=stored["imagePath"],
        size=(int(size[0]), int(size[1])) if size[0] and size[1] else None,
        labels=tuple(str(shape["label"]) for shape in shapes),
        regions=lambda size: map(functools.partial(_region, size), shapes),
        upright=True,
    )


def read_export(label_file: Path) -> Annotation | None:
    """`label.png` with `label_names.txt` beside it, whose ids hold for this picture alone."""
    if not (names_file := label_file.with_name("label_names.txt")).is_file():
        return None
    names = [line.strip() for line in read_text(names_file).strip().splitlines()][1:]

    def regions(_size: Size) -> Iterator[Region]:
        mask = read_mask(label_file, range(len(names) + 1))
        ids = mask.labels([value.id or 0 for value in mask.values])
        return (ids == number for number in range(1, len(names) + 1))

    key = cache.digest_files([label_file, names_file])
    return Annotation(label_file, key, "img.png", None, tuple(names), regions, upright=True)


def _region(size: Size, shape: dict[str, Any]) -> Region:
    image = Image.new("1", size[::-1])
    draw, points = ImageDraw.Draw(image), [(float(x), float(y)) for x, y in shape["points"]]
    width, corner = max(3, round(_STROKE * max(size))), np.min(points, 0)
    match shape.get("shape_type") or "polygon":
        case "polygon" | "oriented_rectangle":
            draw.polygon(points, 1, 1)
        case "rectangle":
            draw.rectangle([*corner, *np.max(points, 0)], 1)
        case "circle":
            draw.circle(points[0], math.dist(*points), 1)
        case "line" | "linestrip":
            draw.line(points, 1, width, "curve")
        case "point" | "points":
            for point in points:
                draw.circle(point, width, 1)
        case "mask":
            patch = np.asarray(Image.open(io.BytesIO(base64.b64decode(shape["mask"]))))
            image.paste(Image.fromarray(patch > 0), (int(corner[0]), int(corner[1])))
        case unknown:
            raise ValueError(f"a shape has the unknown type {unknown!r}")
    return np.asarray(image)
