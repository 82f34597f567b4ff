"""The parts that DINOv2 and SigLIP 2 share."""

from collections.abc import Sequence

import einops
import jax
import jax.numpy as jnp
import numpy as np
from flax import linen as nn
from jaxtyping import Array, Float

from fcm_jax.pretrained.quantization import QuantizableDense
from fcm_jax.pretrained.spec import Params
from fcm_jax.pretrained.torch_weights import Tensors

HEAD_WIDTH = 64
INT8_LAYERS = ("qkv", "project", "expand", "contract")
_LONG_SEQUENCE = 400  # tokens


class Block(nn.Module):
    """A pre-norm block."""

    exact_gelu: bool = True

    @nn.compact
    def __call__(self, tokens: Float[Array, "B T C"]) -> Float[Array, "B T C"]:
        width = tokens.shape[-1]
        mixed = _attend(QuantizableDense(3 * width, name="qkv")(layer_norm("norm1")(tokens)))
        tokens += QuantizableDense(width, name="project")(mixed)
        return feed_forward(tokens, self.exact_gelu)


def feed_forward(tokens: Float[Array, "... C"], exact_gelu: bool) -> Float[Array, "... C"]:
    """Adds a block's second half to the module that calls it."""
    width = tokens.shape[-1]
    hidden = QuantizableDense(4 * width, name="expand")(layer_norm("norm2")(tokens))
    return tokens + QuantizableDense(width, name="contract")(
        _gelu(hidden) if exact_gelu else nn.gelu(hidden)
    )


def _attend(qkv: Float[Array, "B T 3*C"]) -> Float[Array, "B T C"]:
    query, key, value = einops.rearrange(qkv, "b t (n h d) -> n h b t d", n=3, d=HEAD_WIDTH)

    def attend(head: tuple[Array, Array, Array]) -> Array:
        query, key, value = head
        return (
            jax.nn.softmax(jnp.einsum("...qd,...kd->...qk", query * HEAD_WIDTH**-0.5, key)) @ value
        )

    # On a long sequence all heads' weights at once would take gigabytes.
    heads = (query, key, value)
    mixed = jax.lax.map(attend, heads) if qkv.shape[1] > _LONG_SEQUENCE else attend(heads)
    return einops.rearrange(mixed, "h b t d -> b t (h d)")


def _gelu(x: Array) -> Array:
    """In the order of operations that ONNX Runtime recognises and fuses."""
    return x * (jax.lax.erf(x / 2**0.5) + 1) * 0.5


def layer_norm(name: str) -> nn.Module:
    return nn.LayerNorm(epsilon=1e-6, name=name)


def resize_positions(
    grid: Float[Array, "n n C"], rows: int, columns: int
) -> Float[Array, "rows columns C"]:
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


def read_joined(file: Tensors, pattern: str, names: Sequence[str]) -> Params:
    """Several linear layers as one."""
    parts = [file.dense(pattern.format(name)) for name in names]
    return {key: np.concatenate([part[key] for part in parts], axis=-1) for key in parts[0]}
