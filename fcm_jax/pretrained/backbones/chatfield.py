"""CNN-F, M and S (Chatfield et al. 2014), from the files that MatConvNet publishes."""

import dataclasses
import json
from pathlib import Path
from typing import Any, ClassVar, NamedTuple, Self, TypeAlias

import cattrs
import jax
import jax.numpy as jnp
import numpy as np
import scipy.io
from flax import linen as nn
from jaxtyping import Array, Float

from fcm_jax.pretrained.layers import fully_connected, max_pool
from fcm_jax.pretrained.options import Layer
from fcm_jax.pretrained.spec import (
    INPUT_SIZE,
    NO_FUSION,
    BackboneModule,
    BackboneSpec,
    Features,
    Fusion,
    Images,
    Params,
)

Padding: TypeAlias = tuple[tuple[int, int], tuple[int, int]]
"""(top, bottom), (left, right)."""

_UNPADDED: Padding = ((0, 0), (0, 0))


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
    """The descriptor is as VGG-16's. Borders are trimmed, so pool5 is stretched to fit."""

    stages: tuple[Stage, ...]
    widths: tuple[int, int] = (4096, 4096)
    layer: Layer = "fc6"
    first_kernel: ClassVar[tuple[str, ...]] = ("conv1", "kernel")

    @property
    def geometry(self) -> str:
        return json.dumps(cattrs.unstructure(self.stages, tuple[Stage, ...]))

    @nn.nowrap
    def with_geometry(self, geometry: str) -> Self:
        return self.clone(stages=cattrs.structure(json.loads(geometry), tuple[Stage, ...]))

    @nn.compact
    def __call__(self, images: Images, fusion: Fusion = NO_FUSION) -> Features:
        _, height, width, _ = images.shape
        mean = self.param("mean_image", nn.initializers.zeros, (INPUT_SIZE, INPUT_SIZE, 3))
        x = fusion.inputs(images - jax.image.resize(mean, (height, width, 3), "linear")[None])
        for number, stage in enumerate(self.stages, 1):
            (size, step, padding), name = stage.conv, f"conv{number}"
            conv = nn.Conv(stage.width, (size, size), step, padding, dtype=self.dtype, name=name)
            x = nn.relu(conv(x)).astype(jnp.float32)
            x = _normalise_responses(x, stage.norm) if stage.norm else x
            x = fusion.early(x) if number == 1 else x
            x = _max_pool(x, stage.pool) if stage.pool else x
        shape = (len(x), height // self.stride, width // self.stride, x.shape[-1])
        descriptor = fully_connected(x, self.layer, side=6, widths=self.widths)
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


def _normalise_responses(x: Float[Array, "B h w C"], norm: ResponseNorm) -> Float[Array, "B h w C"]:
    margins = ((norm.channels - 1) // 2, norm.channels // 2)
    squares = jnp.pad(x * x, ((0, 0), (0, 0), (0, 0), margins))
    energy = sum(squares[..., i : i + x.shape[-1]] for i in range(norm.channels))
    return x / (norm.offset + norm.scale * energy) ** norm.power


def _max_pool(x: Float[Array, "B H W C"], pool: Window) -> Float[Array, "B h w C"]:
    # A map smaller than the window is padded up to it, so that small pictures keep one cell.
    padding = [
        (before, max(after, pool.size - length - before))
        for length, (before, after) in zip(x.shape[1:3], pool.padding, strict=True)
    ]
    return max_pool(x, pool.size, pool.step, padding)


def _read(module: Chatfield, path: Path) -> tuple[Chatfield, Params]:
    """The weights, and the module with the padding and norms that the file states."""
    network = scipy.io.loadmat(path, simplify_cells=True)
    groups = _group_by_convolution(network["layers"])
    count = len(module.stages)
    if (width := np.size(groups[count + 1]["conv"]["weights"][1])) != module.widths[1]:
        raise ValueError(f"its fc7 has {width} units, not {module.widths[1]}")
    names = [f"conv{number + 1}" for number in range(count)]
    names += {"pool5": [], "fc6": ["fc6"], "fc7": ["fc6", "fc7"]}[module.layer]

    mean = np.asarray(network["meta"]["normalization"]["averageImage"], np.float32)
    params: Params = {"mean_image": np.broadcast_to(mean, (INPUT_SIZE, INPUT_SIZE, 3))}
    for index, name in enumerate(names):
        kernel, bias = (np.asarray(array, np.float32) for array in groups[index]["conv"]["weights"])
        kernel = kernel if index < count else kernel.reshape(-1, bias.size)
        params[name] = {"kernel": kernel, "bias": bias}
    stages = tuple(_as_stated(stage, groups[index]) for index, stage in enumerate(module.stages))
    return module.clone(stages=stages), params


def _group_by_convolution(layers: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Each convolution with the layers that follow it, by type."""
    groups: list[dict[str, Any]] = []
    for layer in layers:
        if layer["type"] == "conv":
            groups.append({})
        groups[-1]["lrn" if layer["type"] == "normalize" else layer["type"]] = layer
    return groups


def _as_stated(stage: Stage, group: dict[str, Any]) -> Stage:
    norm = pool = None
    if "lrn" in group:
        channels, *constants = map(float, group["lrn"]["param"])
        norm = ResponseNorm(int(channels), *constants)
    if "pool" in group:
        if group["pool"].get("method", "max") != "max":
            raise ValueError("it pools by another method than the maximum")
        pool = _window(group["pool"]["pool"], group["pool"])
    conv = _window(stage.conv.size, group["conv"])
    if conv.step != stage.conv.step:  # CNN-M and CNN-S have weights of the same shapes.
        raise ValueError(f"a convolution has stride {conv.step}, not {stage.conv.step}")
    return dataclasses.replace(stage, conv=conv, norm=norm, pool=pool)


def _window(size: Any, layer: dict[str, Any]) -> Window:
    top, bottom, left, right = map(int, np.broadcast_to(layer["pad"], 4))
    side, step = (int(np.unique(value).item()) for value in (size, layer["stride"]))
    return Window(side, step, ((top, bottom), (left, right)))


_ADDRESS = "https://www.vlfeat.org/matconvnet/models/imagenet-vgg-{}.mat"
_VARIANTS = {"f": Chatfield(CNN_F), "m": Chatfield(CNN_M), "s": Chatfield(CNN_S)}
# These differ from CNN-M in fc7 alone, so that is where they end.
_VARIANTS |= {f"m-{width}": Chatfield(CNN_M, (4096, width), "fc7") for width in (2048, 1024, 128)}
SPECS = tuple(
    BackboneSpec(f"cnn-{name}", module, _ADDRESS.format(name), _read, "for non-commercial use")
    for name, module in _VARIANTS.items()
)
