"""Finds the annotation files under a folder, and the format of each."""

import hashlib
import json
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from fcm_jax.data.folders.file_names import children, is_split_folder
from fcm_jax.data.labels import coco, labelme, yolo
from fcm_jax.data.labels.annotation import Annotation
from fcm_jax.errors import InputError

READERS = (coco.read, labelme.read)
"""Each takes a file's path, digest and JSON object, and yields nothing for another format."""

_LOOKS_LIKE_LABELS = re.compile(rb'"(shapes|annotations|segmentation|categories)"')
_TEXT_SUFFIXES = (".json", ".xml", ".geojson", ".csv", ".txt")
_OTHER_FORMATS = {
    "Label Studio's own JSON": rb'"from_name"|"(polygon|brush|rectangle)labels"',
    "CVAT's XML": rb"<annotations>",
    "Pascal VOC's XML boxes": rb"<bndbox>",
    "VGG Image Annotator's format": rb"shape_attributes",
    "Supervisely's JSON": rb'"classTitle"',
    "Cityscapes' polygons": rb'"imgHeight"',
    "Datumaro's JSON": rb'"label_id"',
    "CreateML's boxes": rb'"coordinates":\s*\{',
    "GeoJSON": rb'"FeatureCollection"',
    "COCO with boxes and no polygons or masks": rb'"segmentation":\s*(\[+\s*\]|null)|"bbox"',
    "a table of boxes": rb"xmin,\s*ymin",
    "YOLO's boxes, or its polygons with no classes.txt or data.yaml": yolo.LINE.pattern,
}


def refuse_other_formats(files: Iterable[Path]) -> None:
    """Names the first of these files that holds labels in a format that is not read."""
    for path in (path for path in files if path.suffix.lower() in _TEXT_SUFFIXES):
        content = path.read_bytes()
        for name, signature in _OTHER_FORMATS.items():
            if re.search(signature, content):
                raise InputError(
                    f"{path}: this is {name}, which cannot be read. Export polygons or masks as "
                    "COCO, LabelMe, YOLO or PNG."
                )


def read_annotations(root: Path, files: Sequence[Path]) -> list[Annotation]:
    """From every file of a known format among `files`, which are all that lie under `root`."""
    above = children(root.parent) if is_split_folder(root) else []
    found = list(yolo.read(files, [*files, *above]))
    for path in (path for path in files if path.suffix.lower() == ".json"):
        content = path.read_bytes()
        key = hashlib.sha256(content).hexdigest()
        try:
            stored = json.loads(content)
            for read in READERS if isinstance(stored, dict) else ():
                found += read(path, key, stored)
        except (ValueError, LookupError, TypeError, AttributeError, OverflowError) as error:
            if _LOOKS_LIKE_LABELS.search(content.replace(b"\0", b"")):
                cause = f"it lacks {error}" if isinstance(error, KeyError) else error
                raise InputError(
                    f"{path}: these annotations cannot be read ({cause}). Export them again as "
                    "COCO, LabelMe or Pascal VOC, in UTF-8."
                ) from error
    return found
