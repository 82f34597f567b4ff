"""What every backbone takes and gives."""

from typing import ClassVar, Literal, NamedTuple, TypeAlias

import jax.numpy as jnp
import numpy as np
from flax import linen as nn
from jaxtyping import Array, Float, Shaped

Images: TypeAlias = Shaped[Array | np.ndarray, "B H W 3"]
"""RGB on the 0..255 scale, as uint8 or floats."""

Layer: TypeAlias = Literal["pool5", "fc6", "fc7"]
"""Where a network with fully connected layers ends. At `pool5` it has none of their weights."""

INPUT_SIZE = 224
"""The side of the pictures that the backbones are usually given."""

_IMAGENET_MEAN = 255 * np.array([[[[0.485, 0.456, 0.406]]]], np.float32)
_IMAGENET_DEVIATION = 255 * np.array([[[[0.229, 0.224, 0.225]]]], np.float32)


class Features(NamedTuple):
    """A picture as one vector and as a map, neither normalised."""

    descriptor: Float[Array, "B D"]
    dense: Float[Array, "B H/stride W/stride C"]


class BackboneModule(nn.Module):
    """Maps images whose sides are multiples of `stride` to `Features`."""

    stride: ClassVar[int] = 32
    convolutional: ClassVar[bool] = True

    @property
    def fully_connected(self) -> bool:
        """Whether the descriptor comes from fc6 or fc7. If not, it ends with the map's mean."""
        return getattr(self, "layer", "pool5") != "pool5"

    def __call__(self, images: Images) -> Features:
        raise NotImplementedError


def standardise(images: Images) -> Float[Array, "B H W 3"]:
    """Applies ImageNet's mean and deviation."""
    return (jnp.asarray(images, jnp.float32) - _IMAGENET_MEAN) / _IMAGENET_DEVIATION
