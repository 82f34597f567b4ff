"""The weights that come with the package, each with the records of its run beside it."""

import json
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import safetensors.numpy
from flax.traverse_util import flatten_dict, unflatten_dict

from fcm_jax.pretrained.spec import Params
from fcm_jax.runs.progress import LogLine

DEFAULT, SMALL = "shipped", "shipped-small"
FOLDER = Path(__file__).with_name("weights")
"""Holds a folder for each name."""
ANGULAR = FOLDER / "angular"
"""Runs name their angular stream by its digest, so an earlier one must stay, as `angular-N`."""
_HEAD = "head.safetensors"


def holds_head(folder: Path) -> bool:
    return (folder / _HEAD).is_file()


def read_head(folder: Path) -> tuple[Params, tuple[LogLine, ...]]:
    """The weights, and the validations of their run up to their step."""
    with safetensors.safe_open(folder / _HEAD, framework="numpy") as file:
        history = json.loads((file.metadata() or {}).get("history", "[]"))
    return unflatten_dict(safetensors.numpy.load_file(folder / _HEAD), sep="/"), tuple(history)


def write_head(folder: Path, params: Params, history: Sequence[LogLine]) -> None:
    weights = {name: np.asarray(w) for name, w in flatten_dict(params, sep="/").items()}
    (folder / _HEAD).write_bytes(safetensors.numpy.save(weights, {"history": json.dumps(history)}))
