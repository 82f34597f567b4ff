"""Fits the dense two-stream head to frozen features whose labels are weak.

Its logits are a sum: a small network judges each cell, and a ridge regression the whole scene.
Trained as one on folder labels, the head names the main material less often.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
import scipy.optimize
import scipy.special
from jaxtyping import Array, Float, Float16
from sklearn.linear_model import Ridge

from fcm_jax.models.building import Params
from fcm_jax.models.fcm import FEATURES

STEPS = 1600
WARMUP_STEPS = 50
LEARNING_RATE = 1e-3
PICTURES = 64  # in a batch
_CELLS = 8  # of each picture in a batch
_DROPOUT = 0.3
_WRONG_LABELS = 0.1
CONTEXT_WEIGHT = 16  # more names more scenes rightly; less finds more of their other materials


class Examples(NamedTuple):
    context: Float16[np.ndarray, "pictures D"]
    local: Float16[np.ndarray, "pictures cells C"]
    targets: Float[np.ndarray, "pictures cells outputs"]


def fit(scenes: Examples, composites: Examples) -> Params:
    """The weights of a `TwoStream` model of one view."""
    outputs = scenes.targets.shape[-1]
    both = Examples(*map(np.concatenate, zip(scenes, composites, strict=True)))
    cells, scene = _fit_cells(both, FEATURES - 2 * outputs), _fit_scenes(scenes)

    # gelu(x) - gelu(-x) is x, so two hidden units carry each of the regression's outputs unbent.
    pairs = np.r_[np.eye(outputs), -np.eye(outputs)]
    spare = cells["local"]["bias"].size

    def widened(weights: np.ndarray, before: int, after: int) -> np.ndarray:
        return np.pad(weights, [(0, 0)] * (weights.ndim - 1) + [(before, after)])

    params = {
        "local": {name: widened(w, 0, len(pairs)) for name, w in cells["local"].items()},
        "context": {name: widened(w @ pairs.T, spare, 0) for name, w in scene.items()},
        "classify": {
            "kernel": np.r_[cells["classify"]["kernel"], CONTEXT_WEIGHT * pairs],
            "bias": cells["classify"]["bias"],
        },
    }
    return jax.tree.map(np.float32, params)


def calibrate(
    params: Params, logits: Float[np.ndarray, "... outputs"], targets: np.ndarray
) -> Params:
    """Scales the logits to the temperature at which these targets are likeliest."""

    def loss(scale: float) -> float:
        return -(targets * scipy.special.log_softmax(scale * logits, -1)).sum(-1).mean()

    scale = np.float32(scipy.optimize.minimize_scalar(loss, bounds=(0.02, 5)).x)
    return params | {"classify": {name: w * scale for name, w in params["classify"].items()}}


def _fit_scenes(scenes: Examples) -> Params:
    whiten, fold = _whitening(scenes.context)
    ridge = Ridge(scenes.context.shape[-1]).fit(whiten(scenes.context), scenes.targets.mean(1))
    return fold({"kernel": ridge.coef_.T, "bias": ridge.intercept_})


def _fit_cells(examples: Examples, hidden: int) -> Params:
    rng, (pictures, cells, width) = np.random.default_rng(0), examples.local.shape
    outputs = examples.targets.shape[-1]
    whiten, fold = _whitening(examples.local[:, ::17])
    params = {
        name: {
            "kernel": np.float32(rng.normal(0, 0.3 * shape[0] ** -0.5, shape)),
            "bias": np.zeros(shape[1], np.float32),
        }
        for name, shape in (("local", (width, hidden)), ("classify", (hidden, outputs)))
    }
    rate = optax.warmup_cosine_decay_schedule(0, LEARNING_RATE, WARMUP_STEPS, STEPS)
    optimizer = optax.adamw(rate, b2=0.99, weight_decay=1.0)

    def loss(params: Params, local: Array, kept: Array, targets: Array) -> Array:
        def dense(name: str, x: Array) -> Array:
            return x @ params[name]["kernel"] + params[name]["bias"][None, None]

        inputs = whiten(local) * kept / (1 - _DROPOUT)
        probabilities = jax.nn.softmax(dense("classify", jax.nn.gelu(dense("local", inputs))))
        # A cell that is plainly another material than its label then costs a bounded amount.
        observed = (1 - _WRONG_LABELS) * probabilities + _WRONG_LABELS / outputs
        return -(targets * jnp.log(observed)).sum(-1).mean()

    @jax.jit
    def step(params: Params, state: optax.OptState, *batch: Array) -> tuple[Params, optax.OptState]:
        changes, state = optimizer.update(jax.grad(loss)(params, *batch), state, params)
        return optax.apply_updates(params, changes), state

    state = optimizer.init(params)
    for _ in range(STEPS):
        at = (
            rng.integers(pictures, size=(PICTURES, 1)),
            rng.integers(cells, size=(PICTURES, _CELLS)),
        )
        kept = rng.random((PICTURES, 1, width)) > _DROPOUT
        params, state = step(params, state, examples.local[at], kept, examples.targets[at])
    params = jax.device_get(params)
    return params | {"local": fold(params["local"])}


def _whitening(sample: Float16[np.ndarray, "... C"]) -> tuple[Callable, Callable[[Params], Params]]:
    """Brings each feature to unit variance, and folds that into the layer that follows."""

    def standardise(features: np.ndarray | Array) -> Array:  # as the model itself does
        return jax.nn.standardize(jnp.asarray(features, jnp.float32))

    rows = np.asarray(standardise(sample.reshape(-1, sample.shape[-1])))
    mean, deviation = rows.mean(0), rows.std(0)

    def fold(layer: Params) -> Params:
        kernel = layer["kernel"] / deviation[:, None]
        return {"kernel": kernel, "bias": layer["bias"] - mean @ kernel}

    return lambda features: (standardise(features) - mean) / deviation, fold
