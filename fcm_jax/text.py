"""Names as they are compared, and counts and lists as messages give them."""

import csv
import io
import re
import unicodedata
from collections.abc import Iterable
from typing import TypeAlias

Cell: TypeAlias = str | int | float | None


def format_count(count: int, noun: str) -> str:
    """Such as "1 scene" or "1,200 scenes"."""
    plural = noun + ("es" if noun.endswith("s") else "s")
    return f"{count:,} {noun if count == 1 else plural}"


def format_list(items: Iterable[object], most: int = 3, separator: str = ", ") -> str:
    """The first few, and how many more there are."""
    names = [str(item) for item in items]
    rest = f" and {len(names) - most:,} more" if len(names) > most else ""
    return separator.join(names[:most]) + rest


def normalize_name(name: str) -> str:
    """One form for all spellings that differ in letter case or in how accents are encoded."""
    return unicodedata.normalize("NFC", name).casefold()


def as_text(name: str) -> str:
    """On one line, and without the stray bytes that a file's name may hold."""
    return re.sub(r"[\s\x00-\x1f]+", " ", name.encode(errors="replace").decode())


def csv_line(cells: Iterable[Cell]) -> str:
    """A spreadsheet runs text that starts like a formula, so such text gets an apostrophe first."""

    def written(cell: Cell) -> Cell:
        if isinstance(cell, str):
            return re.sub(r"^(?=\s*[=+\-@])", "'", as_text(cell))
        return round(cell, 4) if isinstance(cell, float) else cell

    line = io.StringIO()
    csv.writer(line, lineterminator="\n").writerow(map(written, cells))
    return line.getvalue()
