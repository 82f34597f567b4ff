"""The small tables that users write by hand or save from a spreadsheet."""

import csv
import re
from collections.abc import Callable
from pathlib import Path
from typing import TypeAlias

from fcm_jax.errors import InputError

Row: TypeAlias = tuple[int, list[str]]
"""A line's number and its cells."""


def read_text(path: Path) -> str:
    """A UTF-8 text file."""
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise InputError(
            f"{path}: this is not UTF-8 text; it may be Windows-1252 or UTF-16. Save it as UTF-8, "
            'which Excel calls "CSV UTF-8".'
        ) from None
    except OSError as error:
        raise InputError(f"{path}: it cannot be read ({error.strerror}).") from None


def read_rows(path: Path) -> list[Row]:
    """The rows that are not empty."""
    lines = read_text(path).split("\n")
    delimiter = max(",;\t", key=lambda mark: sum(mark in line for line in lines))
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    try:
        rows = [(reader.line_num, [cell.strip() for cell in row]) for row in reader]
    except csv.Error as error:
        raise InputError(f"{path}, line {reader.line_num}: this is not CSV ({error}).") from None
    return [(line, cells) for line, cells in rows if any(cells)]


def pick_columns(rows: list[Row], columns_of: Callable[[list[str]], list[int]]) -> list[Row]:
    """The rows below the header, cut to its columns; with no header, all rows whole. No comments.

    `columns_of` gets a row's cells as lower-case letters, and gives nothing if it is no header.
    """
    body = [(line, cells) for line, cells in rows if not _is_comment(cells)]
    for start, header in rows:
        if columns := columns_of([re.sub(r"[\W_]", "", cell.casefold()) for cell in header]):
            below = [(line, cells) for line, cells in body if line > start and cells != header]
            return [
                (line, [cells[c] if c < len(cells) else "" for c in columns])
                for line, cells in below
            ]
    return body


def _is_comment(cells: list[str]) -> bool:
    """A colour starts with # too."""
    start = r"#\s" if any(cells[1:]) else r"#(?![0-9a-fA-F]{6}\b)"
    return bool(re.match(start, cells[0]))
