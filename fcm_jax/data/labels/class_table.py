"""Reads `classes.csv`, in which users say what the ids and colours of their masks mean."""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import TypeAlias

from fcm_jax.data.labels import voc
from fcm_jax.data.tables import read_rows
from fcm_jax.errors import InputError
from fcm_jax.files.masks import BLACK, Colour
from fcm_jax.lightfield.types import OTHER_NAME
from fcm_jax.text import normalize_name

IGNORE_NAME = "(ignore)"
FOLDER_NAME = "(folder)"
SET_MARK = "|"

ClassTable: TypeAlias = dict[int | Colour, str]
"""Each value's class, or its set of classes in alphabetical order, joined by `SET_MARK`."""

_RESERVED = {
    **dict.fromkeys([OTHER_NAME, "background", "_background_"], OTHER_NAME),
    **dict.fromkeys([IGNORE_NAME, "ignore", "__ignore__", "void"], IGNORE_NAME),
    FOLDER_NAME: FOLDER_NAME,
}


class Spelling:
    """Gives each class the spelling of its folder, or else the first one that it meets."""

    def __init__(self, folders: Iterable[str]) -> None:
        self._known = _RESERVED | {normalize_name(folder): folder for folder in folders}

    def __call__(self, label: str, place: object) -> str:
        """A class, or a set of them. `place` is what a message names."""
        parts = [part.strip() for part in label.split(SET_MARK)]
        names = {self._known.setdefault(normalize_name(part), part) for part in parts}
        if "" in names or (len(parts) > 1 and names & {IGNORE_NAME, FOLDER_NAME}):
            raise InputError(
                f'{place}: {label!r} is no set of classes. A set reads like "Fabric|Leather".'
            )
        return SET_MARK.join(sorted(names, key=normalize_name))


def read_class_table(path: Path, spell: Spelling) -> ClassTable:
    """Reads `classes.csv`, or the list of a Pascal VOC export."""
    table: ClassTable = {}
    is_voc = normalize_name(path.name) in voc.FILE_NAMES
    if is_voc:
        rows = list(voc.read_rows(path))
    else:
        rows = [(n, row["value"], row["class"]) for n, row in read_rows(path, ("value", "class"))]
    for index, (line, first, second) in enumerate(rows):
        text, label = (second, first) if _parse_value(first) is None else (first, second)
        key = _parse_value(text)
        if key is None and index == 0:  # A header in other words.
            continue
        if key is None:
            raise InputError(
                f"{path}, line {line}: {first!r} is no id or colour. "
                'A line reads like "3,Wood" or "#b15928,Wood".'
            )
        name = spell(label, f"{path}, line {line}")
        if table.setdefault(key, name) != name:
            raise InputError(f"{path}, line {line}: {text} already stands for {table[key]}.")
    if not table:
        raise InputError(f"{path}: it names no class. Fill it in, or remove it.")
    if is_voc:
        # Tools list the background whether or not anyone has painted it.
        return {
            key: name for key, name in table.items() if key not in (0, BLACK) or name != OTHER_NAME
        }
    return table


def _parse_value(text: str) -> int | Colour | None:
    if re.fullmatch(r"#[0-9a-fA-F]{6}", text):
        red, green, blue = bytes.fromhex(text[1:])
        return red, green, blue
    if match := re.fullmatch(r"\(?(\d{1,3})[ ,]+(\d{1,3})[ ,]+(\d{1,3})\)?", text):
        red, green, blue = map(int, match.groups())
        return red, green, blue
    if match := re.fullmatch(r"(\d+)([.,]0+)?", text):
        return int(match[1])
    return None
