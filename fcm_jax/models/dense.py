"""FCM as a fully convolutional network. It has the patch model's weights, name for name."""

from typing import Any

import einops
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, UInt8

from fcm_jax.models.config import HALO, ModelConfig
from fcm_jax.models.correlation import correlate, window_means
from fcm_jax.models.fcm import FCM
from fcm_jax.models.spec import ModelSpec


class DenseFCM(FCM):
    """Labels every cell of a picture that comes with `config.margin` more pixels on each side.

    The matrix that took a flattened patch to the LSTM's gates slides over the feature map as a
    convolution. The recurrent and merge matrices then act on each position: 1x1 convolutions.
    """

    trim: bool = True
    """Drops the features that zero padding has reached, so that tiles join without seams.
    Without it, a lone patch gives one cell, with the patch model's logits."""

    def inputs(self, views: UInt8[Array, "B views H W 3"]) -> tuple[Array, Array]:
        centre, changes = super().inputs(views)
        if not (self.trim and self.config.aligns):
            return centre, changes
        edge = self.config.alignment_halo
        fewer = edge // 2 if self.halves else edge
        return centre[:, :, edge:-edge, edge:-edge], changes[:, :, fewer:-fewer, fewer:-fewer]

    def project(self, maps: Float[Array, "B views h w C"]) -> Float[Array, "B views y x gates"]:
        maps, window, step = self._windows(maps)
        if self.is_initializing():
            super().project(maps[:, :, :window, :window])
        kernel, bias = (
            self.gates.variables["params"][name].astype(self.dtype) for name in ("kernel", "bias")
        )
        kernel = einops.rearrange(kernel, "(h w c) g -> h w c g", h=window, w=window)
        gates = correlate(einops.rearrange(maps, "b v h w c -> (b v) h w c"), kernel, step)
        return einops.rearrange(gates + bias, "(b v) y x g -> b v y x g", b=len(maps))

    def pool(self, maps: Float[Array, "B views h w C"]) -> Float[Array, "B views y x C"]:
        maps, window, step = self._windows(maps)
        down, across = (
            window_means(np.arange(0, length - window + 1, step), window, length)
            for length in maps.shape[2:4]
        )
        return across @ jnp.einsum("yh,bvhwc->bvywc", down, maps)

    def _windows(self, maps: Float[Array, "B views h w C"]) -> tuple[Array, int, int]:
        """The features to use, how many of them a patch spans, and how many a cell does."""
        if self.trim:
            maps = maps[:, :, HALO[0] : -HALO[1], HALO[0] : -HALO[1]]
        stride = self.config.stride
        return maps, self.config.patch_size // stride, self.config.cell // stride


def _recipe(config: ModelConfig) -> dict[str, Any]:
    """With one view there are no differences between views for saturated gates to lose."""
    return {"full_rate_inputs": None} if config.views == 1 else {}


_DEFAULTS = {"emphasis": 1.0, "encoder": "aligned"}
SPECS = (ModelSpec("fcm", FCM, DenseFCM, converts=True, defaults=_DEFAULTS, recipe=_recipe),)
