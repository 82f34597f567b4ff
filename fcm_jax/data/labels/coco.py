"""COCO JSON, as CVAT, Label Studio and LabelMe export it: polygons and run-length masks."""

import collections
import functools
from collections.abc import Iterator
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from fcm_jax.data.labels.annotation import Annotation, Region, Size
from fcm_jax.data.labels.class_table import IGNORE_NAME

Item: TypeAlias = dict[str, Any]
"""One of COCO's "annotations". With our own key "is_relative", its coordinates run from 0 to 1."""


def read(path: Path, key: str, stored: dict[str, Any]) -> Iterator[Annotation]:
    """Yields nothing for JSON of another format."""
    if not {"images", "annotations", "categories"} <= stored.keys():
        return
    classes = {category["id"]: str(category["name"]) for category in stored["categories"]}
    if any(category["name"] is None for category in stored["categories"]):
        raise ValueError("a category has no name")
    by_image = collections.defaultdict(list)
    for item in stored["annotations"]:
        by_image[item["image_id"]].append(item)
    for image in stored["images"]:
        height, width = image.get("height"), image.get("width")
        size = (int(height), int(width)) if height and width else None
        # COCO has no order of depth, and a small thing usually lies on a large one.
        items = sorted(
            by_image[image["id"]], key=lambda i: (-(i.get("area") or 0), _has_outline(i))
        )
        boxed = tuple(classes[item["category_id"]] for item in items if not _has_outline(item))
        if boxed:  # The picture is not finished, so an item with no shape covers all that is left.
            items = [{}, *items]
        # A box does not say which of its pixels are the thing, so none of them counts.
        labels = tuple(classes[i["category_id"]] if _has_outline(i) else IGNORE_NAME for i in items)
        regions = functools.partial(_regions, items)
        yield Annotation(path, key, image["file_name"], size, labels, regions, boxed=boxed)


def _has_outline(item: Item) -> bool:
    return any(item.get("segmentation") or ())


def _regions(items: list[Item], size: Size) -> Iterator[Region]:
    from pycocotools import mask

    for item in items:
        if _has_outline(item):
            shape = item["segmentation"]
        else:
            x, y, width, height = item.get("bbox") or (0, 0, *size[::-1])
            shape = [[x, y, x + width, y, x + width, y + height, x, y + height]]
        if item.get("is_relative"):
            shape = [
                (np.reshape(points, (-1, 2)) * size[::-1]).ravel().tolist() for points in shape
            ]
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
