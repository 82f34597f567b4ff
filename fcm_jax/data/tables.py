"""The small tables that users write by hand or save from a spreadsheet."""

import csv
import re
from pathlib import Path

from fcm_jax.errors import InputError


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


def read_rows(path: Path, columns: tuple[str, str]) -> list[tuple[int, dict[str, str]]]:
    """Line number and cells of each row. With no header, the columns stand in the given order."""
    lines = read_text(path).split("\n")
    delimiter = max(",;\t", key=lambda mark: sum(mark in line for line in lines))
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    try:
        rows = [(reader.line_num, [cell.strip() for cell in row]) for row in reader]
    except csv.Error as error:
        raise InputError(f"{path}, line {reader.line_num}: this is not CSV ({error}).") from None
    rows = [(line, cells) for line, cells in rows if any(cells)]
    places, has_header = [0, 1], False
    for index, (_, cells) in enumerate(rows):
        header = [cell.casefold() for cell in cells]
        if set(columns) <= set(header):
            places, has_header = [header.index(column) for column in columns], True
            rows = [row for row in rows[index:] if row[1] != cells]
            break
    table = []
    for line, cells in rows:
        picked = [cells[place] if place < len(cells) else "" for place in places]
        if all(picked) and (has_header or not any(cells[2:])):
            table.append((line, dict(zip(columns, picked, strict=True))))
        elif not re.match(r"#(?![0-9a-fA-F]{6}$)", cells[0]):  # A comment, not a colour.
            raise InputError(
                f"{path}, line {line}: it needs two cells, {' and '.join(columns)}, "
                f"and has {delimiter.join(cells)[:60]!r}."
            )
    return table
