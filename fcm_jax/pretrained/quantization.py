"""A transformer's large products in 8 bits, with a scale for each column and for each token."""

import functools
import time
from collections.abc import Collection

import jax
import jax.numpy as jnp
import numpy as np
from flax import linen as nn
from jaxtyping import Array, Float, Int8

from fcm_jax.pretrained.spec import Params

_WORTHWHILE = 1.3  # times the speed of float32


class QuantizableDense(nn.Dense):
    """`nn.Dense`, which multiplies in 8 bits if `quantize` has made its weights."""

    def __call__(self, inputs: Float[Array, "... C"]) -> Float[Array, "... F"]:
        if not self.has_variable("params", "scale"):
            return super().__call__(inputs)
        weights, (tokens, scales) = self.variables["params"], _round(inputs, -1)
        return _product(tokens, weights["kernel"]) * scales * weights["scale"] + weights["bias"]


def quantize(params: Params, layers: Collection[str]) -> Params:
    """The same tree, with the layers of these names in 8 bits."""
    changed = dict(params)
    for name, part in params.items():
        if name in layers:
            changed[name] = _quantize(part)
        elif isinstance(part, dict):
            changed[name] = quantize(part, layers)
    return changed


@jax.jit
def _quantize(dense: Params) -> Params:
    kernel, scales = _round(dense["kernel"], 0)
    return {"kernel": kernel, "scale": scales[0], "bias": dense["bias"]}


@functools.cache
def is_faster() -> bool:
    """Whether it is here. That depends on the processor and on the version of JAX."""

    def seconds(dtype: type) -> float:
        left, right = jax.device_put((np.ones((384, 768), dtype), np.ones((768, 768), dtype)))
        times = []
        for _ in range(6):
            start = time.perf_counter()
            _product(left, right).block_until_ready()
            times.append(time.perf_counter() - start)
        return min(times)

    return seconds(np.float32) > _WORTHWHILE * seconds(np.int8)


@jax.jit
def _product(left: Array, right: Array) -> Array:
    return jnp.matmul(left, right, preferred_element_type="i4" if left.dtype == "i1" else None)


def _round(x: Float[Array, "..."], axis: int) -> tuple[Int8[Array, "..."], Float[Array, "..."]]:
    scales = jnp.maximum(jnp.abs(x).max(axis, keepdims=True), 1e-12) / 127
    return jnp.round(x / scales).astype(jnp.int8), scales
