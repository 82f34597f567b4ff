"""A unit vector for each word. Those of the vocabulary come with the package."""

import functools
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import safetensors.numpy
from jaxtyping import Float

from fcm_jax.pretrained.samples import pool
from fcm_jax.pretrained.text import embed_texts
from fcm_jax.words.vocabulary import TEMPLATES, WORDS

_FILE = Path(__file__).with_name("weights") / "vocabulary.safetensors"


def embed_words(words: Sequence[str]) -> Float[np.ndarray, "words 768"]:
    """The text tower runs only if some word is new."""
    known = dict(stored())
    if new := [word for word in dict.fromkeys(words) if word not in known]:
        known.update(zip(new, compute(new), strict=True))
    return np.array([known[word] for word in words], np.float32)


def compute(words: Sequence[str]) -> Float[np.ndarray, "words 768"]:
    texts = embed_texts([template.format(word) for word in words for template in TEMPLATES])
    return pool(texts.reshape(len(words), len(TEMPLATES), -1), "sum")[:, 0]


@functools.cache
def stored() -> dict[str, Float[np.ndarray, " 768"]]:
    return safetensors.numpy.load_file(_FILE)


if __name__ == "__main__":
    rows = compute(WORDS).astype(np.float16)
    _FILE.write_bytes(safetensors.numpy.save(dict(zip(WORDS, rows, strict=True))))
