"""A backbone's descriptors of a picture, and how those of its samples become one."""

import functools
from collections.abc import Callable
from typing import Literal, TypeAlias, cast

import jax
import numpy as np
from jaxtyping import Float

from fcm_jax.lightfield.types import Picture
from fcm_jax.models.backbones import BackboneModule, Features
from fcm_jax.models.backbones.interface import Images
from fcm_jax.pretrained.cache import ArrayCache, content_key
from fcm_jax.pretrained.conversion import Params
from fcm_jax.pretrained.samples import Augmentation, samples
from fcm_jax.pretrained.weights import Backbone

Pooling: TypeAlias = Literal["separate", "sum", "max", "stack"]

# Raise it when the samples or a backbone's output change, so that no old descriptor is served.
_DESCRIPTOR_VERSION = 1


def extract(backbone: Backbone, images: Images) -> Features:
    """The backbone's forward pass, compiled once for each shape."""
    return _apply(backbone.module, backbone.params, images)


def describe(
    backbone: Backbone, picture: Picture, augmentation: Augmentation = "none", grey: bool = False
) -> Float[np.ndarray, "samples D"]:
    """The descriptor of each sample, not normalised."""
    # One at a time: on a CPU batches are no faster, and memory stays that of one sample.
    pending = [
        extract(backbone, sample[None]).descriptor
        for sample in samples(picture, backbone.module, augmentation, grey)
    ]
    return np.concatenate(pending)


def describe_cached(
    backbone: Backbone,
    digest: str,
    load: Callable[[], Picture],
    augmentation: Augmentation = "none",
    grey: bool = False,
) -> Float[np.ndarray, "samples D"]:
    """`describe` for the picture whose `content_key` is `digest`, loaded only if it is new."""
    network = (backbone.name, getattr(backbone.module, "layer", None), backbone.fingerprint)
    key = content_key(_DESCRIPTOR_VERSION, *network, digest, augmentation, grey)
    return ArrayCache("descriptors").fetch(
        key, lambda: describe(backbone, load(), augmentation, grey)
    )


def pool(
    descriptors: Float[np.ndarray, "*pictures samples D"], pooling: Pooling
) -> Float[np.ndarray, "*pictures rows E"]:
    """Unit vectors for an SVM: one per sample if `separate`, else one per picture."""
    rows = _unit(descriptors)
    match pooling:
        case "separate":
            return rows
        case "sum":
            return _unit(rows.sum(axis=-2, keepdims=True))
        case "max":
            return _unit(rows.max(axis=-2, keepdims=True))
        case "stack":
            return _unit(rows.reshape(*rows.shape[:-2], 1, -1))


def _unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-12)


@functools.partial(jax.jit, static_argnums=0)
def _apply(module: BackboneModule, params: Params, images: Images) -> Features:
    return cast(Features, module.apply({"params": params}, images))
