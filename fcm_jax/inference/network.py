"""A network with its weights, run over patches or a whole picture in bounded memory."""

import dataclasses
import functools
import math
from collections.abc import Iterator, Sequence
from typing import Any

import jax
import numpy as np
from jaxtyping import Float, Int

from fcm_jax import cache
from fcm_jax.errors import InputError
from fcm_jax.inference.forward import Batch, CellOutputs, ForwardPass, Windows
from fcm_jax.inference.inputs import Inputs
from fcm_jax.lightfield.geometry import centre_of, select_views
from fcm_jax.lightfield.parallax import correct_view_axes, find_disorder
from fcm_jax.lightfield.types import LightField, Picture, Views
from fcm_jax.lightfield.windows import blending_matrix, resizing_matrix
from fcm_jax.models.backend import micro_batch_limit
from fcm_jax.models.base import FEATURES, Model
from fcm_jax.models.building import build_model
from fcm_jax.models.config import fixed_detail
from fcm_jax.pretrained import features
from fcm_jax.pretrained.features import FeatureExtractor
from fcm_jax.pretrained.spec import Params
from fcm_jax.runs import shipped
from fcm_jax.runs.stored import read_model

TILE = 12
"""Cells along a tile's side. All pictures are cut into such tiles: few compilations serve."""

NO_DETAIL = "--detail is for dense models on a frozen backbone. Leave it out."

_TILES_AT_ONCE = 3  # which share one transform of the gates' kernel
_PATCHES_AT_ONCE = 32
_BATCHES_DESCRIBED = 32  # whose frozen features are held at once
_SMALLEST_CONVERTED = 8  # features along a side of the patch


@dataclasses.dataclass(frozen=True, eq=False)
class Network(ForwardPass):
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
    ) -> CellOutputs:
        """The patch form on the patches of one scene whose top left corners are given."""
        outputs = self.run(self._batches(views, corners, self.module.config.patch_size))
        return jax.tree.map(lambda part: part[: len(corners)], outputs)

    def windows(self, shape: tuple[int, ...]) -> Windows | None:
        """Patches, centred on each cell in turn, or tiles.

        A tile reads all that its cells depend on, so no seam can show.
        """
        config = self.module.config
        if config.task == "patch":
            size = config.patch_size
            step = cell = size // 2
        elif config.reads_pixels:
            step, cell = TILE * config.cell, config.cell
            size = step + 2 * config.margin
        else:
            return None
        corners = np.moveaxis(np.mgrid[: shape[0] : step, : shape[1] : step], 0, -1)
        return Windows(corners + (step - size) // 2, size, cell)

    def prepare(self, views: Views | Sequence[Picture]) -> Iterator[Batch]:
        if windows := self.windows(views[0].shape):
            yield from self._batches(views, windows.corners.reshape(-1, 2), windows.size)
        elif self.extractor:
            context, local = self.extractor.of_scene(centre_of(views))
            batch = {"context": context[None], "local": local[None]}
            if digest := self.module.config.angular_stream:
                batch["angular"] = angular_features(digest, self.extractor, views)[None]
            yield batch

    def apply(self, params: Params, batch: Batch) -> CellOutputs:
        outputs: Any = self.module.apply({"params": params}, **batch)
        return CellOutputs(jax.nn.softmax(outputs.logits / self.temperature), outputs.features)

    def _batches(
        self, views: Views | Sequence[Picture], corners: Int[np.ndarray, "P 2"], size: int
    ) -> Iterator[Batch]:
        """The last batch repeats a window, to keep the compiled shape."""
        config = self.module.config
        wanted = _PATCHES_AT_ONCE if config.task == "patch" else min(_TILES_AT_ONCE, len(corners))
        if features.on_accelerator():  # all at once, in few shapes
            wanted = max(wanted, 2 ** math.ceil(math.log2(len(corners))))
        count = min(wanted, micro_batch_limit(config.memory(size)))
        places = np.pad(corners, ((0, 0), (1, 1)))  # of scene 0, not turned
        batches = np.pad(places, ((0, -len(places) % count), (0, 0)), "edge").reshape(-1, count, 4)
        for group in np.array_split(batches, math.ceil(len(batches) / _BATCHES_DESCRIBED)):
            inputs = Inputs(config, self.extractor, lambda _: views, group.reshape(-1, 4), size)
            yield from map(inputs.at, group)


@functools.cache
def open_stream(digest: str) -> Network:
    """The pretrained angular stream with these weights."""
    for stored in map(read_model, shipped.FOLDER.glob(f"{shipped.ANGULAR.name}*")):
        if stored.digest == digest:
            module = build_model(stored.config.model, len(stored.config.classes))
            return Network(module, stored.params)
    raise InputError("the model reads an angular stream that this release lacks. Upgrade fcm-jax.")


def nearest_views(light_field: LightField, centre: Picture) -> list[Picture]:
    """The eight views around `centre` in their true order, if the light field has them."""
    if min(light_field.shape[:2]) < 3 or find_disorder(light_field):
        return [centre]
    views = select_views(correct_view_axes(light_field, "auto")[0], 3)
    return [*views[:4], centre, *views[5:]]


def angular_features(
    digest: str, extractor: FeatureExtractor, views: Views | Sequence[Picture]
) -> Float[np.ndarray, "rows columns 256"]:
    """What 3x3 views show at each of the backbone's cells. One picture, even repeated, gives 0."""
    shape = views[0].shape[:2]
    grid = extractor.scene_grid(shape)
    if len(views) == 1 or np.array_equal(views[0], centre_of(views)):
        return np.zeros((*grid, FEATURES), np.float16)

    def compute() -> np.ndarray:
        cells = open_stream(digest).cells(views)
        return onto_grid(cells.features, cells.size[0], shape, grid).astype(np.float16)

    key = cache.digest(digest, jax.default_backend(), grid, *views) + ".features"
    return extractor.store.fetch_array(key, compute) if extractor.store else compute()


def onto_grid(
    values: Float[Any, "h w C"], cell: float, shape: tuple[int, ...], grid: tuple[int, ...]
) -> Float[Any, "rows columns C"]:
    """Blends cells of `cell` pixels at every pixel, and averages over each cell of another grid."""
    down, across = (
        resizing_matrix(pixels, new) @ blending_matrix((np.arange(pixels) + 0.5) / cell, old)
        for pixels, old, new in zip(shape, values.shape[:2], grid, strict=True)
    )
    return across @ (down @ values.reshape(len(values), -1)).reshape(-1, *values.shape[1:])
