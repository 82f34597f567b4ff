"""A backbone with its published weights. There is no way to get one with random weights."""

import dataclasses
import logging
import zlib
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import safetensors
from flax.traverse_util import flatten_dict
from scipy.io.matlab import MatReadError

from fcm_jax import storage
from fcm_jax.errors import InputError
from fcm_jax.pretrained import quantization
from fcm_jax.pretrained.backbones import BACKBONES, build_backbone, split_joined
from fcm_jax.pretrained.options import JOIN_MARK, BackbonePrecision, Layer
from fcm_jax.pretrained.sources import find_weights
from fcm_jax.pretrained.spec import INPUT_SIZE, BackboneModule, Params

log = logging.getLogger(__name__)

# What a file of another kind, or of another network, raises as it is read.
_WRONG_FILE = (LookupError, TypeError, ValueError, NotImplementedError)
_DAMAGED_FILE = (OSError, zlib.error, MatReadError, safetensors.SafetensorError)


@dataclasses.dataclass(frozen=True, eq=False)
class Backbone:
    """Use as `module.apply({"params": params}, images)`."""

    name: str
    module: BackboneModule
    params: Params = dataclasses.field(repr=False)
    fingerprint: str
    """The SHA-256 of the weights file. Empty for one whose features are never cached or stored."""
    precision: BackbonePrecision = "float32"


def load_backbone(
    name: str,
    weights: Path | None = None,
    layer: Layer | None = None,
    precision: BackbonePrecision = "float32",
    hashed: bool = True,
) -> Backbone:
    """Loads a backbone from `weights` (a file or its folder), a cached copy, or the model hub."""
    module = build_backbone(name, layer)
    if precision == "int8" and not module.int8_layers:
        raise InputError(f"{name} has no int8 form. Leave out --precision, or use a transformer.")
    path = find_weights(name, weights)
    with ThreadPoolExecutor(1) as pool:
        fingerprint = pool.submit(lambda: storage.sha256(path) if hashed else "")
        try:
            module, params = BACKBONES[name].read(module, path)
            _check(module, params)
        except (*_WRONG_FILE, *_DAMAGED_FILE) as error:
            cause = f"it lacks {error}" if isinstance(error, KeyError) else str(error)
            raise InputError(
                f"{path} does not hold the weights of {name}: {cause}. "
                "Name the backbone that it belongs to, or delete it and fetch it again."
            ) from error
        params = jax.device_put(params)
    if precision == "int8":
        params = quantization.quantize(params, module.int8_layers)
        if not quantization.is_faster():
            log.warning(
                f"int8 is little or no faster than float32 here, with JAX {jax.__version__}. "
                "It pays with JAX 0.12 or later, on a processor with VNNI."
            )
    return Backbone(name, module, params, fingerprint.result(), precision)


def load_joined(
    names: str,
    weights: Path | None = None,
    layer: Layer | None = None,
    precision: BackbonePrecision = "float32",
) -> tuple[Backbone, ...]:
    """The backbones of a name such as "dinov2-base+siglip2-base"."""
    return tuple(load_backbone(n, weights, at, precision) for n, at in split_joined(names, layer))


def joined_fingerprint(backbones: Sequence[Backbone]) -> str:
    return JOIN_MARK.join(backbone.fingerprint for backbone in backbones)


def _check(module: BackboneModule, params: Params) -> None:
    images = jax.ShapeDtypeStruct((1, INPUT_SIZE, INPUT_SIZE, 3), jnp.uint8)
    expected = jax.eval_shape(lambda x: module.init(jax.random.key(0), x), images)["params"]
    found = flatten_dict(params, sep="/")
    for name, wanted in flatten_dict(expected, sep="/").items():
        if found[name].shape != wanted.shape:
            raise ValueError(f"{name} has shape {found[name].shape}, not {wanted.shape}")
        if not np.isfinite(found[name]).all():
            raise ValueError(f"{name} is not finite")
