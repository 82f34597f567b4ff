"""From a model's settings to its module, and from one model's weights to another's."""

from collections.abc import Sequence

import jax
import numpy as np
from flax.traverse_util import flatten_dict, unflatten_dict
from jaxtyping import Float

from fcm_jax.errors import InputError
from fcm_jax.lightfield.types import OTHER_NAME
from fcm_jax.models.base import Model
from fcm_jax.models.config import ModelConfig, Precision
from fcm_jax.pretrained.backbones import build_backbone, trunk_layer
from fcm_jax.pretrained.spec import BackboneModule, Params
from fcm_jax.text import normalize_name


def output_names(config: ModelConfig, classes: Sequence[str]) -> tuple[str, ...]:
    """What each logit stands for. A dense model's indices are label ids."""
    return (OTHER_NAME, *classes) if config.task == "segment" else tuple(classes)


def build_model(
    config: ModelConfig, outputs: int, *, precision: Precision = "float32", paper_init: bool = False
) -> Model:
    """The network, without weights."""
    spec = config.spec
    module = spec.dense if config.task == "segment" else spec.patch
    assert module and issubclass(module, Model)
    dtype = "float32" if precision == "int8" else precision  # int8 is for a frozen backbone
    backbone = _trunk(config).clone(dtype=dtype) if spec.backbone == "fine-tuned" else None
    return module(config, outputs, dtype, paper_init, backbone)


def count_parameters(params: Params) -> int:
    return sum(leaf.size for leaf in jax.tree.leaves(params))


def carry_over(
    fresh: Params,
    trained: Params,
    names: Sequence[str],
    trained_names: Sequence[str],
    likeness: Float[np.ndarray, "trained_names names"] | None = None,
) -> Params:
    """`fresh` with every weight that `trained` has, and the classifier's columns matched by name.

    A new class gets the mean of the old columns, weighted by their `likeness` to it if given.
    """
    old, known = len(trained_names), [normalize_name(name) for name in trained_names]
    mixture = np.full((old, len(names)), 1 / old) if likeness is None else likeness.copy()
    for column, name in enumerate(map(normalize_name, names)):
        if name in known:
            mixture[:, column] = np.arange(old) == known.index(name)
    merged = flatten_dict(fresh)
    for path, weight in flatten_dict(trained).items():
        if path[0].startswith("classify"):
            weight = (weight @ mixture).astype(weight.dtype)
        if path in merged:
            merged[path] = weight
    return unflatten_dict(merged)


def _trunk(config: ModelConfig) -> BackboneModule:
    """The backbone without fully connected layers, which take no input as small as a patch."""
    module = build_backbone(str(config.backbone), trunk_layer(str(config.backbone)))
    if not module.convolutional:
        raise InputError(
            f"--model {config.name} needs a convolutional backbone, and {config.backbone} is not "
            "one. Use vgg-16, resnet-18 or resnet-50."
        )
    if config.patch_size % module.stride:
        raise InputError(f"{config.backbone} needs a --patch-size that {module.stride} divides.")
    return module.with_geometry(config.backbone_geometry) if config.backbone_geometry else module
