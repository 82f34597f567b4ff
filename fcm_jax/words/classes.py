"""From the classes that a user names to the words that compete for each cell."""

import collections
import dataclasses
import re
from collections.abc import Iterable, Mapping
from typing import Self, TypeAlias

import numpy as np
from jaxtyping import Float

from fcm_jax.errors import InputError
from fcm_jax.lightfield.types import IGNORE, OTHER_NAME
from fcm_jax.pretrained.samples import unit
from fcm_jax.text import normalize_name
from fcm_jax.words.embeddings import embed_words
from fcm_jax.words.vocabulary import MATERIALS, TRANSLATIONS, WORDS

Classes: TypeAlias = str | Iterable[str | Iterable[str]] | Mapping[str, str | Iterable[str]]
"""Such as "brick,ceramic=porcelain/tile", ["brick", "moss"] or {"ceramic": ["porcelain"]}.

Only the first form, which is the command line's, has separators.
"""

MOST_WORDS = 500
WORD_TEMPERATURE = 0.01
_COMMAS = "[,;\N{FULLWIDTH COMMA}\N{FULLWIDTH SEMICOLON}\N{IDEOGRAPHIC COMMA}\N{ARABIC COMMA}]"
_SYNONYM = 0.93  # the cosine from which two words mean the same
# Cosines about the vocabulary's mean, from which a word means, or is related to, a built-in one.
_MEANS, _RELATED = 0.5, 0.3
_AS_CLOSE = 0.1  # "bottle" means both the glass and the plastic bottle
_OWN_WORD = 2.0  # a user's word counts double, since each built-in material has several


def parse_classes(classes: Classes) -> dict[str, tuple[str, ...]]:
    """Each class's words, in the order given."""
    if isinstance(classes, str):
        pairs = [_parse_class(item) for item in re.split(_COMMAS, classes) if item.strip()]
    elif isinstance(classes, Mapping):
        pairs = [(name, _as_list(words)) for name, words in classes.items()]
    else:
        pairs = [((words or [""])[0], words) for words in map(_as_list, classes)]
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
    words: tuple[str, ...]
    embeddings: Float[np.ndarray, "words 768"]
    weights: Float[np.ndarray, "words groups"]
    """How much each word's probability counts for each group."""

    @classmethod
    def of(cls, named: Mapping[str, tuple[str, ...]]) -> Self:
        classes = tuple(name for name in named if name != OTHER_NAME)
        given = [*(named[name] for name in classes), *([w] for w in named.get(OTHER_NAME, ()))]
        # Words that share a translation, as "Stein" and "Fels" do, must stay apart.
        english = {word: TRANSLATIONS.get(word, word) for words in given for word in words}
        uses = collections.Counter(english.values())
        given = [[english[w] if uses[english[w]] == 1 else w for w in words] for words in given]
        said = [word for words in given for word in words]
        vectors = dict(zip((*said, *WORDS), embed_words([*said, *WORDS]), strict=True))

        # With the classes metal and steel, "steel" must not be taken to mean metal.
        spoken_for = set(said).union(*(m.names for m in MATERIALS if set(m.names) & set(said)))
        groups, related = list[dict[str, float]](), set[str]()
        for words in given:
            groups.append(dict.fromkeys(words, _OWN_WORD))
            for word in words:
                for built_in, cosine in _nearest(vectors[word]).items():
                    related.add(built_in)
                    if cosine >= _MEANS and built_in not in spoken_for:
                        groups[-1] |= {word: 1.0, built_in: _OWN_WORD}
        owned = [(group, word) for group, words in enumerate(groups) for word in words]

        def free(words: Iterable[str], group: int | None) -> dict[str, float]:
            """A word does not compete with what the user has said of another class."""
            rivals = [vectors[word] for owner, word in owned if owner != group]
            taken = (w for w in words if any(vectors[w] @ rival >= _SYNONYM for rival in rivals))
            return dict.fromkeys(sorted(set(words) - set(taken)), 1.0)

        for material in MATERIALS:
            if claims := {group for group, word in owned if word in material.names}:
                for group in claims:
                    groups[group] |= free(material.words, group)
            elif related.isdisjoint(material.words):
                groups.append(free(material.words, None))
            else:
                # The user wants one kind of it. The material's names describe that kind too, and
                # the other kinds would outvote it if they were added up.
                kinds = free(material.words[len(material.names) :], None)
                groups += [{kind: 1.0} for kind in kinds]

        rows = [(group, word) for group, words in enumerate(groups) for word in words]
        weights = np.zeros((len(rows), len(groups)), np.float32)
        for row, (group, word) in enumerate(rows):
            weights[row, group] = groups[group][word]
        competing = tuple(word for _, word in rows)
        return cls(classes, competing, np.array([vectors[word] for word in competing]), weights)

    def other_words(self, probabilities: Float[np.ndarray, "cells words"]) -> list[str]:
        """For each cell, the likeliest word of the likeliest group that stands for "other"."""
        weights = self.weights[:, len(self.classes) :]
        votes = probabilities * weights.T[(probabilities @ weights).argmax(1)]
        return [self.words[index] for index in votes.argmax(1)]


def _nearest(embedding: Float[np.ndarray, " 768"]) -> dict[str, float]:
    """The vocabulary's words that are most like this one, in any language, with their cosines.

    All words' embeddings share one large component, which hides their differences unless removed.
    """
    known = embed_words(WORDS)
    cosines = unit(known - known.mean(0)) @ unit(embedding - known.mean(0))
    least = max(cosines.max() - _AS_CLOSE, _RELATED)
    return {word: cosine for word, cosine in zip(WORDS, cosines, strict=True) if cosine >= least}


def _parse_class(text: str) -> tuple[str, list[str]]:
    name, mark, rest = text.replace("\N{FULLWIDTH EQUALS SIGN}", "=").partition("=")
    words = re.split("[/|\N{FULLWIDTH SOLIDUS}]", rest if mark else name)
    return name if mark else words[0], words


def _as_list(words: str | Iterable[str]) -> list[str]:
    return [words] if isinstance(words, str) else list(words)


def _as_spoken(word: str) -> str:
    return " ".join(normalize_name(word).replace("_", " ").split())
