"""What a model reads at a window's place: views, frozen features, or both."""

import dataclasses
import math
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np
from jaxtyping import Float, Int, UInt8

from fcm_jax import cache
from fcm_jax.errors import InputError
from fcm_jax.lightfield.geometry import centre_of, transform_plane
from fcm_jax.lightfield.types import Picture, Views
from fcm_jax.lightfield.windows import blending_matrix, cut_window
from fcm_jax.models.config import ModelConfig, Precision
from fcm_jax.pretrained.backbones import trunk_layer
from fcm_jax.pretrained.features import FeatureExtractor, SceneFeatures
from fcm_jax.pretrained.options import BackbonePrecision
from fcm_jax.pretrained.weights import Backbone, load_backbone
from fcm_jax.workers import with_progress

Places: TypeAlias = Int[np.ndarray, "... 4"]
"""Scene index, top, left and symmetry."""

_ALIGNMENT = 64  # bytes


def open_backbone(model: ModelConfig, precision: Precision) -> Backbone | None:
    """With its published weights, if the model has one."""
    if precision == "int8" and not model.reads_features:
        raise InputError("--precision int8 is for a frozen backbone, and this model has none.")
    if not model.backbone:
        return None
    frozen: BackbonePrecision = "int8" if precision == "int8" else "float32"
    return load_backbone(model.backbone, None, trunk_layer(model.backbone), frozen)


def make_extractor(
    model: ModelConfig, backbone: Backbone, store: cache.Cache | None
) -> FeatureExtractor:
    """Describes pictures as this model's frozen backbone does."""
    if model.spec.detail:
        backbone = dataclasses.replace(backbone, module=backbone.module.with_earlier_block())
    return FeatureExtractor(backbone, store, model.spec.detail)


class Inputs:
    """The keyword arguments of a model, for square windows of some scenes.

    Frozen features are computed once, when this is made: of each window in `windows` for a patch
    model, and of each scene that they lie in for a dense one.
    """

    def __init__(
        self,
        model: ModelConfig,
        extractor: FeatureExtractor | None,
        views: Callable[[int], Views | Sequence[Picture]],
        windows: Int[np.ndarray, "P columns"],
        size: int,
    ) -> None:
        """The first columns of `windows` are scene index, top and left."""
        self._model, self._views, self._size = model, views, size
        self._scenes: dict[int, SceneFeatures] = {}
        self._shapes: dict[int, tuple[int, ...]] = {}
        self._patches: dict[tuple[int, ...], np.ndarray] = {}
        self.angular: dict[int, Float[np.ndarray, "h w 256"]] = {}
        """Each scene's `angular_features`, which the owner fills in if the model reads them."""
        self.cut_views: Callable[[Places], Any] = self._cut_on_host
        self._extractor = extractor
        self.include(windows)

    def include(self, windows: Int[np.ndarray, "P columns"]) -> None:
        """Computes the frozen features of further windows."""
        model, extractor, views, size = self._model, self._extractor, self._views, self._size
        if not (extractor and model.reads_features):
            return
        indices = np.unique(windows[:, 0]).tolist()
        shown = with_progress(indices, "Backbone features") if indices[1:] else indices
        if model.task == "segment":
            found = extractor.of_scenes(centre_of(views(index)) for index in shown)
            self._scenes |= zip(indices, found, strict=True)
            self._shapes |= {index: views(index)[0].shape[:2] for index in indices}
            return
        for index in shown:
            centre = centre_of(views(index))
            corners = np.unique(windows[windows[:, 0] == index, :3], axis=0).tolist()
            patches = np.empty((len(corners), 1, size, size, 3), np.uint8)
            for patch, (_, top, left) in zip(patches, corners, strict=True):
                cut_window([centre], top, left, patch, n=1)
            descriptors = extractor.of_patches(patches[:, 0], model.zoom)
            self._patches.update(zip(map(tuple, corners), descriptors, strict=True))

    def at(self, places: Places) -> dict[str, Any]:
        """Each array starts with the leading axes of `places`."""
        rows, features = places.reshape(-1, 4).tolist(), {}
        if self._patches:
            features["context"] = np.array([self._patches[tuple(row[:3])] for row in rows])
        if self._scenes:
            features["context"] = np.array([self._scenes[row[0]].context for row in rows])
            features["local"] = np.array([self._local(*row) for row in rows])
        if self.angular:
            features["angular"] = np.array([self._cell(self.angular[row[0]], row) for row in rows])
        inputs = {name: x.reshape(*places.shape[:-1], *x.shape[1:]) for name, x in features.items()}
        return inputs | ({"views": self.cut_views(places)} if self._model.reads_pixels else {})

    def _local(self, index: int, top: int, left: int, symmetry: int) -> Float[np.ndarray, "y x C"]:
        """The scene's features at the centres of the window's cells, or of a point's own cell."""
        local, shape = self._scenes[index].local, self._shapes[index]
        if self._model.learns_from_points:
            return self._cell(local, [index, top, left])
        local = window_features(self._model, local, shape, top, left, self._size)
        return transform_plane(local, symmetry)

    def _cell(self, grid: Float[np.ndarray, "h w C"], point: list[int]) -> np.ndarray:
        (rows, columns, _), (height, width) = grid.shape, self._shapes[point[0]]
        return grid[None, None, point[1] * rows // height, point[2] * columns // width]

    def _cut_on_host(self, places: Places) -> UInt8[np.ndarray, "... views S S 3"]:
        shape = (self._model.view_count, self._size, self._size, 3)
        windows = _aligned((*places.shape[:-1], *shape))
        for window, (index, top, left, symmetry) in zip(
            windows.reshape(-1, *shape), places.reshape(-1, 4).tolist(), strict=True
        ):
            cut_window(
                self._views(index), top, left, window, n=self._model.views, symmetry=symmetry
            )
        return windows


def window_features(
    model: ModelConfig,
    local: Float[Any, "h w C"],
    shape: tuple[int, ...],
    top: int,
    left: int,
    size: int,
) -> Float[Any, "y x C"]:
    """A scene's features, blended at the centres of a window's cells."""
    centres = np.arange(model.margin, size - model.margin, model.cell) + model.cell / 2
    rows, columns, channels = local.shape
    down = blending_matrix((top + centres) * rows / shape[0], rows)
    across = blending_matrix((left + centres) * columns / shape[1], columns)
    return across @ (down @ local.reshape(rows, -1)).reshape(-1, columns, channels)


def _aligned(shape: tuple[int, ...]) -> UInt8[np.ndarray, "..."]:
    """An empty array that a CPU device can take over without a copy."""
    memory = np.empty(math.prod(shape) + _ALIGNMENT, np.uint8)
    return memory[-memory.ctypes.data % _ALIGNMENT :][: math.prod(shape)].reshape(shape)
