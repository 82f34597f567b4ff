"""Turns tensors as PyTorch names and lays them out into the backbones' parameters."""

import re
from collections.abc import Callable, Iterable
from typing import Any, TypeAlias

import numpy as np

from fcm_jax.models.backbones.dinov2 import DinoV2
from fcm_jax.models.backbones.interface import BackboneModule
from fcm_jax.models.backbones.resnet import ResNet
from fcm_jax.models.backbones.vgg import Vgg16

Params: TypeAlias = dict[str, Any]
Read: TypeAlias = Callable[[str], np.ndarray]
"""Gives the tensor of a name, and raises KeyError if there is none."""


def convert(module: BackboneModule, read: Read) -> Params:
    """The parameters of a backbone from the model hub."""
    match module:
        case DinoV2():
            return _dinov2(module, read)
        case ResNet():
            return _resnet(module, read)
        case Vgg16():
            return _vgg(module, read)
    raise TypeError(f"no conversion is known for {type(module).__name__}")


def standard_names(stored: Iterable[str]) -> dict[str, str]:
    """Maps the names read here to those in a file, which transformers spells its own way."""
    return {_standard_name(name): name for name in stored}


def _dinov2(module: DinoV2, read: Read) -> Params:
    """From the names of transformers' `Dinov2Model`."""
    positions = read("embeddings.position_embeddings")[0]
    side = round((len(positions) - 1) ** 0.5)
    return {
        "class_token": read("embeddings.cls_token")[0, 0] + positions[0],
        "positions": positions[1:].reshape(side, side, -1),
        "embed": _dense(read, "embeddings.patch_embeddings.projection"),
        "norm": _layer_norm(read, "layernorm"),
        **{
            f"block{i}": _transformer_block(read, f"encoder.layer.{i}") for i in range(module.depth)
        },
    }


def _resnet(module: ResNet, read: Read) -> Params:
    """From the names of timm and torchvision; see `standard_names` for those of transformers."""
    params = {"stem": _conv_norm(read, "conv1", "bn1")}
    for stage, depth in enumerate(module.depths, 1):
        for index in range(depth):
            at = f"layer{stage}.{index}"
            block = {
                f"conv{n}": _conv_norm(read, f"{at}.conv{n}", f"{at}.bn{n}")
                for n in range(1, 4 if module.bottleneck else 3)
            }
            if index == 0 and (stage > 1 or module.bottleneck):
                block["shortcut"] = _conv_norm(read, f"{at}.downsample.0", f"{at}.downsample.1")
            params[f"block{stage}_{index}"] = block
    return params


def _vgg(module: Vgg16, read: Read) -> Params:
    """From timm's names, which number ReLUs and poolings along with the convolutions."""
    stages = [(0, 2), (5, 7), (10, 12, 14), (17, 19, 21), (24, 26, 28)]
    params = {
        f"conv{stage}_{index}": {
            "kernel": _kernel(read, f"features.{number}"),
            "bias": read(f"features.{number}.bias"),
        }
        for stage, numbers in enumerate(stages, 1)
        for index, number in enumerate(numbers, 1)
    }
    if module.layer != "pool5":
        params["fc6"] = _dense(read, "pre_logits.fc1")
    if module.layer == "fc7":
        params["fc7"] = _dense(read, "pre_logits.fc2")
    return params


def _standard_name(name: str) -> str:
    name = re.sub(r"^(resnet|dinov2)\.", "", name)
    name = re.sub(r"^encoder\.stages\.(\d)\.layers", lambda m: f"layer{int(m[1]) + 1}", name)
    name = name.replace("embedder.embedder", "layer.0")
    name = re.sub(r"layer\.(\d)\.convolution", lambda m: f"conv{int(m[1]) + 1}", name)
    name = re.sub(r"layer\.(\d)\.normalization", lambda m: f"bn{int(m[1]) + 1}", name)
    name = name.replace("shortcut.convolution", "downsample.0")
    return name.replace("shortcut.normalization", "downsample.1")


def _transformer_block(read: Read, at: str) -> Params:
    qkv = [_dense(read, f"{at}.attention.attention.{part}") for part in ("query", "key", "value")]

    def scaled(name: str, number: int) -> Params:
        scale = read(f"{at}.layer_scale{number}.lambda1")
        return {key: value * scale for key, value in _dense(read, f"{at}.{name}").items()}

    return {
        "norm1": _layer_norm(read, f"{at}.norm1"),
        "qkv": {key: np.concatenate([part[key] for part in qkv], axis=-1) for key in qkv[0]},
        "project": scaled("attention.output.dense", 1),
        "norm2": _layer_norm(read, f"{at}.norm2"),
        "expand": _dense(read, f"{at}.mlp.fc1"),
        "contract": scaled("mlp.fc2", 2),
    }


def _kernel(read: Read, name: str) -> np.ndarray:
    """[out, in, ...window] becomes [...window, in, out]."""
    return np.moveaxis(read(f"{name}.weight"), (0, 1), (-1, -2))


def _dense(read: Read, name: str) -> Params:
    """A linear layer, or a convolution that is applied to one flattened window."""
    kernel = _kernel(read, name)
    return {"kernel": kernel.reshape(-1, kernel.shape[-1]), "bias": read(f"{name}.bias")}


def _layer_norm(read: Read, name: str) -> Params:
    return {"scale": read(f"{name}.weight"), "bias": read(f"{name}.bias")}


def _conv_norm(read: Read, conv: str, norm: str) -> Params:
    scale = read(f"{norm}.weight") / np.sqrt(read(f"{norm}.running_var") + 1e-5)
    bias = read(f"{norm}.bias") - read(f"{norm}.running_mean") * scale
    return {"conv": {"kernel": _kernel(read, conv)}, "scale": scale, "bias": bias}
