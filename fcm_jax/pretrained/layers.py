"""Layers that several backbones share."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import linen as nn
from jaxtyping import Array, Float

from fcm_jax.pretrained.options import Layer

_SMALL_MAP = 16  # positions


def compiler_options() -> dict[str, str]:
    """For `jax.jit`: keeps convolutions from YNNPACK, which is slower at them."""
    if jax.__version_info__ >= (0, 13):  # the option is experimental, and an unknown one is fatal
        return {}
    return {"xla_cpu_experimental_ynn_fusion_type": "LIBRARY_FUSION_TYPE_INDIVIDUAL_DOT"}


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
    taps = _taps(jnp.pad(x, ((0, 0), *pads, (0, 0))), size, steps[0])
    return jnp.concatenate(taps, -1) @ kernel.reshape(-1, kernel.shape[-1])


def max_pool(
    x: Float[Array, "B H W C"], size: int, step: int, pads: Any = ((0, 0), (0, 0))
) -> Float[Array, "B h w C"]:
    """`nn.max_pool` of a ReLU's outputs, in operations that the ONNX converter gets right."""
    return functools.reduce(jnp.maximum, _taps(jnp.pad(x, ((0, 0), *pads, (0, 0))), size, step))


def _taps(x: Float[Array, "B H W C"], size: int, step: int) -> list[Float[Array, "B h w C"]]:
    """What each place of a sliding window sees."""
    batch, height, width, channels = x.shape
    return [
        jax.lax.slice(
            x,
            (0, i, j, 0),
            (batch, height - size + 1 + i, width - size + 1 + j, channels),
            (1, step, step, 1),
        )
        for i, j in np.ndindex(size, size)
    ]


def fully_connected(
    pool5: Float[Array, "B h w C"], layer: Layer, side: int, widths: tuple[int, int]
) -> Float[Array, "B D"]:
    """Adds the fully connected layers up to `layer` to the module that calls it."""
    if layer == "pool5":
        return pool5.mean(axis=(1, 2))
    batch, rows, columns, _ = pool5.shape
    if (rows, columns) != (side, side):
        pool5 = jnp.einsum("ry,cx,byxd->brcd", _bins(rows, side), _bins(columns, side), pool5)
    fc6 = nn.relu(nn.Dense(widths[0], name="fc6")(pool5.reshape(batch, -1)))
    return fc6 if layer == "fc6" else nn.relu(nn.Dense(widths[1], name="fc7")(fc6))


def _bins(old: int, new: int) -> Float[np.ndarray, "new old"]:
    """Adaptive average pooling: each new cell is the mean of the old cells that it touches."""
    cell, position = np.ogrid[:new, :old]
    touches = ((position + 1) * new > cell * old) & (position * new < (cell + 1) * old)
    return (touches / touches.sum(axis=1, keepdims=True)).astype(np.float32)
