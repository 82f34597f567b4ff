"""Reads `classes.csv`, in which users say what the ids and colours of their masks mean."""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import TypeAlias

from fcm_jax.data.tables import read_rows
from fcm_jax.errors import InputError
from fcm_jax.lightfield.masks import Colour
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


def read_class_table(path: Path, folders: Iterable[str]) -> ClassTable:
    """Names take the spelling of their class folder, or else the first one in the file."""
    spelling = _RESERVED | {normalize_name(folder): folder for folder in folders}
    table: ClassTable = {}
    for index, (line, row) in enumerate(read_rows(path, ("value", "class"))):
        text, label = row["value"], row["class"]
        if _parse_value(text) is None:
            text, label = label, text
        key = _parse_value(text)
        if key is None and index == 0:  # A header in other words.
            continue
        if key is None:
            raise InputError(
                f"{path}, line {line}: {row['value']!r} is no id or colour. "
                'A line reads like "3,Wood" or "#b15928,Wood".'
            )
        parts = [part.strip() for part in label.split(SET_MARK)]
        names = {spelling.setdefault(normalize_name(part), part) for part in parts}
        if len(parts) > 1 and names & {"", IGNORE_NAME, FOLDER_NAME}:
            raise InputError(
                f"{path}, line {line}: {label!r} is no set of classes. "
                'A set reads like "Fabric|Leather".'
            )
        label = SET_MARK.join(sorted(names, key=normalize_name))
        if table.setdefault(key, label) != label:
            raise InputError(f"{path}, line {line}: {text} already stands for {table[key]}.")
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
