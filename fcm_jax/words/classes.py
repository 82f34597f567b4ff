"""From the classes that a user names to the words that compete for each cell."""

import dataclasses
import re
from collections.abc import Iterable, Mapping
from typing import Self, TypeAlias

import numpy as np
from jaxtyping import Float

from fcm_jax.errors import InputError
from fcm_jax.lightfield.types import IGNORE, OTHER_NAME
from fcm_jax.text import normalize_name
from fcm_jax.words.embeddings import embed_words, stored
from fcm_jax.words.vocabulary import MATERIALS

Classes: TypeAlias = str | Iterable[str | Iterable[str]] | Mapping[str, str | Iterable[str]]
"""Such as "brick,ceramic=porcelain/tile", ["brick", "moss"] or {"ceramic": ["porcelain"]}."""

MOST_WORDS = 500
WORD_TEMPERATURE = 0.01
_SYNONYM = 0.93  # the cosine from which two words mean the same
_OWN_WORD = 2.0  # a user's word counts double, since each built-in material has several


def parse_classes(classes: Classes) -> dict[str, tuple[str, ...]]:
    """Each class's words, in the order given."""
    if isinstance(classes, Mapping):
        pairs = [(name, [w] if isinstance(w, str) else list(w)) for name, w in classes.items()]
    else:
        items = re.split("[,;]", classes) if isinstance(classes, str) else classes
        pairs = [_parse_class(item) for item in items if not isinstance(item, str) or item.strip()]
    found: dict[str, tuple[str, ...]] = {}
    for name, words in pairs:
        spoken = tuple(filter(None, map(_as_spoken, words or [name])))
        if not (name := name.strip()) or not spoken:
            raise InputError(
                "a class has no name or no word. One reads like ceramic=porcelain/tile."
            )
        if normalize_name(name) in map(normalize_name, found):
            raise InputError(f"the class {name!r} is named twice.")
        found[OTHER_NAME if normalize_name(name) == OTHER_NAME else name] = spoken
    if (
        not 0 < len(found.keys() - {OTHER_NAME}) < IGNORE
        or sum(map(len, found.values())) > MOST_WORDS
    ):
        raise InputError(f"name 1 to {IGNORE - 1} classes, in at most {MOST_WORDS} words.")
    return found


@dataclasses.dataclass(frozen=True, eq=False)
class Candidates:
    """Groups of words: one for each class, and then those that stand for "other"."""

    classes: tuple[str, ...]
    embeddings: Float[np.ndarray, "words 768"]
    weights: Float[np.ndarray, "words groups"]
    """How much each word's probability counts for each group."""

    @classmethod
    def of(cls, named: Mapping[str, tuple[str, ...]]) -> Self:
        classes = tuple(name for name in named if name != OTHER_NAME)
        groups = [dict.fromkeys(named[name], _OWN_WORD) for name in classes]
        groups += [{word: _OWN_WORD} for word in named.get(OTHER_NAME, ())]
        owned = [(group, word) for group, words in enumerate(groups) for word in words]
        owners, own = np.array([g for g, _ in owned]), embed_words([word for _, word in owned])
        for material in MATERIALS:
            claims = sorted({group for group, word in owned if word in material.names})
            if not claims:
                groups.append({})
            for group in claims or [len(groups) - 1]:
                # A word does not compete with what the user has said of another class.
                taken = (embed_words(material.words) @ own[owners != group].T >= _SYNONYM).any(1)
                free = (word for word, lost in zip(material.words, taken, strict=True) if not lost)
                groups[group] |= dict.fromkeys(free, 1.0)
        rows = [(group, word) for group, words in enumerate(groups) for word in words]
        weights = np.zeros((len(rows), len(groups)), np.float32)
        for row, (group, word) in enumerate(rows):
            weights[row, group] = groups[group][word]
        known = stored() | dict(zip((word for _, word in owned), own, strict=True))
        return cls(classes, np.array([known[word] for _, word in rows], np.float32), weights)


def _parse_class(item: str | Iterable[str]) -> tuple[str, list[str]]:
    if not isinstance(item, str):
        words = list(item)
        return (words or [""])[0], words
    name, mark, rest = item.partition("=")
    words = re.split("[/|]", rest if mark else name)
    return name if mark else words[0], words


def _as_spoken(word: str) -> str:
    return " ".join(normalize_name(word).replace("_", " ").split())
