"""SigLIP 2's embeddings of texts."""

from collections.abc import Sequence

import jax
import numpy as np
from jaxtyping import Float

from fcm_jax.errors import InputError
from fcm_jax.pretrained.backbones import siglip2
from fcm_jax.pretrained.sources import find_weights

_CHUNK = 4


def embed_texts(texts: Sequence[str]) -> Float[np.ndarray, "texts 768"]:
    """Not normalised. The model was trained on lower case, padded to 64 tokens."""
    import sentencepiece  # Every `fcm predict` imports this module, and few need it.

    model = find_weights(siglip2.NAME, None, "tokenizer.model")
    tokenizer = sentencepiece.SentencePieceProcessor(str(model), add_eos=True)
    ids = np.zeros((len(texts) + -len(texts) % _CHUNK, siglip2.TEXT_LENGTH), int)  # 0 pads
    for row, text in zip(ids, texts, strict=False):
        tokens = tokenizer.encode(text.lower().encode(errors="replace").decode())
        if len(tokens) > len(row):
            raise InputError(f"{text[:40]!r}... is too long. Name a class in a few words.")
        row[: len(tokens)] = tokens
    params, tokens = siglip2.read_text_tower(find_weights(siglip2.NAME), ids)
    variables, apply = jax.device_put({"params": params}), jax.jit(siglip2.TextTower().apply)
    chunks = np.split(tokens, len(tokens) // _CHUNK)
    return np.concatenate([apply(variables, chunk) for chunk in chunks])[: len(texts)]
