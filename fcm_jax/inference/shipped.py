"""The model that comes with the package: a dense head over a backbone that is fetched once."""

import dataclasses
import json
from pathlib import Path

import jax
import numpy as np
import safetensors.numpy
from flax.traverse_util import flatten_dict, unflatten_dict

from fcm_jax.inference.network import Network, load_appearance
from fcm_jax.models.config import ModelConfig

HEAD = Path(__file__).with_name("weights") / "head.safetensors"
SHIPPED_NOTE = (
    "The shipped model reads the central view only: no labelled real light fields were at hand "
    "to train it on."
)


def load_shipped(path: Path = HEAD) -> Network:
    with safetensors.safe_open(path, "numpy") as file:
        card = json.loads(file.metadata()["card"])
    params = unflatten_dict(safetensors.numpy.load_file(path), sep="/")
    config = ModelConfig(**card["model"])
    appearance = load_appearance(config, card["backbone_fingerprint"])
    return Network(config, tuple(card["names"]), jax.device_put(params), appearance)


def save_head(network: Network, path: Path = HEAD) -> None:
    """Writes what `load_shipped` reads."""
    card = {
        "model": dataclasses.asdict(network.config),
        "names": network.names,
        "backbone_fingerprint": network.appearance and network.appearance.backbone.fingerprint,
    }
    weights = {k: np.asarray(v) for k, v in flatten_dict(network.params, sep="/").items()}
    safetensors.numpy.save_file(weights, path, {"card": json.dumps(card)})
