"""The two halves of every model: `prepare` on the host, and a pure `apply`."""

import abc
import functools
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple, TypeAlias

import einops
import jax
import numpy as np
from jaxtyping import Array, Float, Int

from fcm_jax.inference.prediction import Cells
from fcm_jax.lightfield.types import Picture, Views
from fcm_jax.pretrained.layers import compiler_options
from fcm_jax.pretrained.spec import Params

Batch: TypeAlias = dict[str, Any]


class CellOutputs(NamedTuple):
    """Of each window of a batch. A patch is one cell, and has no y and x."""

    probabilities: Float[Array | np.ndarray, "B *yx outputs"]
    features: Float[Array | np.ndarray, "B *yx 256"] | None = None


class Windows(NamedTuple):
    """Equal squares that between them label a picture's cells. They reach past its border."""

    corners: Int[np.ndarray, "rows columns 2"]
    size: int
    cell: int

    def join(self, values: Float[Any, "B *yx C"], shape: tuple[int, ...]) -> Float[Any, "h w C"]:
        """The windows' cells as one grid over a picture of this shape."""
        rows, columns, _ = self.corners.shape
        blocks = values if values.ndim == 4 else values[:, None, None]
        grid = einops.rearrange(blocks[: rows * columns], "(i j) y x c -> (i y) (j x) c", i=rows)
        return grid[: -(-shape[0] // self.cell), : -(-shape[1] // self.cell)]


class ForwardPass(abc.ABC):
    """Prediction and evaluation run `prepare` and compile `apply`. Export traces both."""

    params: Params

    @abc.abstractmethod
    def prepare(self, views: Views | Sequence[Picture]) -> Iterator[Batch]:
        """Resizes and cuts the views to a few fixed shapes, and runs any frozen backbone."""

    @abc.abstractmethod
    def apply(self, params: Params, batch: Batch) -> CellOutputs:
        """A pure JAX function."""

    def windows(self, shape: tuple[int, ...]) -> Windows | None:
        """What the batches hold, in order. None if one batch holds the whole picture."""
        return None

    def cells(self, views: Views | Sequence[Picture], params: Params | None = None) -> Cells:
        """Class probabilities on a grid over the picture. Views are as `view_positions` lists."""
        outputs, shape = self.run(self.prepare(views), params), views[0].shape
        if windows := self.windows(shape):
            joined = jax.tree.map(lambda part: windows.join(part, shape), outputs)
            return Cells(joined.probabilities, joined.features, (windows.cell, windows.cell))
        probabilities, features = jax.tree.map(lambda part: part[0], outputs)
        rows, columns, _ = probabilities.shape
        return Cells(probabilities, features, (shape[0] / rows, shape[1] / columns))

    def run(self, batches: Iterable[Batch], params: Params | None = None) -> CellOutputs:
        """The outputs of all batches, on the host. `params` stand in for the model's own."""
        apply, own_params = self._compiled
        results = []
        for batch in batches:
            results.append(apply(params or own_params, batch))
            jax.block_until_ready(results[-2:-1])  # keeps the host one batch ahead, and no more
        return jax.tree.map(lambda *parts: np.concatenate(parts), *results)

    @functools.cached_property
    def _compiled(self) -> tuple[Callable[[Params, Batch], CellOutputs], Params]:
        return jax.jit(self.apply, compiler_options=compiler_options()), jax.device_put(self.params)
