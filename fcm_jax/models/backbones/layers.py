"""The convolution that the fine-tuned backbones share."""

from typing import Any

import jax
import jax.numpy as jnp
from flax import linen as nn
from jaxtyping import Array, Float

_SMALL_MAP = 16  # positions


def centred_conv(width: int, size: int, step: int = 1, **options: Any) -> nn.Module:
    """`nn.Conv`, padded by half its kernel."""
    return nn.Conv(width, (size, size), step, size // 2, conv_general_dilated=_convolve, **options)


def _convolve(
    x: Float[Array, "B H W C"], kernel: Float[Array, "k k C F"], steps: Any, pads: Any, **rest: Any
) -> Float[Array, "B h w F"]:
    """On a CPU, XLA is some 80 times slower once a map is smaller than the kernel."""
    (_, height, width, _), size = x.shape, len(kernel)
    if jax.default_backend() != "cpu" or height * width > _SMALL_MAP:
        return jax.lax.conv_general_dilated(x, kernel, steps, pads, **rest)
    padded = jnp.pad(x, ((0, 0), *pads, (0, 0)))
    taps = [
        padded[:, i : i + height : steps[0], j : j + width : steps[1]]
        for i in range(size)
        for j in range(size)
    ]
    return jnp.concatenate(taps, -1) @ kernel.reshape(-1, kernel.shape[-1])
