"""DINOv2 (Oquab et al. 2023): a vision transformer trained without labels."""

from pathlib import Path
from typing import ClassVar, Self

import einops
import jax
import jax.numpy as jnp
import numpy as np
from flax import linen as nn
from jaxtyping import Array, Float

from fcm_jax.pretrained.quantization import Linear
from fcm_jax.pretrained.spec import (
    NO_FUSION,
    BackboneModule,
    BackboneSpec,
    Features,
    Fusion,
    HubFile,
    Images,
    Params,
    standardise,
)
from fcm_jax.pretrained.torch_weights import Tensors, open_tensors

_TRAINED_GRID = 37
_HEAD_WIDTH = 64
_LONG_SEQUENCE = 400  # tokens


class DinoV2(BackboneModule):
    """The descriptor is the class token joined with the mean patch token, after the last norm."""

    width: int
    registers: int = 0
    """Spare tokens that keep artefacts out of the map (Darcet et al. 2024)."""
    depth: int = 12
    earlier_block: int | None = None
    """Its tokens, after the last norm, stand before the last block's in the map."""
    stride: ClassVar[int] = 14
    convolutional: ClassVar[bool] = False
    int8_layers: ClassVar[tuple[str, ...]] = ("qkv", "project", "expand", "contract")

    @nn.nowrap
    def with_earlier_block(self) -> Self:
        """Two thirds of the way, tokens say more of texture and less of which object they are."""
        return self.clone(earlier_block=2 * self.depth // 3)

    @nn.compact
    def __call__(self, images: Images, fusion: Fusion = NO_FUSION) -> Features:
        patches = einops.rearrange(
            standardise(images), "b (h y) (w x) c -> b h w (y x c)", y=self.stride, x=self.stride
        )
        batch, rows, columns, _ = patches.shape
        init = nn.initializers.normal(0.02)
        positions = self.param("positions", init, (_TRAINED_GRID, _TRAINED_GRID, self.width))
        extra = self.param("class_token", init, (self.width,))[None]
        if self.registers:
            extra = jnp.r_[extra, self.param("registers", init, (self.registers, self.width))]
            # This variant was trained with antialiased resampling, which JAX's is.
            positions = jax.image.resize(positions, (rows, columns, self.width), "cubic")
        else:
            positions = _resize(positions, rows, columns)

        grid = nn.Dense(self.width, name="embed")(patches) + positions[None]
        first = jnp.broadcast_to(extra, (batch, *extra.shape))
        tokens = jnp.concatenate([first, grid.reshape(batch, -1, self.width)], axis=1)
        norm, maps = _norm("norm"), []
        for index in range(self.depth):
            tokens = _Block(name=f"block{index}")(tokens)
            if index + 1 in (self.earlier_block, self.depth):
                maps.append(norm(tokens)[:, len(extra) :])
        descriptor = jnp.concatenate([norm(tokens[:, 0]), maps[-1].mean(axis=1)], axis=-1)
        return Features(descriptor, jnp.concatenate(maps, -1).reshape(batch, rows, columns, -1))


class _Block(nn.Module):
    """A pre-norm block. The published layer scales are folded into `project` and `contract`."""

    @nn.compact
    def __call__(self, tokens: Float[Array, "B T C"]) -> Float[Array, "B T C"]:
        width = tokens.shape[-1]
        mixed = _attend(Linear(3 * width, name="qkv")(_norm("norm1")(tokens)))
        tokens += Linear(width, name="project")(mixed)
        hidden = _gelu(Linear(4 * width, name="expand")(_norm("norm2")(tokens)))
        return tokens + Linear(width, name="contract")(hidden)


def _attend(qkv: Float[Array, "B T 3*C"]) -> Float[Array, "B T C"]:
    query, key, value = einops.rearrange(qkv, "b t (n h d) -> n h b t d", n=3, d=_HEAD_WIDTH)

    def attend(head: tuple[Array, Array, Array]) -> Array:
        query, key, value = head
        return (
            jax.nn.softmax(jnp.einsum("...qd,...kd->...qk", query * _HEAD_WIDTH**-0.5, key)) @ value
        )

    # On a long sequence all heads' weights at once would take gigabytes.
    heads = (query, key, value)
    mixed = jax.lax.map(attend, heads) if qkv.shape[1] > _LONG_SEQUENCE else attend(heads)
    return einops.rearrange(mixed, "h b t d -> b t (h d)")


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


def _read(module: DinoV2, path: Path) -> tuple[DinoV2, Params]:
    """From the names of transformers' `Dinov2Model`."""
    with open_tensors(path, lambda name: name.removeprefix("dinov2.")) as file:
        positions = file["embeddings.position_embeddings"][0]
        side = round((len(positions) - 1) ** 0.5)
        params = {
            "class_token": file["embeddings.cls_token"][0, 0] + positions[0],
            "positions": positions[1:].reshape(side, side, -1),
            "embed": file.dense("embeddings.patch_embeddings.projection"),
            "norm": file.layer_norm("layernorm"),
            **{f"block{i}": _read_block(file, f"encoder.layer.{i}") for i in range(module.depth)},
        }
        if module.registers:
            params["registers"] = file["embeddings.register_tokens"][0]
    return module, params


def _read_block(file: Tensors, at: str) -> Params:
    qkv = [file.dense(f"{at}.attention.attention.{part}") for part in ("query", "key", "value")]

    def scaled(name: str, number: int) -> Params:
        scale = file[f"{at}.layer_scale{number}.lambda1"]
        dense = file.dense(f"{at}.{name}")
        return {key: np.multiply(value, scale, out=value) for key, value in dense.items()}

    return {
        "norm1": file.layer_norm(f"{at}.norm1"),
        "qkv": {key: np.concatenate([part[key] for part in qkv], axis=-1) for key in qkv[0]},
        "project": scaled("attention.output.dense", 1),
        "norm2": file.layer_norm(f"{at}.norm2"),
        "expand": file.dense(f"{at}.mlp.fc1"),
        "contract": scaled("mlp.fc2", 2),
    }


_SMALL = HubFile("facebook/dinov2-small", "ed25f3a31f01632728cabb09d1542f84ab7b0056")
_BASE = HubFile("facebook/dinov2-base", "f9e44c814b77203eaa57a6bdbbd535f21ede1415")
_REGISTERS = HubFile(
    "facebook/dinov2-with-registers-base", "a1d738ccfa7ae170945f210395d99dde8adb1805"
)
SPECS = (
    BackboneSpec("dinov2-small", DinoV2(384), _SMALL, _read, "Apache-2.0"),
    BackboneSpec("dinov2-base", DinoV2(768), _BASE, _read, "Apache-2.0"),
    BackboneSpec("dinov2-base-registers", DinoV2(768, 4), _REGISTERS, _read, "Apache-2.0"),
)
