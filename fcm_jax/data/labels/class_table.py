"""Reads `classes.csv`, in which users say what the ids and colours of their masks mean."""

import collections
import re
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path
from typing import TypeAlias

from fcm_jax.data.tables import Row, pick_columns, read_rows, read_text
from fcm_jax.errors import InputError
from fcm_jax.files.masks import BLACK, Colour
from fcm_jax.lightfield.types import OTHER_NAME
from fcm_jax.text import normalize_name

IGNORE_NAME = "(ignore)"
FOLDER_NAME = "(folder)"
SET_MARK = "|"
_VOC_NAMES = ("class_names.txt", "labelmap.txt")
FILE_NAMES = ("classes.csv", "classes.txt", *_VOC_NAMES, "_classes.csv", "class_dict.csv")

ClassTable: TypeAlias = dict[int | Colour, str]
"""Each value's class, or its set of classes in alphabetical order, joined by `SET_MARK`."""

_RESERVED = {
    **dict.fromkeys([OTHER_NAME, "background", "_background_"], OTHER_NAME),
    **dict.fromkeys([IGNORE_NAME, "ignore", "__ignore__", "void"], IGNORE_NAME),
    FOLDER_NAME: FOLDER_NAME,
}
# The words of a header. Of several columns, the one whose word comes first is read.
_ID_HEADS = ("value", "pixelvalue", "id", "classid", "labelid", "categoryid", "index", "idx")
_COLOUR_HEADS = ("color", "colour", "rgb", "hex")
_RGB_HEADS = ("rgb", ("red", "green", "blue"))
_CLASS_HEADS = ("class", "name", "classname", "label", "labelname", "material", "category")
_HEADS = {*_ID_HEADS, *_COLOUR_HEADS, *_CLASS_HEADS, "classes", "names", "labels", "number"}
_THREE_NUMBERS = re.compile(r"^(\d+)\n(\d+)\n(\d+)$(?!\n\d+$)", re.MULTILINE)
"""The last three of a run of cells that hold numbers."""


class Spelling:
    """Gives each class the spelling of its folder, or else the first one that it meets."""

    def __init__(self, folders: Iterable[str]) -> None:
        self._known = _RESERVED | {normalize_name(folder): folder for folder in folders}

    def __call__(self, label: str, place: object = "") -> str:
        """A class, or a set of them. `place` is what a message names."""
        parts = [part.strip() for part in label.split(SET_MARK)]
        names = {self._known.setdefault(normalize_name(part), part) for part in parts}
        if "" in names or (len(parts) > 1 and names & {IGNORE_NAME, FOLDER_NAME}):
            raise InputError(
                f'{place}: {label!r} is no set of classes. A set reads like "Fabric|Leather".'
            )
        return SET_MARK.join(sorted(names, key=normalize_name))


def read_class_table(
    path: Path, spell: Spelling, shown: Collection[int] | None = None
) -> ClassTable:
    """Reads a table of classes, or a list of names. For masks, `shown` are the ids they hold."""
    is_voc = normalize_name(path.name) in _VOC_NAMES
    rows = _voc_rows(path) if is_voc else _table_rows(path)
    is_list = all(len(cells) == 1 for _, cells in rows)
    if is_list and rows and not (path.suffix == ".csv" and rows[0][1][0].isdecimal()):
        first = _first_id(path, [cells[0] for _, cells in rows], shown or ())
        rows = [(line, [str(k), *cells]) for k, (line, cells) in enumerate(rows, first)]
    table: ClassTable = {}
    by_colour = collections.defaultdict(set)
    for line, cells in rows:
        (key, *more), label = _parse_row(cells, f"{path}, line {line}")
        name = spell(label, f"{path}, line {line}")
        if table.setdefault(key, name) != name:
            raise InputError(f"{path}, line {line}: {cells[0]} already stands for {table[key]}.")
        for colour in more:
            by_colour[colour].add(name)
    if not table:
        raise InputError(f"{path}: it names no class. Fill it in, or remove it.")
    # Classes that have ids of their own may share a colour, which then names none of them.
    table = {colour: min(names) for colour, names in by_colour.items() if len(names) == 1} | table
    if shown is not None and (is_voc or is_list):
        # Tools list the background whether or not anyone has painted it.
        return {
            key: name for key, name in table.items() if key not in (0, BLACK) or name != OTHER_NAME
        }
    return table


def _voc_rows(path: Path) -> list[Row]:
    """With Pascal VOC's masks, LabelMe lists names by id, and CVAT writes `name:r,g,b::`."""
    lines = enumerate((line.strip() for line in read_text(path).splitlines()), 1)
    # LabelMe's own list of labels starts with __ignore__, to which it gives the id -1.
    listed = [(n, line) for n, line in lines if line not in ("", "__ignore__") and line[0] != "#"]
    if all(line.count(":") >= 3 for _, line in listed):
        return [(number, line.rsplit(":", 3)[1::-1]) for number, line in listed]
    return [(number, [str(index), line]) for index, (number, line) in enumerate(listed)]


def _table_rows(path: Path) -> list[Row]:
    """Without the header. A first row is a header only if it has such a word."""
    rows = pick_columns(read_rows(path), _columns)
    if not any(any(cells[1:]) for _, cells in rows):
        rows = [(line, cells[:1]) for line, cells in rows]
        spaced = [(line, _split_at_spaces(cells[0])) for line, cells in rows]
        if all(_parse_value(cells[0]) is not None for _, cells in spaced[-2:]):
            rows = spaced
    first = [normalize_name(cell) for cell in rows[0][1]] if rows else []
    has_head = any(word in _HEADS for cell in first for word in re.split(r"[ _]", cell))
    has_value = any(_parse_value(cell) is not None for cell in first)
    may_have_header = len(first) > 1 or path.suffix.lower() == ".csv"
    return rows[1:] if may_have_header and has_head and not has_value else rows


def _split_at_spaces(line: str) -> list[str]:
    """The cells of a line such as "1 Wood", "1: Wood" or "64 128 64 Wet moss"."""
    match = re.fullmatch(r"((?:#?\w+[\s:=]+)(?:\d+\s+)*)(.+)", line)
    return [*re.findall(r"#?\w+", match[1]), match[2]] if match else [line]


def _columns(heads: list[str]) -> list[int]:
    """The columns of the id, the class and the colour, if this row is a header."""

    def first(words: Sequence[str]) -> list[str]:
        return [word for word in words if word in heads][:1]

    channels = next((list(words) for words in _RGB_HEADS if {*words} <= {*heads}), [])
    id_, name, colour = first(_ID_HEADS), first(_CLASS_HEADS), channels or first(_COLOUR_HEADS)
    return [heads.index(word) for word in id_ + name + colour] if name and (id_ or colour) else []


def _parse_row(cells: list[str], place: str) -> tuple[list[int | Colour], str]:
    """A row's id or colour, then its colour if it has both; and its class."""
    joined = _THREE_NUMBERS.sub(r"\1 \2 \3", "\n".join(cells)).split("\n")
    values = [value for cell in joined if (value := _parse_value(cell)) is not None]
    names = [cell for cell in joined if _parse_value(cell) is None]
    names += [cell for cell in joined[1:] if cell.isdecimal()]  # A class may be called "2".
    has_value = any(_parse_value(cell) is not None for cell in joined[:2])
    if not (has_value and names and names[0]):
        fault = "has no class" if has_value else "is no id or colour"
        raise InputError(
            f"{place}: {cells[0][:60]!r} {fault}. A line reads "
            'like "3,Wood" or "#b15928,Wood", and the header like "value,class".'
        )
    return [values[0], *(value for value in values[1:2] if isinstance(value, tuple))], names[0]


def _first_id(path: Path, names: list[str], shown: Collection[int]) -> int:
    """A list of names counts from 0, unless masks hold the id that it only reaches from 1."""
    if not shown or normalize_name(names[0]) in _RESERVED:
        return 0
    if len(names) in shown:
        return 1
    if {0, len(names) - 1} <= {*shown}:
        return 0
    raise InputError(
        f"{path}: the masks do not show whether {names[0]} has the id 0 or 1. "
        f'Write each id before its name, as in "1,{names[0]}".'
    )


def _parse_value(text: str) -> int | Colour | None:
    if re.fullmatch(r"#[0-9a-fA-F]{6}", text):
        red, green, blue = bytes.fromhex(text[1:])
        return red, green, blue
    if match := re.fullmatch(r"[(\[]?(\d{1,3})[ ,]+(\d{1,3})[ ,]+(\d{1,3})[)\]]?", text):
        red, green, blue = map(int, match.groups())
        return red, green, blue
    if match := re.fullmatch(r"(\d+)([.,]0+)?", text):
        return int(match[1])
    return None
