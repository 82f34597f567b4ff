"""The class lists that come with Pascal VOC's `SegmentationClass/` masks."""

from collections.abc import Iterator
from pathlib import Path

from fcm_jax.data.tables import read_text

FILE_NAMES = ("class_names.txt", "labelmap.txt")


def read_rows(path: Path) -> Iterator[tuple[int, str, str]]:
    """Line number, value and class. LabelMe lists names by id; CVAT writes `name:r,g,b::`."""
    lines = enumerate((line.strip() for line in read_text(path).splitlines()), 1)
    listed = [(number, line) for number, line in lines if line and not line.startswith("#")]
    # LabelMe's own list of labels starts with this line, to which it gives the id -1.
    listed = [(number, line) for number, line in listed if line != "__ignore__"]
    has_colours = all(line.count(":") >= 3 for _, line in listed)
    for index, (number, line) in enumerate(listed):
        name, colour = line.rsplit(":", 3)[:2] if has_colours else (line, "")
        yield number, colour or str(index), name
