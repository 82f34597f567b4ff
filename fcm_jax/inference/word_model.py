"""Maps of classes that are named in words, with no training.

SigLIP 2 says what is there, but its tokens are coarse and noisy. DINOv2 says which cells belong
together. So each cell averages SigLIP's values over the cells like it, and the embedding that
SigLIP's head makes of that average is compared with the words'.
"""

import collections
import dataclasses
import functools
from collections.abc import Iterator, Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from fcm_jax import cache
from fcm_jax.data.scenes import Scene, Source
from fcm_jax.inference.forward import Batch, CellOutputs
from fcm_jax.inference.prediction import Cells
from fcm_jax.inference.trained import TrainedModel
from fcm_jax.lightfield.types import OTHER, Picture, Views
from fcm_jax.lightfield.windows import blending_matrix
from fcm_jax.models.config import fixed_detail
from fcm_jax.models.segmenter import BACKBONE, default_detail
from fcm_jax.pretrained.backbones import siglip2
from fcm_jax.pretrained.features import FeatureExtractor, describe, resize
from fcm_jax.pretrained.options import BackbonePrecision
from fcm_jax.pretrained.samples import unit
from fcm_jax.pretrained.spec import INPUT_SIZE, Features, Params
from fcm_jax.pretrained.weights import load_backbone
from fcm_jax.words.classes import WORD_TEMPERATURE, Candidates, Classes, parse_classes

# Top, left and side, as shares of the picture: all of it, and four corners that overlap.
_CROPS = ((0.0, 0.0, 1.0), *((y, x, 0.6) for y in (0.0, 0.4) for x in (0.0, 0.4)))
_LIKENESS_TEMPERATURE = 0.1
_NOTED_SHARE = 0.02  # of the picture
_WHOLE_WEIGHT, _CLOSE_UP_POWER = 3, 16  # of the mean cosine between cells


class WordModel(TrainedModel):
    notes = (
        "The classes came from words, with no training, and the confidence is not calibrated. "
        "Only the central view is read.",
    )

    def __init__(
        self,
        classes: Classes,
        store: cache.Cache | None = None,
        detail: int | None = None,
        precision: BackbonePrecision | None = None,
    ) -> None:
        words = parse_classes(classes)
        self.about = {"model": "words", "words": words, "trained_on": "nothing"}
        cells = default_detail if detail is None else fixed_detail(detail)
        self.candidates = Candidates.of(words)
        self.classes = self.candidates.classes
        precision = precision or "float32"
        self.siglip = load_backbone(siglip2.NAME, precision=precision, hashed=False)
        dino = load_backbone(BACKBONE, precision=precision, hashed=store is not None)
        self.extractor = FeatureExtractor(dino, store, cells)
        self.params = {
            "siglip": self.siglip.params,
            "embeddings": self.candidates.embeddings,
            "weights": self.candidates.weights,
        }

    def prepare(self, views: Views | Sequence[Picture]) -> Iterator[Batch]:
        [view] = views
        crops = [resize(view[box], INPUT_SIZE, INPUT_SIZE) for box in _crop_boxes(view.shape[:2])]
        yield {"crops": describe(self.siglip, crops), "tokens": self.extractor.of_scene(view).local}

    def apply(self, params: Params, batch: Batch) -> CellOutputs:
        """In place of features, it gives each word's probability."""
        found = _embed_cells(params["siglip"], batch["crops"], batch["tokens"])
        of_words = jax.nn.softmax(found @ params["embeddings"].T / WORD_TEMPERATURE)
        own, others = jnp.split(of_words @ params["weights"], [len(self.classes)], -1)
        # Added up, the many materials that stand for "other" would outvote any one class.
        scores = jnp.concatenate([others.max(-1, keepdims=True), own], -1)
        return CellOutputs((scores / scores.sum(-1, keepdims=True))[None], of_words[None])

    def cells(self, views: Views | Sequence[Picture], params: Params | None = None) -> Cells:
        """With a note of the words that won the cells of "other"."""
        cells = super().cells(views, params)
        is_other = cells.probabilities.argmax(-1) == OTHER
        winners = collections.Counter(
            self.candidates.other_words(np.asarray(cells.features)[is_other])
        )
        shares = ((word, count / is_other.size) for word, count in winners.most_common(5))
        listed = ", ".join(f"{word} {share:.0%}" for word, share in shares if share >= _NOTED_SHARE)
        note = f'"other" was won by these words: {listed}. To claim one, write CLASS=WORD/WORD.'
        return dataclasses.replace(cells, features=None, notes=(note,) if listed else ())

    def has_seen(self, scene: Scene, source: Source | None = None) -> bool:
        return False


def _crop_boxes(size: tuple[int, ...]) -> list[tuple[slice, ...]]:
    return [
        tuple(
            slice(int(at * n), round((at + side) * n)) for at, n in zip(corner, size, strict=True)
        )
        for *corner, side in _CROPS
    ]


def _embed_cells(
    params: Params, of_crops: Features, likeness: Float[Array, "h w D"]
) -> Float[Array, "h w C"]:
    """From SigLIP's features of the crops, and DINOv2's tokens of the picture."""
    (rows, columns, _), tokens = likeness.shape, of_crops.dense
    down = np.array([_spread(rows, top, side, tokens.shape[1]) for top, _, side in _CROPS])
    across = np.array([_spread(columns, left, side, tokens.shape[2]) for _, left, side in _CROPS])
    cover = np.einsum("kyi,kxj->yx", down, across)[..., None]
    grid = (across[:, None] @ jnp.einsum("kyi,kijc->kyjc", down, tokens)).sum(0) / cover

    directions = unit(likeness.astype(jnp.float32).reshape(rows * columns, -1))
    alike = jax.nn.softmax(directions @ directions.T / _LIKENESS_TEMPERATURE)
    averaged = alike @ grid.reshape(rows * columns, -1)
    head = functools.partial(siglip2.SigLip2().apply, method="local_descriptors")
    found = unit(head({"params": params}, averaged))
    # A close-up's cells are all alike, and the whole picture names it better than they do.
    whole = _WHOLE_WEIGHT * jnp.square(found.mean(0)).sum() ** _CLOSE_UP_POWER
    found = (found + whole * unit(of_crops.descriptor[0])) / (1 + whole)
    return found.reshape(rows, columns, -1)


def _spread(
    cells: int, start: float, side: float, tokens: int
) -> Float[np.ndarray, "cells tokens"]:
    """Linear blending from a crop's tokens to the picture's cells, and zero outside the crop."""
    places = ((np.arange(cells) + 0.5) / cells - start) / side
    return blending_matrix(places * tokens, tokens) * (np.abs(places - 0.5) < 0.5)[:, None]
