"""Counts and lists, as messages give them."""

from collections.abc import Iterable


def counted(count: int, noun: str) -> str:
    """Such as "1 scene" or "1,200 scenes"."""
    plural = noun + ("es" if noun.endswith("s") else "s")
    return f"{count:,} {noun if count == 1 else plural}"


def some(items: Iterable[object], most: int = 3) -> str:
    """The first few, and how many more there are."""
    names = [str(item) for item in items]
    rest = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(names[:most]) + rest
