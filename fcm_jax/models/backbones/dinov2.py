"""DINOv2 (Oquab et al. 2023): a vision transformer trained without labels."""

from typing import ClassVar

import einops
import jax
import jax.numpy as jnp
import numpy as np
from flax import linen as nn
from jaxtyping import Array, Float

from fcm_jax.models.backbones.interface import BackboneModule, Features, Images, standardise

_TRAINED_GRID = 37
_HEAD_WIDTH = 64


class DinoV2(BackboneModule):
    """The descriptor is the class token joined with the mean patch token, after the last norm."""

    width: int
    depth: int = 12
    stride: ClassVar[int] = 14
    convolutional: ClassVar[bool] = False

    @nn.compact
    def __call__(self, images: Images) -> Features:
        patches = einops.rearrange(
            standardise(images), "b (h y) (w x) c -> b h w (y x c)", y=self.stride, x=self.stride
        )
        batch, rows, columns, _ = patches.shape
        init = nn.initializers.normal(0.02)
        positions = self.param("positions", init, (_TRAINED_GRID, _TRAINED_GRID, self.width))
        class_token = self.param("class_token", init, (self.width,))

        grid = nn.Dense(self.width, name="embed")(patches) + _resize(positions, rows, columns)[None]
        first = jnp.broadcast_to(class_token, (batch, 1, self.width))
        tokens = jnp.concatenate([first, grid.reshape(batch, -1, self.width)], axis=1)
        for index in range(self.depth):
            tokens = _Block(name=f"block{index}")(tokens)
        tokens = _norm("norm")(tokens)
        descriptor = jnp.concatenate([tokens[:, 0], tokens[:, 1:].mean(axis=1)], axis=-1)
        return Features(descriptor, tokens[:, 1:].reshape(grid.shape))


class _Block(nn.Module):
    """A pre-norm block. The published layer scales are folded into `project` and `contract`."""

    @nn.compact
    def __call__(self, tokens: Float[Array, "B T C"]) -> Float[Array, "B T C"]:
        width = tokens.shape[-1]
        mixed = _attend(nn.Dense(3 * width, name="qkv")(_norm("norm1")(tokens)))
        tokens += nn.Dense(width, name="project")(mixed)
        hidden = _gelu(nn.Dense(4 * width, name="expand")(_norm("norm2")(tokens)))
        return tokens + nn.Dense(width, name="contract")(hidden)


def _attend(qkv: Float[Array, "B T 3*C"]) -> Float[Array, "B T C"]:
    query, key, value = einops.rearrange(qkv, "b t (n h d) -> n b h t d", n=3, d=_HEAD_WIDTH)
    weights = jax.nn.softmax(jnp.einsum("bhqd,bhkd->bhqk", query * _HEAD_WIDTH**-0.5, key))
    return einops.rearrange(weights @ value, "b h t d -> b t (h d)")


def _gelu(x: Array) -> Array:
    return 0.5 * x * (1 + jax.lax.erf(x * 0.5**0.5))


def _norm(name: str) -> nn.Module:
    return nn.LayerNorm(epsilon=1e-6, name=name)


def _resize(grid: Float[Array, "n n C"], rows: int, columns: int) -> Float[Array, "rows columns C"]:
    size = len(grid)
    return jnp.einsum("ry,cx,yxd->rcd", _bicubic(size, rows), _bicubic(size, columns), grid)


def _bicubic(old: int, new: int) -> Float[np.ndarray, "new old"]:
    """PyTorch's resampling, which the weights expect: a = -0.75, where JAX's has a = -0.5."""
    a = -0.75
    centres = (np.arange(new)[:, None] + 0.5) * old / new - 0.5
    taps = np.floor(centres).astype(int) + np.arange(-1, 3)
    d = np.abs(taps - centres)
    weights = np.where(d <= 1, ((a + 2) * d - a - 3) * d * d + 1, a * (((d - 5) * d + 8) * d - 4))
    matrix = np.zeros((new, old), np.float32)
    np.add.at(matrix, (np.arange(new)[:, None], taps.clip(0, old - 1)), weights)
    return matrix
