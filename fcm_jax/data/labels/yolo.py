"""YOLO's polygons: a text file for each picture, with lines of `class x y x y ...` from 0 to 1."""

import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import cv2
import numpy as np
import yaml

from fcm_jax import cache
from fcm_jax.data.labels import class_table, coco
from fcm_jax.data.labels.annotation import Annotation
from fcm_jax.data.tables import read_text
from fcm_jax.errors import InputError

LINE = re.compile(rb"^(\xef\xbb\xbf)?\d+([ \t]+-?\d[\d.e-]*){4,}\s*$", re.MULTILINE)


def read(files: Sequence[Path], nearby: Sequence[Path]) -> Iterator[Annotation]:
    """Each of `files` that has such lines, as COCO, if one of `nearby` names the classes."""
    texts = [f for f in files if f.suffix == ".txt" and LINE.match(f.read_bytes().lstrip())]
    if texts and (names_file := next(filter(_may_hold_names, nearby), None)):
        classes = _read_names(names_file)
        categories = [{"id": key, "name": name} for key, name in classes.items()]
        for file in texts:
            lines = enumerate(read_text(file).splitlines(), 1)
            items = [_item(text, classes, f"{file}, line {n}") for n, text in lines if text.strip()]
            pictures = [{"id": 0, "file_name": file.name}]
            stored = {"images": pictures, "annotations": items, "categories": categories}
            yield from coco.read(file, cache.digest_files([file]), stored)


def _may_hold_names(path: Path) -> bool:
    if path.suffix in (".yaml", ".yml"):
        return bool(re.search(rb"^names:", path.read_bytes(), re.MULTILINE))
    return path.name.lower() in (*class_table.FILE_NAMES, "obj.names")


def _read_names(path: Path) -> dict[int, str]:
    if path.suffix not in (".yaml", ".yml"):
        table = class_table.read_class_table(path, class_table.Spelling([]))
        return {key: name for key, name in table.items() if isinstance(key, int)}
    try:
        names = yaml.load(read_text(path), yaml.BaseLoader)["names"]  # It keeps "no" as text.
        pairs = names.items() if isinstance(names, dict) else enumerate(names)
        return {int(key): name.strip() for key, name in pairs}
    except (yaml.YAMLError, ValueError, AttributeError):
        raise InputError(f"{path}: it needs a line like `names: [Wood, Stone]`.") from None


def _item(line: str, classes: Mapping[int, str], place: str) -> coco.Item:
    label, *numbers = line.split()
    try:
        points = np.array(numbers, np.float32).reshape(-1, 2)
    except ValueError:
        points = np.empty((0, 2), np.float32)
    if len(points) < 2 or not label.isdecimal() or not (np.abs(points) < 2).all():
        raise InputError(f"{place}: it needs a class's number, then pairs of x and y from 0 to 1.")
    if int(label) not in classes:
        raise InputError(f"{place}: class {label} has no name. Add it to the list of classes.")
    item = {"image_id": 0, "category_id": int(label), "is_relative": True}
    if len(points) == 2:  # A box, as its centre and its size.
        centre, size = points
        return item | {"bbox": [*(centre - size / 2), *size], "area": size.prod()}
    return item | {"segmentation": [points.ravel().tolist()], "area": cv2.contourArea(points)}
