"""Reads tensors as PyTorch names and lays them out, from a safetensors file."""

import contextlib
import re
from collections.abc import Callable, Iterator, Sequence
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

    def rows(self, name: str, indices: Sequence[int]) -> np.ndarray:
        """Some rows of a large table, without reading the rest."""
        self.unread.discard(name)
        table = self._file.get_slice(self._names[name])
        return np.concatenate([table[i : i + 1] for i in indices], dtype=np.float32)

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
def open_tensors(
    path: Path, rename: Callable[[str], str] = str, part: str = ""
) -> Iterator[Tensors]:
    """The tensors whose names start with `part`. Raises ValueError if layers are left unread."""
    with safetensors.safe_open(path, framework="numpy") as file:
        names = [name for name in file.keys() if name.startswith(part)]  # noqa: SIM118
        tensors = Tensors(file, {rename(name.removeprefix(part)): name for name in names})
        yield tensors
    # A deeper network has all the tensors of a shallower one, and would run without complaint.
    if extra := sorted(name for name in tensors.unread if not _UNUSED.search(name)):
        raise ValueError(f"it has more layers, such as {extra[0]}")
