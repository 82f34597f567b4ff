"""The shipped model: a small network that labels each cell of a frozen backbone's feature map.

    logits = classify(h) + SCENE_WEIGHT * gate(h, context) * softmax(classify_scene(context))

`h` comes from the cell's own features. A close-up needs the whole scene to name its material, and
a cluttered scene is hurt by too much of it. So a learnt gate weighs the scene's vote, and the vote
is bounded: it settles doubtful cells, and cannot overrule the sky behind a fence.
"""

from typing import Any

import einops
import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from flax.linen.initializers import zeros
from jaxtyping import Array, Float, UInt8, UInt32

from fcm_jax.models.base import FEATURES, Outputs
from fcm_jax.models.config import ModelConfig
from fcm_jax.models.spec import ModelSpec
from fcm_jax.models.two_stream import TwoStream

BACKBONE = "dinov2-base-registers"
SCENE_WEIGHT = 3.0
_DROPOUT = 0.5
_WITHOUT_VIEWS = (
    4  # One example in so many trains without them, so that photographs are mapped too.
)
_LIKENESS_SCALE = 0.12  # the drop in cosine at which a neighbour counts e times less
_REACH = 2  # cells


class Segmenter(TwoStream):
    """The views come as a pretrained stream's `angular` features, or as pixels for its own."""

    @nn.compact
    def __call__(  # type: ignore[override]
        self,
        context: Float[Array, "B D"],
        local: Float[Array, "B y x C"],
        views: UInt8[Array, "B views H W 3"] | None = None,
        angular: Float[Array, "B y x 256"] | None = None,
        dropout_seeds: UInt32[Array, " B"] | None = None,
    ) -> Outputs:
        context, local = _standardise_halves(context[:, None, None]), _standardise_halves(local)
        if dropout_seeds is not None:
            context, local = _drop(context, dropout_seeds), _drop(local, dropout_seeds + 1)
        hidden = nn.Dense(FEATURES, name="local")(local)
        if angular is not None:
            angular = nn.standardize(angular.astype(jnp.float32))
            if dropout_seeds is not None:
                angular = _drop(angular, dropout_seeds + 2)
                angular *= (dropout_seeds % _WITHOUT_VIEWS > 0)[:, None, None, None]
            # From zero, so that adding views to a model starts from its 2D result.
            hidden += nn.Dense(FEATURES, use_bias=False, kernel_init=zeros, name="views")(angular)
        features = nn.gelu(hidden if views is None else hidden + self.angular_features(views))
        own = nn.Dense(self.outputs, name="classify")(features)

        scene = nn.Dense(self.outputs, kernel_init=zeros, name="classify_scene")(context)
        gate = nn.Dense(1, kernel_init=zeros, name="gate")(features)
        gate += nn.Dense(1, use_bias=False, kernel_init=zeros, name="scene_gate")(context)
        # Each part also learns to be right alone, so that neither leans on the other.
        self.sow("auxiliary_logits", "cell", own)
        self.sow("auxiliary_logits", "scene", jnp.broadcast_to(scene, own.shape))
        vote = jax.lax.stop_gradient(nn.softmax(scene))
        logits = own + SCENE_WEIGHT * nn.sigmoid(gate) * vote
        smoothed = self.config.smoothing and views is None  # tiles of views would show seams
        return Outputs(_smooth(logits, local) if smoothed else logits, features)


def _smooth(
    logits: Float[Array, "B y x K"], local: Float[Array, "B y x C"]
) -> Float[Array, "B y x K"]:
    """A bilateral filter: each cell takes the mean over the cells that are near it and like it."""
    batch, rows, columns, channels = local.shape
    if rows == columns == 1:  # a training example
        return logits
    cells = local.reshape(batch, -1, channels)
    cosines = (cells @ cells.swapaxes(1, 2) / channels).reshape(batch, rows, columns, rows, columns)
    y, x = (np.arange(length, dtype=np.float32) / _REACH for length in (rows, columns))
    down, across = (y[:, None] - y) ** 2 / 2, (x[:, None] - x) ** 2 / 2
    scores = cosines / _LIKENESS_SCALE - down[:, None, :, None] - across[:, None]
    weights = nn.softmax(scores.reshape(batch, rows * columns, -1))
    return (weights @ logits.reshape(batch, rows * columns, -1)).reshape(logits.shape)


def _standardise_halves(features: Float[Array, "... C"]) -> Float[Array, "... C"]:
    """DINOv2's are two blocks' tokens, or its class token and mean token."""
    halves = einops.rearrange(features.astype(jnp.float32), "... (n c) -> ... n c", n=2)
    return nn.standardize(halves).reshape(features.shape)


def _drop(features: Float[Array, "B ... C"], seeds: UInt32[Array, " B"]) -> Float[Array, "B ... C"]:
    """Dropout that depends on each example's seed, and so not on the number of devices."""

    def drop(one: Array, seed: Array) -> Array:
        kept = jax.random.bernoulli(jax.random.key(seed), 1 - _DROPOUT, (1, 1, one.shape[-1]))
        return one * kept / (1 - _DROPOUT)

    return jax.vmap(drop)(features, seeds)


def default_detail(longer_side: int) -> int:
    """A few values only, since each is a compilation."""
    return 24 if longer_side <= 336 else 32 if longer_side <= 1000 else 48


def _recipe(config: ModelConfig) -> dict[str, Any]:
    recipe = {"dropout": True, "noise_tolerance": 0.4, "calibrate": True}
    return recipe if config.reads_pixels else recipe | {"full_rate_inputs": None}


_DEFAULTS = {
    "task": "segment",
    "views": 3,
    "backbone": BACKBONE,
    "smoothing": True,
    "encoder": "differences",
}
SPECS = (
    ModelSpec(
        "segmenter",
        dense=Segmenter,
        backbone="frozen",
        detail=default_detail,
        defaults=_DEFAULTS,
        recipe=_recipe,
        fine_tuning={"full_rate_inputs": 128},  # a few scribbles must not undo the parent
    ),
)
