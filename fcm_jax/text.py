"""Names as they are compared, and counts and lists as messages give them."""

import unicodedata
from collections.abc import Iterable


def format_count(count: int, noun: str) -> str:
    """Such as "1 scene" or "1,200 scenes"."""
    plural = noun + ("es" if noun.endswith("s") else "s")
    return f"{count:,} {noun if count == 1 else plural}"


def format_list(items: Iterable[object], most: int = 3) -> str:
    """The first few, and how many more there are."""
    names = [str(item) for item in items]
    rest = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(names[:most]) + rest


def normalize_name(name: str) -> str:
    """One form for all spellings that differ in letter case or in how accents are encoded."""
    return unicodedata.normalize("NFC", name).casefold()
