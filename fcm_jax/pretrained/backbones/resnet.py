"""ResNet (He et al. 2016) as torchvision builds it, with batch-norm statistics held constant."""

import re
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from flax import linen as nn
from jaxtyping import Array, Float

from fcm_jax.pretrained.layers import centred_conv, max_pool
from fcm_jax.pretrained.spec import (
    NO_FUSION,
    BackboneModule,
    BackboneSpec,
    Features,
    Fusion,
    HubFile,
    Images,
    Params,
    standardise,
)
from fcm_jax.pretrained.torch_weights import Tensors, open_tensors


class ResNet(BackboneModule):
    """The descriptor is the mean of the last stage's map."""

    depths: tuple[int, ...]
    bottleneck: bool
    first_kernel: ClassVar[tuple[str, ...]] = ("stem", "conv", "kernel")

    @nn.compact
    def __call__(self, images: Images, fusion: Fusion = NO_FUSION) -> Features:
        x = nn.relu(
            _ConvNorm(64, 7, 2, self.dtype, name="stem")(fusion.inputs(standardise(images)))
        )
        x = max_pool(fusion.early(x), 3, 2, ((1, 1), (1, 1)))
        for stage, depth in enumerate(self.depths):
            for index in range(depth):
                step = 2 if stage and not index else 1
                name = f"block{stage + 1}_{index}"
                x = _Block(64 << stage, step, self.bottleneck, self.dtype, name=name)(x)
        return Features(x.mean(axis=(1, 2)), x)


class _Block(nn.Module):
    width: int
    step: int
    bottleneck: bool
    dtype: Any

    @nn.compact
    def __call__(self, x: Float[Array, "B H W C"]) -> Float[Array, "B h w c"]:
        if self.bottleneck:
            layers = [(self.width, 1, 1), (self.width, 3, self.step), (4 * self.width, 1, 1)]
        else:
            layers = [(self.width, 3, self.step), (self.width, 3, 1)]
        y = _ConvNorm(*layers[0], self.dtype, name="conv1")(x)
        for number, layer in enumerate(layers[1:], 2):
            y = _ConvNorm(*layer, self.dtype, name=f"conv{number}")(nn.relu(y))
        if y.shape != x.shape:
            x = _ConvNorm(y.shape[-1], 1, self.step, self.dtype, name="shortcut")(x)
        return nn.relu(x + y)


class _ConvNorm(nn.Module):
    """A convolution, then the scale and bias that batch norm comes to at test time."""

    width: int
    size: int
    step: int
    dtype: Any

    @nn.compact
    def __call__(self, x: Float[Array, "B H W C"]) -> Float[Array, "B h w c"]:
        options = {"use_bias": False, "dtype": self.dtype, "name": "conv"}
        x = centred_conv(self.width, self.size, self.step, **options)(x)
        scale = self.param("scale", nn.initializers.ones, (self.width,))
        bias = self.param("bias", nn.initializers.zeros, (self.width,))
        return x * scale[None, None, None] + bias[None, None, None]


class EarlyResNet(ResNet):
    """The first two stages, for patches so small that the other two would see a few positions."""

    stride: ClassVar[int] = 8


def _read_early(module: EarlyResNet, path: Path) -> tuple[EarlyResNet, Params]:
    _, params = _read(module.clone(depths=(2, 2, 2, 2)), path)
    return module, {k: v for k, v in params.items() if not k.startswith(("block3", "block4"))}


def _read(module: ResNet, path: Path) -> tuple[ResNet, Params]:
    with open_tensors(path, _timm_name) as file:
        params = {"stem": _read_conv_norm(file, "conv1", "bn1")}
        for stage, depth in enumerate(module.depths, 1):
            for index in range(depth):
                at = f"layer{stage}.{index}"
                names = {
                    f"conv{n}": (f"conv{n}", f"bn{n}")
                    for n in range(1, 4 if module.bottleneck else 3)
                }
                if index == 0 and (stage > 1 or module.bottleneck):
                    names["shortcut"] = ("downsample.0", "downsample.1")
                params[f"block{stage}_{index}"] = {
                    name: _read_conv_norm(file, f"{at}.{conv}", f"{at}.{norm}")
                    for name, (conv, norm) in names.items()
                }
    return module, params


def _read_conv_norm(file: Tensors, conv: str, norm: str) -> Params:
    scale = file[f"{norm}.weight"] / np.sqrt(file[f"{norm}.running_var"] + 1e-5)
    bias = file[f"{norm}.bias"] - file[f"{norm}.running_mean"] * scale
    return {"conv": {"kernel": file.kernel(conv)}, "scale": scale, "bias": bias}


def _timm_name(name: str) -> str:
    """What timm and torchvision call a tensor that transformers may have named."""
    name = name.removeprefix("resnet.")
    name = re.sub(r"^encoder\.stages\.(\d)\.layers", lambda m: f"layer{int(m[1]) + 1}", name)
    name = name.replace("embedder.embedder", "layer.0")
    name = re.sub(r"layer\.(\d)\.convolution", lambda m: f"conv{int(m[1]) + 1}", name)
    name = re.sub(r"layer\.(\d)\.normalization", lambda m: f"bn{int(m[1]) + 1}", name)
    name = name.replace("shortcut.convolution", "downsample.0")
    return name.replace("shortcut.normalization", "downsample.1")


_18 = HubFile("timm/resnet18.a1_in1k", "491b427b45c94c7fb0e78b5474cc919aff584bbf")
_50 = HubFile("microsoft/resnet-50", "34c2154c194f829b11125337b98c8f5f9965ff19")
SPECS = (
    BackboneSpec("resnet-18", ResNet((2, 2, 2, 2), bottleneck=False), _18, _read, "Apache-2.0"),
    BackboneSpec("resnet-18-early", EarlyResNet((2, 2), False), _18, _read_early, "Apache-2.0"),
    BackboneSpec("resnet-50", ResNet((3, 4, 6, 3), bottleneck=True), _50, _read, "Apache-2.0"),
)
