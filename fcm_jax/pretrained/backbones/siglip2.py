"""SigLIP 2 (Tschannen et al. 2025): a vision and a text transformer with one embedding space."""

from pathlib import Path
from typing import ClassVar

import einops
import jax.numpy as jnp
import numpy as np
from flax import linen as nn
from jaxtyping import Array, Float, Int

from fcm_jax.pretrained.spec import (
    NO_FUSION,
    BackboneModule,
    BackboneSpec,
    Features,
    Fusion,
    HubFile,
    Images,
    Params,
)
from fcm_jax.pretrained.torch_weights import Tensors, open_tensors
from fcm_jax.pretrained.transformer import (
    HEAD_WIDTH,
    INT8_LAYERS,
    Block,
    feed_forward,
    layer_norm,
    read_joined,
    resize_positions,
)

NAME = "siglip2-base"
TEXT_LENGTH = 64
_WIDTH, _DEPTH, _TRAINED_GRID = 768, 12, 14


class SigLip2(BackboneModule):
    """The descriptor is the picture's embedding, and the map is the tokens after the last norm."""

    stride: ClassVar[int] = 16
    convolutional: ClassVar[bool] = False
    square: ClassVar[bool] = True
    int8_layers: ClassVar[tuple[str, ...]] = INT8_LAYERS

    def setup(self) -> None:
        shape = (_TRAINED_GRID, _TRAINED_GRID, _WIDTH)
        self.positions = self.param("positions", nn.initializers.normal(0.02), shape)
        self.embed, self.encoder, self.head = nn.Dense(_WIDTH), _Encoder(), _HeadOutput()
        self.attention, self.value = nn.Dense(_WIDTH // HEAD_WIDTH), nn.Dense(_WIDTH)

    def __call__(self, images: Images, fusion: Fusion = NO_FUSION) -> Features:
        pixels = jnp.asarray(images, jnp.float32) / 127.5 - 1
        patches = einops.rearrange(pixels, "b (h y) (w x) c -> b h w (y x c)", y=16, x=16)
        grid = self.embed(patches) + resize_positions(self.positions, *patches.shape[1:3])[None]
        tokens = self.encoder(grid.reshape(len(grid), -1, _WIDTH))
        weights = jnp.repeat(nn.softmax(self.attention(tokens), 1), HEAD_WIDTH, -1)
        return Features(
            self.head((weights * self.value(tokens)).sum(1)), tokens.reshape(grid.shape)
        )

    def local_descriptors(self, dense: Float[Array, "... C"]) -> Float[Array, "... C"]:
        """The embedding that the pooling head would give if it attended to this token alone."""
        return self.head(self.value(dense))


class TextTower(nn.Module):
    """From a text's token embeddings to its own, which is that of its last, padded position."""

    @nn.compact
    def __call__(self, tokens: Float[Array, "B 64 C"]) -> Float[Array, "B C"]:
        positions = self.param("positions", nn.initializers.normal(0.02), (TEXT_LENGTH, _WIDTH))
        return nn.Dense(_WIDTH, name="head")(_Encoder(name="encoder")(tokens + positions)[:, -1])


class _Encoder(nn.Module):
    @nn.compact
    def __call__(self, tokens: Float[Array, "B T C"]) -> Float[Array, "B T C"]:
        for index in range(_DEPTH):
            tokens = Block(exact_gelu=False, name=f"block{index}")(tokens)
        return layer_norm("norm")(tokens)


class _HeadOutput(nn.Module):
    """What the pooling head does once it has averaged the tokens' values."""

    @nn.compact
    def __call__(self, values: Float[Array, "... C"]) -> Float[Array, "... C"]:
        return feed_forward(nn.Dense(_WIDTH, name="output")(values), exact_gelu=False)


def read_text_tower(
    path: Path, ids: Int[np.ndarray, "B 64"]
) -> tuple[Params, Float[np.ndarray, "B 64 C"]]:
    """Its weights, and these tokens' embeddings. The table of all tokens would take 786 MB."""
    used, places = np.unique(ids, return_inverse=True)
    with open_tensors(path, part="text_model.") as file:
        params = {
            "positions": file["embeddings.position_embedding.weight"],
            "encoder": _read_encoder(file, "final_layer_norm"),
            "head": file.dense("head"),
        }
        return params, file.rows("embeddings.token_embedding.weight", used.tolist())[places]


def _read(module: SigLip2, path: Path) -> tuple[SigLip2, Params]:
    """From the names of transformers' `SiglipModel`."""
    with open_tensors(path, part="vision_model.") as file:
        positions = file["embeddings.position_embedding.weight"]
        kernels, biases = (
            np.split(file[f"head.attention.in_proj_{x}"], 3) for x in ("weight", "bias")
        )
        # The head has one learnt query, so each attention head's logit is linear in the token.
        query = (kernels[0] @ file["head.probe"].ravel() + biases[0]).reshape(-1, HEAD_WIDTH)
        keys = kernels[1].reshape(*query.shape, -1)
        return module, {
            "positions": positions.reshape(_TRAINED_GRID, _TRAINED_GRID, -1),
            "embed": file.dense("embeddings.patch_embedding"),
            "encoder": _read_encoder(file, "post_layernorm"),
            "attention": {
                "kernel": np.einsum("hd,hdc->ch", query * HEAD_WIDTH**-0.5, keys),
                "bias": np.zeros(len(query), np.float32),  # a softmax ignores the keys' bias
            },
            "value": {"kernel": kernels[2].T, "bias": biases[2]},
            "head": {
                "output": file.dense("head.attention.out_proj"),
                **_read_feed_forward(file, "head", "layernorm"),
            },
        }


def _read_encoder(file: Tensors, norm: str) -> Params:
    params = {"norm": file.layer_norm(norm)}
    for index in range(_DEPTH):
        at = f"encoder.layers.{index}"
        params[f"block{index}"] = {
            "norm1": file.layer_norm(f"{at}.layer_norm1"),
            "qkv": read_joined(file, f"{at}.self_attn.{{}}_proj", "qkv"),
            "project": file.dense(f"{at}.self_attn.out_proj"),
            **_read_feed_forward(file, at, "layer_norm2"),
        }
    return params


def _read_feed_forward(file: Tensors, at: str, norm: str) -> Params:
    return {
        "norm2": file.layer_norm(f"{at}.{norm}"),
        "expand": file.dense(f"{at}.mlp.fc1"),
        "contract": file.dense(f"{at}.mlp.fc2"),
    }


_SOURCE = HubFile("google/siglip2-base-patch16-224", "75de2d55ec2d0b4efc50b3e9ad70dba96a7b2fa2")
SPECS = (BackboneSpec(NAME, SigLip2(), _SOURCE, _read, "Apache-2.0"),)
