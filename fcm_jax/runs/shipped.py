"""The model that comes with the package: a dense head, with the records of a run beside it."""

from pathlib import Path

import numpy as np
import safetensors.numpy
from flax.traverse_util import flatten_dict, unflatten_dict

from fcm_jax.pretrained.spec import Params

NAME = "shipped"
FOLDER = Path(__file__).with_name("weights")
NOTE = (
    "The shipped model reads the central view only: no labelled real light fields were at hand "
    "to train it on."
)
_HEAD = "head.safetensors"


def holds_head(folder: Path) -> bool:
    return (folder / _HEAD).is_file()


def read_head(folder: Path) -> Params:
    return unflatten_dict(safetensors.numpy.load_file(folder / _HEAD), sep="/")


def write_head(folder: Path, params: Params) -> None:
    weights = {name: np.asarray(w) for name, w in flatten_dict(params, sep="/").items()}
    (folder / _HEAD).write_bytes(safetensors.numpy.save(weights))
