"""What every backbone takes and gives, and the table of them."""

import dataclasses
from collections.abc import Callable
from pathlib import Path
from typing import Any, ClassVar, NamedTuple, Self, TypeAlias

import jax.numpy as jnp
import numpy as np
from flax import linen as nn
from jaxtyping import Array, Float, Shaped

Params: TypeAlias = dict[str, Any]

Images: TypeAlias = Shaped[Array | np.ndarray, "B H W 3"]
"""RGB on the 0..255 scale, as uint8 or floats."""

INPUT_SIZE = 224
"""The side of the pictures that the backbones are usually given."""

_IMAGENET_MEAN = 255 * np.array([[[[0.485, 0.456, 0.406]]]], np.float32)
_IMAGENET_DEVIATION = 255 * np.array([[[[0.229, 0.224, 0.225]]]], np.float32)


class Features(NamedTuple):
    """A picture as one vector and as a map, neither normalised."""

    descriptor: Float[Array, "B D"]
    dense: Float[Array, "B H/stride W/stride C"]


class Fusion(NamedTuple):
    """Where a convolutional backbone lets a model merge the views, which come as one batch."""

    inputs: Callable[[Array], Array] = jnp.asarray
    """Gets the normalised pictures. The first layer takes as many channels as it returns."""
    early: Callable[[Array], Array] = jnp.asarray
    """Gets the map before the pooling that leaves a quarter of the resolution or less."""


NO_FUSION = Fusion()


class BackboneModule(nn.Module):
    """Maps images whose sides are multiples of `stride` to `Features`."""

    _: dataclasses.KW_ONLY
    dtype: Any = jnp.float32
    """Of the convolutions."""
    stride: ClassVar[int] = 32
    convolutional: ClassVar[bool] = True
    square: ClassVar[bool] = False
    """Whether it was trained on whole pictures that were stretched to a square."""
    first_kernel: ClassVar[tuple[str, ...]] = ()
    """The path of a convolutional backbone's first filters among its parameters."""
    int8_layers: ClassVar[tuple[str, ...]] = ()
    """The names of its `quantization.QuantizableDense` layers."""

    @property
    def fully_connected(self) -> bool:
        """Whether the descriptor comes from fc6 or fc7. If not, it ends with the map's mean."""
        return getattr(self, "layer", "pool5") != "pool5"

    @property
    def geometry(self) -> str | None:
        """Settings that the weights file stated. A run that fine-tunes the network stores them."""
        return None

    @nn.nowrap
    def with_earlier_block(self) -> Self:
        """The network whose map also holds an earlier block's channels, if it can give those."""
        return self

    @nn.nowrap
    def with_geometry(self, geometry: str) -> Self:
        raise NotImplementedError

    def local_descriptors(self, dense: Float[Array, "... C"]) -> Float[Array, "... C"]:
        """Each cell of the map, in the terms of the descriptor's last channels."""
        return dense

    def __call__(self, images: Images, fusion: Fusion = NO_FUSION) -> Features:
        raise NotImplementedError


class HubFile(NamedTuple):
    """`model.safetensors` in a repository of the model hub, at one commit."""

    repository: str
    revision: str


@dataclasses.dataclass(frozen=True)
class BackboneSpec:
    """Each file in `backbones/` lists these as `SPECS`."""

    name: str
    module: BackboneModule
    source: HubFile | str
    """A string is the address of a file that users must fetch themselves."""
    read: Callable[[Any, Path], tuple[BackboneModule, Params]]
    """From the module and its weights file to the module that fits it, and its parameters."""
    licence: str


def standardise(images: Images) -> Float[Array, "B H W 3"]:
    """Applies ImageNet's mean and deviation."""
    return (jnp.asarray(images, jnp.float32) - _IMAGENET_MEAN) / _IMAGENET_DEVIATION
