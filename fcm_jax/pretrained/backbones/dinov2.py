"""DINOv2 (Oquab et al. 2023): a vision transformer trained without labels."""

from pathlib import Path
from typing import ClassVar, Self

import einops
import jax
import jax.numpy as jnp
import numpy as np
from flax import linen as nn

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
from fcm_jax.pretrained.transformer import (
    INT8_LAYERS,
    Block,
    layer_norm,
    read_joined,
    resize_positions,
)

_TRAINED_GRID = 37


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
    int8_layers: ClassVar[tuple[str, ...]] = INT8_LAYERS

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
            positions = resize_positions(positions, rows, columns)

        grid = nn.Dense(self.width, name="embed")(patches) + positions[None]
        first = jnp.broadcast_to(extra, (batch, *extra.shape))
        tokens = jnp.concatenate([first, grid.reshape(batch, -1, self.width)], axis=1)
        norm, maps = layer_norm("norm"), []
        for index in range(self.depth):
            tokens = Block(name=f"block{index}")(tokens)
            if index + 1 in (self.earlier_block, self.depth):
                maps.append(norm(tokens)[:, len(extra) :])
        descriptor = jnp.concatenate([norm(tokens[:, 0]), maps[-1].mean(axis=1)], axis=-1)
        return Features(descriptor, jnp.concatenate(maps, -1).reshape(batch, rows, columns, -1))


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
    """The published layer scales are folded into `project` and `contract`."""

    def scaled(name: str, number: int) -> Params:
        scale = file[f"{at}.layer_scale{number}.lambda1"]
        dense = file.dense(f"{at}.{name}")
        return {key: np.multiply(value, scale, out=value) for key, value in dense.items()}

    return {
        "norm1": file.layer_norm(f"{at}.norm1"),
        "qkv": read_joined(file, f"{at}.attention.attention.{{}}", ("query", "key", "value")),
        "project": scaled("attention.output.dense", 1),
        "norm2": file.layer_norm(f"{at}.norm2"),
        "expand": file.dense(f"{at}.mlp.fc1"),
        "contract": scaled("mlp.fc2", 2),
    }


_SMALL = HubFile("facebook/dinov2-small", "ed25f3a31f01632728cabb09d1542f84ab7b0056")
_BASE = HubFile("facebook/dinov2-base", "f9e44c814b77203eaa57a6bdbbd535f21ede1415")
_SMALL_REGISTERS = HubFile(
    "facebook/dinov2-with-registers-small", "0d9846e56b43a21fa46d7f3f5070f0506a5795a9"
)
_BASE_REGISTERS = HubFile(
    "facebook/dinov2-with-registers-base", "a1d738ccfa7ae170945f210395d99dde8adb1805"
)
SPECS = (
    BackboneSpec("dinov2-small", DinoV2(384), _SMALL, _read, "Apache-2.0"),
    BackboneSpec("dinov2-base", DinoV2(768), _BASE, _read, "Apache-2.0"),
    BackboneSpec("dinov2-small-registers", DinoV2(384, 4), _SMALL_REGISTERS, _read, "Apache-2.0"),
    BackboneSpec("dinov2-base-registers", DinoV2(768, 4), _BASE_REGISTERS, _read, "Apache-2.0"),
)
