"""How FCM's weights start."""

from typing import Any

import flax.linen as nn
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

_TEXTURE_GAIN = 10  # local contrast is about a tenth of the range of colours
_CONTRAST_GAIN = 4
_POOLING_GAIN = 4


def filters(layer: int, paper: bool) -> nn.initializers.Initializer:
    """For one of the CNN's layers, counted from 0."""
    if paper:
        return nn.initializers.normal(0.01)
    return nn.initializers.he_normal() if layer else texture_filters


def texture_filters(
    _key: Array, _shape: tuple[int, ...], dtype: Any = jnp.float32
) -> Float[Array, "5 5 3 8"]:
    """Six Gaussian derivatives of brightness, and two colour opponents.

    Random filters answer mostly to a patch's mean colour, and with only eight of them the network
    then learns its training scenes by their colours long before it notices their texture.
    """
    y, x = np.mgrid[-2:3, -2:3]
    wide, narrow = (np.exp(-(x**2 + y**2) / (2 * sigma**2)) for sigma in (1.0, 0.7))
    blur = wide / wide.sum()
    edges = [x * wide, y * wide, x * y * wide]
    ridges = [(x**2 - 0.5) * narrow, (y**2 - 0.5) * narrow, (2 - x**2 - y**2) * wide]
    shapes = [shape - blur * shape.sum() for shape in edges + ridges]
    bank = [np.multiply.outer(s / np.linalg.norm(s), np.full(3, _TEXTURE_GAIN / 3)) for s in shapes]
    bank += [np.multiply.outer(blur, mix) for mix in ([0.7, 0, -0.7], [-0.4, 0.8, -0.4])]
    return jnp.asarray(np.stack(bank, -1), dtype)


def gate_kernel(key: Array, shape: tuple[int, ...], dtype: Any = jnp.float32) -> Array:
    """The two directions' input matrices side by side, each at its own Xavier scale."""
    xavier = nn.initializers.xavier_uniform(in_axis=0, out_axis=2, batch_axis=1)
    return xavier(key, (shape[0], 2, shape[1] // 2), dtype).reshape(shape)


def pooling_gate_kernel(positions: int) -> nn.initializers.Initializer:
    """The same weights at every position of the map, so that the gates start on its mean.

    With other weights at each of many positions, every shift of a patch is noise to the LSTM.
    """

    def init(key: Array, shape: Any, dtype: Any = jnp.float32, out_sharding: Any = None) -> Array:
        shared = gate_kernel(key, (shape[0] // positions, shape[1]), dtype)
        return jnp.tile(_POOLING_GAIN * shared / positions, (positions, 1))

    return init


def gate_bias(_key: Array, shape: tuple[int, ...], dtype: Any = jnp.float32) -> Array:
    """One for each direction's forget gate, zero for the rest."""
    return jnp.repeat(jnp.array([0, 1, 0, 0] * 2, dtype), shape[0] // 8)


def merge_kernel(key: Array, shape: tuple[int, ...], dtype: Any = jnp.float32) -> Array:
    """Half of the features start as contrasts between perpendicular slices.

    The slices share their weights, so a contrast is zero for whatever looks the same from every
    side, vignetting included. From random weights, appearance drowns the small rest.
    """
    slices = nn.initializers.xavier_uniform()(key, shape, dtype).reshape(2, 2, -1, shape[1])
    contrasts = _CONTRAST_GAIN * jnp.stack([slices[0], -slices[0]])
    return jnp.where(jnp.arange(shape[1]) % 2 == 1, contrasts, slices).reshape(shape)
