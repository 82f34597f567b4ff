"""A network with its weights, run over patches or a whole picture in bounded memory."""

import dataclasses
import functools
import math
from collections.abc import Sequence
from typing import Any

import einops
import jax
import numpy as np
import scipy.special
from jaxtyping import Int

from fcm_jax.errors import InputError
from fcm_jax.inference.inputs import Inputs
from fcm_jax.inference.prediction import Cells
from fcm_jax.lightfield.types import Picture, Views
from fcm_jax.models.backend import micro_batch_limit
from fcm_jax.models.base import Model, Outputs
from fcm_jax.models.building import build_model
from fcm_jax.models.config import fixed_detail
from fcm_jax.pretrained.features import FeatureExtractor
from fcm_jax.pretrained.layers import compiler_options
from fcm_jax.pretrained.spec import Params

TILE = 12
"""Cells along a tile's side. All pictures are cut into such tiles: few compilations serve."""

NO_DETAIL = "--detail is for dense models on a frozen backbone. Leave it out."

_TILES_AT_ONCE = 3  # which share one transform of the gates' kernel
_LARGEST_CHUNK = 32
_PATCHES_AT_ONCE = 256
_SMALLEST_CONVERTED = 8  # features along a side of the patch


@dataclasses.dataclass(frozen=True, eq=False)
class Network:
    module: Model
    params: Params = dataclasses.field(repr=False)
    extractor: FeatureExtractor | None = None
    temperature: float = 1.0
    """Divides the logits of maps, so that probabilities are as high as they are right."""

    def at_detail(self, cells: int | None) -> "Network":
        """With this many of the frozen backbone's cells along a picture's longer side."""
        if cells is None:
            return self
        if not self.extractor or self.module.config.task != "segment":
            raise InputError(NO_DETAIL)
        extractor = dataclasses.replace(self.extractor, detail=fixed_detail(cells))
        return dataclasses.replace(self, extractor=extractor)

    def for_maps(self, convert: bool | None = None) -> "Network":
        """The form that labels whole pictures: the dense one, if the same weights serve it.

        Unless `convert` says otherwise, small patches stay patches: nearly all of their features
        were learnt against zero padding, which the dense form lacks, and sliding them costs little.
        """
        config = self.module.config
        if convert is None:
            convert = config.patch_size // config.stride >= _SMALLEST_CONVERTED
        if not (convert and config.spec.converts):
            return self
        dense = build_model(dataclasses.replace(config, task="segment"), self.module.outputs)
        return dataclasses.replace(self, module=dense)

    def classify(
        self, views: Views | Sequence[Picture], corners: Int[np.ndarray, "P 2"]
    ) -> Outputs:
        """The patch form on the patches of one scene whose top left corners are given."""
        config = self.module.config
        limit = micro_batch_limit(config.memory(config.patch_size))
        return self._run(views, corners, config.patch_size, min(limit, _LARGEST_CHUNK))

    def cells(self, views: Views | Sequence[Picture]) -> Cells:
        """Outputs on a regular grid over the whole picture."""
        config, (height, width) = self.module.config, views[0].shape[:2]
        size: tuple[float, float]
        if config.task == "patch":
            step = config.patch_size // 2
            outputs, size = self.slide(views, step), (step, step)
        elif self.extractor and not config.reads_pixels:
            context, local = self.extractor.of_scene(views[0])
            batched = self._apply({"context": context[None], "local": local[None]})
            outputs = Outputs(*(np.asarray(part)[0] for part in batched))
            size = height / local.shape[0], width / local.shape[1]
        else:
            outputs, size = self._tile(views), (config.cell, config.cell)
        probabilities = scipy.special.softmax(outputs.logits / self.temperature, -1)
        return Cells(probabilities, np.asarray(outputs.features), size)

    def slide(self, views: Views | Sequence[Picture], step: int) -> Outputs:
        """The patch form, centred on each cell in turn."""
        grid = _grid(views, step)
        corners = grid.reshape(-1, 2) + (step - self.module.config.patch_size) // 2
        groups = np.array_split(corners, math.ceil(len(corners) / _PATCHES_AT_ONCE))
        parts = zip(*(self.classify(views, group) for group in groups), strict=True)
        return Outputs(*(np.concatenate(part).reshape(*grid.shape[:2], -1) for part in parts))

    def _tile(self, views: Views | Sequence[Picture]) -> Outputs:
        """The dense form. A tile reads all that its cells depend on, so no seam can show."""
        cell, margin = self.module.config.cell, self.module.config.margin
        grid, (rows, columns, _) = _grid(views, TILE * cell), _grid(views, cell).shape
        corners, size = grid.reshape(-1, 2) - margin, TILE * cell + 2 * margin
        fit = micro_batch_limit(self.module.config.memory(size))
        tiles = self._run(views, corners, size, min(_TILES_AT_ONCE, fit, len(corners)))
        joined = (einops.rearrange(x, "(i j) y x c -> (i y) (j x) c", i=len(grid)) for x in tiles)
        return Outputs(*(part[:rows, :columns] for part in joined))

    def _run(
        self,
        views: Views | Sequence[Picture],
        corners: Int[np.ndarray, "P 2"],
        size: int,
        chunk: int,
    ) -> Outputs:
        places = np.pad(corners, ((0, 0), (1, 1)))  # of scene 0, not turned
        inputs = Inputs(self.module.config, self.extractor, lambda _: views, places, size)
        # The last chunk repeats a window to keep the compiled shape; the surplus is dropped.
        padded = np.pad(places, ((0, -len(places) % chunk), (0, 0)), mode="edge")
        results = []
        for part in padded.reshape(-1, chunk, 4):
            results.append(self._apply(inputs.at(part)))
            jax.block_until_ready(results[-2:-1])  # keeps the host one chunk ahead, and no more
        parts = zip(*jax.device_get(results), strict=True)
        return Outputs(*(np.concatenate(part)[: len(places)] for part in parts))

    def _apply(self, inputs: dict[str, Any]) -> Outputs:
        """Returns before the device has finished."""
        return _compiled(self.module)(self.params, inputs)


def _grid(views: Views | Sequence[Picture], step: int) -> Int[np.ndarray, "rows columns 2"]:
    """The top left corners of squares that cover the picture."""
    height, width = views[0].shape[:2]
    return np.moveaxis(np.mgrid[:height:step, :width:step], 0, -1)


@functools.cache
def _compiled(module: Model) -> Any:
    return jax.jit(
        lambda params, inputs: module.apply({"params": params}, **inputs),
        compiler_options=compiler_options(),
    )
