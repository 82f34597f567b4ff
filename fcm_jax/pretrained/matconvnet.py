"""Reads CNN-F, M and S from the files that MatConvNet publishes."""

import dataclasses
from pathlib import Path
from typing import Any

import numpy as np
import scipy.io

from fcm_jax.models.backbones import INPUT_SIZE
from fcm_jax.models.backbones.vgg import Chatfield, ResponseNorm, Stage, Window
from fcm_jax.pretrained.conversion import Params


def read_matconvnet(module: Chatfield, path: Path) -> tuple[Chatfield, Params]:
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
