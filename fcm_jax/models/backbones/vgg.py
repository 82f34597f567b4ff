"""Oxford's plain networks: VGG-16 (Simonyan and Zisserman 2015) and CNN-F, M and S (Chatfield
et al. 2014). Each is five convolutional stages, then fc6 and fc7."""

import dataclasses
from typing import NamedTuple, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
from flax import linen as nn
from jaxtyping import Array, Float

from fcm_jax.models.backbones.interface import (
    INPUT_SIZE,
    BackboneModule,
    Features,
    Images,
    Layer,
    standardise,
)
from fcm_jax.models.backbones.layers import centred_conv

Padding: TypeAlias = tuple[tuple[int, int], tuple[int, int]]
"""(top, bottom), (left, right)."""

_UNPADDED: Padding = ((0, 0), (0, 0))


class Vgg16(BackboneModule):
    """The descriptor is `layer` after its ReLU, or the mean of pool5. The map is pool5."""

    layer: Layer = "fc6"

    @nn.compact
    def __call__(self, images: Images) -> Features:
        x = standardise(images)
        for stage, (width, depth) in enumerate([(64, 2), (128, 2), (256, 3), (512, 3), (512, 3)]):
            for index in range(depth):
                x = nn.relu(centred_conv(width, 3, name=f"conv{stage + 1}_{index + 1}")(x))
            x = nn.max_pool(x, (2, 2), (2, 2))
        return Features(_describe(x, self.layer, side=7, widths=(4096, 4096)), x)


class Window(NamedTuple):
    """The geometry of a convolution or a pooling."""

    size: int
    step: int = 1
    padding: Padding = _UNPADDED


class ResponseNorm(NamedTuple):
    """x / (offset + scale * the sum of x^2 over `channels` neighbouring channels)^power."""

    channels: int = 5
    offset: float = 2.0
    scale: float = 1e-4
    power: float = 0.75


@dataclasses.dataclass(frozen=True)
class Stage:
    """A convolution and ReLU, then a response norm and max pooling if given."""

    width: int
    conv: Window
    norm: ResponseNorm | None = None
    pool: Window | None = None


class Chatfield(BackboneModule):
    """As `Vgg16`. These networks trim their borders, so pool5 is stretched over the picture."""

    stages: tuple[Stage, ...]
    widths: tuple[int, int] = (4096, 4096)
    layer: Layer = "fc6"

    @nn.compact
    def __call__(self, images: Images) -> Features:
        batch, height, width, _ = images.shape
        mean = self.param("mean_image", nn.initializers.zeros, (INPUT_SIZE, INPUT_SIZE, 3))
        x = images - jax.image.resize(mean, (height, width, 3), "linear")[None]
        for number, stage in enumerate(self.stages, 1):
            size, step, padding = stage.conv
            x = nn.relu(nn.Conv(stage.width, (size, size), step, padding, name=f"conv{number}")(x))
            x = _normalise_responses(x, stage.norm) if stage.norm else x
            x = _max_pool(x, stage.pool) if stage.pool else x
        shape = (batch, height // self.stride, width // self.stride, x.shape[-1])
        descriptor = _describe(x, self.layer, side=6, widths=self.widths)
        return Features(descriptor, jax.image.resize(x, shape, "linear"))


def _padded(size: int, step: int, before: int, after: int) -> Window:
    return Window(size, step, ((before, after), (before, after)))


def _last_stages(width: int, pool: Window) -> tuple[Stage, ...]:
    stage = Stage(width, _padded(3, 1, 1, 1))
    return stage, stage, dataclasses.replace(stage, pool=pool)


# Pooling that is padded on one side rounds its output's size up, as Caffe did.
CNN_F = (
    Stage(64, Window(11, 4), ResponseNorm(), _padded(3, 2, 0, 1)),
    Stage(256, _padded(5, 1, 2, 2), ResponseNorm(), Window(3, 2)),
    *_last_stages(256, Window(3, 2)),
)
CNN_M = (
    Stage(96, Window(7, 2), ResponseNorm(), Window(3, 2)),
    Stage(256, _padded(5, 2, 1, 1), ResponseNorm(), _padded(3, 2, 0, 1)),
    *_last_stages(512, Window(3, 2)),
)
CNN_S = (
    Stage(96, Window(7, 2), ResponseNorm(), _padded(3, 3, 0, 2)),
    Stage(256, Window(5), pool=_padded(2, 2, 0, 1)),
    *_last_stages(512, _padded(3, 3, 0, 1)),
)


def _describe(
    pool5: Float[Array, "B h w C"], layer: Layer, side: int, widths: tuple[int, int]
) -> Float[Array, "B D"]:
    """Adds the fully connected layers up to `layer` to the module that calls it."""
    if layer == "pool5":
        return pool5.mean(axis=(1, 2))
    batch, rows, columns, _ = pool5.shape
    if (rows, columns) != (side, side):
        pool5 = jnp.einsum("ry,cx,byxd->brcd", _bins(rows, side), _bins(columns, side), pool5)
    fc6 = nn.relu(nn.Dense(widths[0], name="fc6")(pool5.reshape(batch, -1)))
    return fc6 if layer == "fc6" else nn.relu(nn.Dense(widths[1], name="fc7")(fc6))


def _bins(old: int, new: int) -> Float[np.ndarray, "new old"]:
    """Adaptive average pooling: each new cell is the mean of the old cells that it touches."""
    cell, position = np.ogrid[:new, :old]
    touches = ((position + 1) * new > cell * old) & (position * new < (cell + 1) * old)
    return (touches / touches.sum(axis=1, keepdims=True)).astype(np.float32)


def _normalise_responses(x: Float[Array, "B h w C"], norm: ResponseNorm) -> Float[Array, "B h w C"]:
    window = (1, 1, 1, norm.channels)
    energy = jax.lax.reduce_window(x * x, 0.0, jax.lax.add, window, (1, 1, 1, 1), "SAME")
    return x / (norm.offset + norm.scale * energy) ** norm.power


def _max_pool(x: Float[Array, "B H W C"], pool: Window) -> Float[Array, "B h w C"]:
    # A map smaller than the window is padded up to it, so that small pictures keep one cell.
    padding = [
        (before, max(after, pool.size - length - before))
        for length, (before, after) in zip(x.shape[1:3], pool.padding, strict=True)
    ]
    return nn.max_pool(x, (pool.size, pool.size), (pool.step, pool.step), padding)
