"""COCO JSON, as CVAT, Label Studio and LabelMe export it: polygons and run-length masks."""

import collections
import functools
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from fcm_jax.data.labels.annotation import Annotation, Region, Size


def read(path: Path, key: str, stored: dict[str, Any]) -> Iterator[Annotation]:
    """Yields nothing for JSON of another format."""
    if not {"images", "annotations", "categories"} <= stored.keys():
        return
    classes = {category["id"]: str(category["name"]) for category in stored["categories"]}
    if any(category["name"] is None for category in stored["categories"]):
        raise ValueError("a category has no name")
    by_image = collections.defaultdict(list)
    # COCO has no order of depth, and a small thing usually lies on a large one.
    for item in sorted(stored["annotations"], key=lambda item: -(item.get("area") or 0)):
        if item.get("segmentation"):
            by_image[item["image_id"]].append(item)
    if stored["annotations"] and not by_image:
        raise ValueError("it has boxes or points, and no polygons or masks")
    for image in stored["images"]:
        items, size = by_image[image["id"]], (int(image["height"]), int(image["width"]))
        labels = tuple(classes[item["category_id"]] for item in items)
        yield Annotation(
            path, key, image["file_name"], size, labels, functools.partial(_regions, items)
        )


def _regions(items: list[dict[str, Any]], size: Size) -> Iterator[Region]:
    from pycocotools import mask

    for shape in (item["segmentation"] for item in items):
        if isinstance(shape, list):
            # The library would take a list of four numbers for a box, and it is a line.
            polygons = [points for points in shape if len(points) >= 6] or [[0] * 6]
            if max(abs(value) for points in polygons for value in points) > 10 * max(size):
                raise ValueError("a polygon lies far outside the picture")
            shape = mask.merge(mask.frPyObjects(polygons, *size))
        elif tuple(shape["size"]) != size:
            raise ValueError(f"a mask has the size {shape['size']}, and the picture {list(size)}")
        elif isinstance(shape["counts"], list):
            shape = mask.frPyObjects(shape, *size)
        yield mask.decode(shape) > 0
