"""The class lists that come with Pascal VOC's `SegmentationClass/` masks."""

from pathlib import Path

from fcm_jax.data.tables import Row, read_text

FILE_NAMES = ("class_names.txt", "labelmap.txt")


def read_rows(path: Path) -> list[Row]:
    """Each value and its class. LabelMe lists names by id; CVAT writes `name:r,g,b::`."""
    lines = enumerate((line.strip() for line in read_text(path).splitlines()), 1)
    listed = [(number, line) for number, line in lines if line and not line.startswith("#")]
    # LabelMe's own list of labels starts with this line, to which it gives the id -1.
    listed = [(number, line) for number, line in listed if line != "__ignore__"]
    if all(line.count(":") >= 3 for _, line in listed):
        return [(number, line.rsplit(":", 3)[1::-1]) for number, line in listed]
    return [(number, [str(index), line]) for index, (number, line) in enumerate(listed)]
