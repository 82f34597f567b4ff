"""A backbone with its published weights. There is no way to get one with random weights."""

import dataclasses
import re
import zlib
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import safetensors
from flax.traverse_util import flatten_dict
from scipy.io.matlab import MatReadError

from fcm_jax.errors import InputError
from fcm_jax.models.backbones import INPUT_SIZE, BackboneModule, Layer, build_backbone
from fcm_jax.models.backbones.vgg import Chatfield
from fcm_jax.pretrained import conversion
from fcm_jax.pretrained.cache import file_digest
from fcm_jax.pretrained.conversion import Params
from fcm_jax.pretrained.matconvnet import read_matconvnet
from fcm_jax.pretrained.sources import find_weights

# What a file of another kind, or of another network, raises as it is read.
_WRONG_FILE = (LookupError, TypeError, ValueError, NotImplementedError)
_DAMAGED_FILE = (OSError, zlib.error, MatReadError, safetensors.SafetensorError)
_UNUSED = re.compile(r"^(classifier|fc|head|pre_logits)\.|(mask_token|num_batches_tracked)$")


@dataclasses.dataclass(frozen=True, eq=False)
class Backbone:
    """Use as `module.apply({"params": params}, images)`."""

    name: str
    module: BackboneModule
    params: Params = dataclasses.field(repr=False)
    fingerprint: str
    """The SHA-256 of the weights file."""


def load_backbone(name: str, weights: Path | None = None, layer: Layer | None = None) -> Backbone:
    """Loads a backbone from `weights` (a file or its folder), a cached copy, or the model hub."""
    module = build_backbone(name, layer)
    path = find_weights(name, weights)
    try:
        if isinstance(module, Chatfield):
            module, params = read_matconvnet(module, path)
        else:
            params = _read_safetensors(module, path)
        _check(module, params)
    except (*_WRONG_FILE, *_DAMAGED_FILE) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else str(error)
        raise InputError(
            f"{path} does not hold the weights of {name}: {cause}. "
            "Name the backbone that it belongs to, or delete it and fetch it again."
        ) from error
    return Backbone(name, module, jax.device_put(params), file_digest(path))


def _read_safetensors(module: BackboneModule, path: Path) -> Params:
    with safetensors.safe_open(path, framework="numpy") as file:
        names = conversion.standard_names(file.keys())
        unread = set(names)

        def read(name: str) -> np.ndarray:
            unread.discard(name)
            return np.asarray(file.get_tensor(names[name]), np.float32)

        params = conversion.convert(module, read)
    # A deeper network has all the tensors of a shallower one, and would run without complaint.
    if extra := sorted(name for name in unread if not _UNUSED.search(name)):
        raise ValueError(f"it has more layers, such as {extra[0]}")
    return params


def _check(module: BackboneModule, params: Params) -> None:
    images = jax.ShapeDtypeStruct((1, INPUT_SIZE, INPUT_SIZE, 3), jnp.uint8)
    expected = jax.eval_shape(lambda x: module.init(jax.random.key(0), x), images)["params"]
    found = flatten_dict(params, sep="/")
    for name, wanted in flatten_dict(expected, sep="/").items():
        if found[name].shape != wanted.shape:
            raise ValueError(f"{name} has shape {found[name].shape}, not {wanted.shape}")
        if not np.isfinite(found[name]).all():
            raise ValueError(f"{name} is not finite")
