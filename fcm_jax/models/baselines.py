"""The two models that the paper compares FCM with. Both fine-tune a pretrained 2D network."""

import functools

import einops
import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Float, Shaped

from fcm_jax.models.base import FEATURES, Model, Outputs
from fcm_jax.models.spec import ModelSpec


class Center(Model):
    """The 2D network on the central view."""

    @nn.compact
    def __call__(self, views: Shaped[Array, "B views H W 3"]) -> Outputs:
        assert self.backbone
        pooled = self.backbone(self.picture(views)).descriptor
        features = nn.relu(nn.Dense(FEATURES, name="reduce")(nn.standardize(pooled)))
        return Outputs(nn.Dense(self.outputs, name="classify")(features), features)

    def picture(self, views: Shaped[Array, "B views H W 3"]) -> Shaped[Array, "B H W 3"]:
        return views[:, views.shape[1] // 2]


class AngularFilter(Center):
    """Wang et al. 2016: an N x N convolution of stride N over the lenslet image comes first."""

    @nn.compact
    def picture(self, views: Shaped[Array, "B views H W 3"]) -> Float[Array, "B H W 3"]:
        n = self.config.views
        kernel = self.param("filter", _pass_centre, (n, n, 3, 3))
        # Each lenslet holds one pixel of every view, so this sum is that convolution.
        grid = einops.rearrange(
            views.astype(jnp.float32) - 128, "b (r c) h w i -> b r c h w i", r=n
        )
        return 128 + jnp.einsum("brchwi,rcio->bhwo", grid, kernel)


def _pass_centre(_key: Array, shape: tuple[int, ...]) -> Array:
    """The pretrained network starts on an ordinary picture."""
    return jnp.zeros(shape).at[shape[0] // 2, shape[1] // 2].set(jnp.eye(3))


_fine_tuned = functools.partial(
    ModelSpec,
    backbone="fine-tuned",
    defaults={"backbone": "vgg-16"},
    recipe=lambda config: {"learning_rate": 1e-4, "full_rate_inputs": None},
)
SPECS = (
    _fine_tuned("center", Center, views="center"),
    _fine_tuned("angular-filter", AngularFilter, views="grid"),
)
