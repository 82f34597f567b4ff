"""FCM as a fully convolutional network. It has the patch model's weights, name for name."""

from typing import Any

import einops
from jaxtyping import Array, Float

from fcm_jax.models.config import HALO, ModelConfig
from fcm_jax.models.correlation import correlate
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

    def project(self, maps: Float[Array, "B views h w C"]) -> Float[Array, "B views y x gates"]:
        if self.trim:
            maps = maps[:, :, HALO[0] : -HALO[1], HALO[0] : -HALO[1]]
        window = self.config.patch_size // self.config.stride
        step = self.config.cell // self.config.stride
        if self.is_initializing():
            super().project(maps[:, :, :window, :window])
        kernel, bias = (
            self.gates.variables["params"][name].astype(self.dtype) for name in ("kernel", "bias")
        )
        kernel = einops.rearrange(kernel, "(h w c) g -> h w c g", h=window, w=window)
        gates = correlate(einops.rearrange(maps, "b v h w c -> (b v) h w c"), kernel, step)
        return einops.rearrange(gates + bias, "(b v) y x g -> b v y x g", b=len(maps))


def _recipe(config: ModelConfig) -> dict[str, Any]:
    """With one view there are no differences between views for saturated gates to lose."""
    return {"full_rate_inputs": None} if config.views == 1 else {}


SPECS = (
    ModelSpec("fcm", FCM, DenseFCM, converts=True, defaults={"emphasis": 1.0}, recipe=_recipe),
)
