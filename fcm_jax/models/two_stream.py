"""Appearance from a frozen backbone, joined with FCM on what only a light field shows."""

from typing import Any

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Float, UInt8

from fcm_jax.models.base import FEATURES, Model, Outputs
from fcm_jax.models.dense import DenseFCM
from fcm_jax.models.fcm import FCM, amplified_differences
from fcm_jax.models.spec import ModelSpec


class TwoStream(Model):
    """The backbone runs elsewhere, once; its features arrive as `context` and `local`."""

    @nn.compact
    def __call__(
        self,
        context: Float[Array, "B D"] | None = None,
        views: UInt8[Array, "B views H W 3"] | None = None,
        local: Float[Array, "B y x C"] | None = None,
    ) -> Outputs:
        """`context` describes the patch, or in the dense task the scene; `local` each cell."""
        hidden: Any = 0
        if context is not None:
            hidden = nn.Dense(FEATURES, name="context")(_standardise(context))
        if local is not None:
            hidden = hidden[:, None, None] + nn.Dense(FEATURES, name="local")(_standardise(local))
        if views is not None:
            hidden += self.angular_features(views)
        features = nn.gelu(hidden)
        return Outputs(nn.Dense(self.outputs, name="classify")(features), features)

    def angular_features(self, views: UInt8[Array, "B views H W 3"]) -> Float[Array, "B ... 256"]:
        stream = DenseFCM if self.config.task == "segment" else FCM
        network = stream(self.config, self.outputs, self.dtype, appearance=False, name="angular")
        by_view = self.config.encoder == "views"
        features = network.features(amplified_differences(views) if by_view else views)
        # From zero, so that adding views to a model starts from its 2D result.
        join = nn.Dense(FEATURES, use_bias=False, kernel_init=nn.initializers.zeros, name="join")
        return join(features)


def _standardise(features: Float[Array, "... C"]) -> Float[Array, "... C"]:
    return nn.standardize(features.astype(jnp.float32))


# Materials differ in textures that are finer than the backbone's tokens, so patches are enlarged.
_DEFAULTS = {"backbone": "dinov2-small", "zoom": 1.3, "encoder": "aligned"}
SPECS = (ModelSpec("two-stream", TwoStream, TwoStream, backbone="frozen", defaults=_DEFAULTS),)
