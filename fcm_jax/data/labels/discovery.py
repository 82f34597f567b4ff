"""Finds the annotation files under a folder, and the format of each."""

import hashlib
import json
import re
from collections.abc import Iterable
from pathlib import Path

from fcm_jax.data.labels import coco, labelme
from fcm_jax.data.labels.annotation import Annotation
from fcm_jax.errors import InputError

READERS = (coco.read, labelme.read)
"""Each takes a file's path, digest and JSON object, and yields nothing for another format."""

_LOOKS_LIKE_LABELS = re.compile(rb'"(shapes|annotations|segmentation|categories)"')


def read_annotations(files: Iterable[Path]) -> list[Annotation]:
    """From every JSON file of a known format among `files`."""
    found: list[Annotation] = []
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
