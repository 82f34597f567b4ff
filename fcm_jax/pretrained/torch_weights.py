"""Reads tensors as PyTorch names and lays them out, from a safetensors file."""

import contextlib
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import safetensors

from fcm_jax.pretrained.spec import Params

_UNUSED = re.compile(r"^(classifier|fc|head|pre_logits)\.|(mask_token|num_batches_tracked)$")


class Tensors:
    """Gives the tensor of a name, and raises KeyError if there is none."""

    def __init__(self, file: Any, names: dict[str, str]) -> None:
        self._file, self._names, self.unread = file, names, set(names)

    def __getitem__(self, name: str) -> np.ndarray:
        self.unread.discard(name)
        return np.asarray(self._file.get_tensor(self._names[name]), np.float32)

    def kernel(self, name: str) -> np.ndarray:
        """[out, in, ...window] becomes [...window, in, out]."""
        return np.moveaxis(self[f"{name}.weight"], (0, 1), (-1, -2))

    def conv(self, name: str) -> Params:
        return {"kernel": self.kernel(name), "bias": self[f"{name}.bias"]}

    def dense(self, name: str) -> Params:
        """A linear layer, or a convolution that is applied to one flattened window."""
        kernel = self.kernel(name)
        return {"kernel": kernel.reshape(-1, kernel.shape[-1]), "bias": self[f"{name}.bias"]}

    def layer_norm(self, name: str) -> Params:
        return {"scale": self[f"{name}.weight"], "bias": self[f"{name}.bias"]}


@contextlib.contextmanager
def open_tensors(path: Path, rename: Callable[[str], str] = str) -> Iterator[Tensors]:
    """Raises ValueError at the end if the file has layers that were not read."""
    with safetensors.safe_open(path, framework="numpy") as file:
        tensors = Tensors(file, {rename(name): name for name in file.keys()})  # noqa: SIM118
        yield tensors
    # A deeper network has all the tensors of a shallower one, and would run without complaint.
    if extra := sorted(name for name in tensors.unread if not _UNUSED.search(name)):
        raise ValueError(f"it has more layers, such as {extra[0]}")
