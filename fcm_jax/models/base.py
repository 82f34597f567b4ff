"""What every model is built from, and what it returns."""

from typing import Any, NamedTuple

import flax.linen as nn
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from fcm_jax.models.config import ModelConfig
from fcm_jax.pretrained.spec import BackboneModule, Params

FEATURES = 256


class Outputs(NamedTuple):
    """A dense model has two more axes, y and x, after the batch."""

    logits: Float[Array | np.ndarray, "B ... outputs"]
    features: Float[Array | np.ndarray, "B ... features"]


class Model(nn.Module):
    """Takes `views: uint8[B, views, H, W, 3]` and returns `Outputs`.

    Name the last layer "classify", so that `--init-from` matches its columns by class.
    """

    config: ModelConfig
    outputs: int
    dtype: Any = jnp.float32
    """Of the convolutions, and of other products that are a large part of the arithmetic."""
    paper_init: bool = False
    backbone: BackboneModule | None = None
    """Set for a model that fine-tunes one. It starts from its published weights."""

    def starting_backbone(self, published: Params) -> Params:
        """The weights that `backbone` starts from."""
        return published
