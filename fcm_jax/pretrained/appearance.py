"""The two-stream model's frozen half: backbone features of patches and of whole central views."""

import dataclasses
import math
from collections.abc import Callable
from typing import NamedTuple

import cv2
import numpy as np
from jaxtyping import Float, Float16, Int, UInt8

from fcm_jax.lightfield.types import Picture
from fcm_jax.lightfield.windows import cut_window
from fcm_jax.models.backbones import build_backbone
from fcm_jax.pretrained.cache import ArrayCache, content_key
from fcm_jax.pretrained.descriptors import extract
from fcm_jax.pretrained.weights import Backbone, load_backbone

_VERSION = 1  # goes up when the features change, since it is part of the cache's keys
_SCENE_AREA = 322 * 224
# A picture is stretched to the nearest of a few shapes, since each shape is a compilation.
_ASPECTS = np.array([1 / 3, 1 / 2, 224 / 322, 1, 322 / 224, 2, 3])
_CHUNK = 4


def load_trunk(name: str) -> Backbone:
    """A backbone without fully connected layers, so that it takes pictures of any size."""
    return load_backbone(name, layer="pool5" if build_backbone(name).fully_connected else None)


def patches_at(
    view: Picture, corners: Int[np.ndarray, "B 2"], size: int
) -> UInt8[np.ndarray, "B S S 3"]:
    """Square patches by their top left corners, mirrored past the view's border."""
    patches = np.empty((len(corners), 1, size, size, 3), np.uint8)
    for patch, (y, x) in zip(patches, corners.tolist(), strict=True):
        cut_window([view], y, x, patch, n=1)
    return patches[:, 0]


class SceneFeatures(NamedTuple):
    context: Float16[np.ndarray, " D"]
    local: Float16[np.ndarray, "h w C"]

    def at(
        self, ys: Float[np.ndarray, " y"], xs: Float[np.ndarray, " x"]
    ) -> Float[np.ndarray, "y x C"]:
        """The local features at places given as fractions of the picture, by linear blending."""
        (top, bottom, down), (left, right, across) = map(_neighbours, (ys, xs), self.local.shape)

        def along_x(rows: np.ndarray) -> np.ndarray:
            first, second = (self.local[np.ix_(rows, side)].astype("f4") for side in (left, right))
            return first + across[:, None] * (second - first)

        upper = along_x(top)
        return upper + down[:, None, None] * (along_x(bottom) - upper)


@dataclasses.dataclass(frozen=True)
class Appearance:
    """Features are rounded to half precision, so they are the same with and without the cache."""

    backbone: Backbone
    cache: ArrayCache | None = None

    def of_patches(
        self, patches: UInt8[np.ndarray, "B S S 3"], zoom: float
    ) -> Float16[np.ndarray, "B D"]:
        """Each patch's descriptor. The backbone sees it enlarged, and nothing around it."""
        side = self._multiple(zoom * patches.shape[1])

        def compute() -> np.ndarray:
            sized = np.stack([_resize(patch, side, side) for patch in patches])
            sized = np.pad(sized, ((0, -len(sized) % _CHUNK), (0, 0), (0, 0), (0, 0)))
            chunks = sized.reshape(-1, _CHUNK, side, side, 3)
            found = [extract(self.backbone, chunk).descriptor for chunk in chunks]
            return np.concatenate(found)[: len(patches)]

        return self._fetch(f"patches at {side}", patches, compute)

    def of_scene(self, view: Picture) -> SceneFeatures:
        """The whole view, at one size however many pixels it has."""
        aspect = _ASPECTS[np.abs(np.log(_ASPECTS * view.shape[0] / view.shape[1])).argmin()]
        height, width = (self._multiple(math.sqrt(_SCENE_AREA * a)) for a in (1 / aspect, aspect))
        rows, columns = height // self.backbone.module.stride, width // self.backbone.module.stride

        def compute() -> np.ndarray:
            descriptor, dense = extract(self.backbone, _resize(view, height, width)[None])
            return np.concatenate(
                [np.reshape(part, (-1, dense.shape[-1])) for part in (dense, descriptor)]
            )

        stored = self._fetch("scene", view, compute)
        cells = rows * columns
        return SceneFeatures(stored[cells:].ravel(), stored[:cells].reshape(rows, columns, -1))

    def _multiple(self, length: float) -> int:
        stride = self.backbone.module.stride
        return max(1, round(length / stride)) * stride

    def _fetch(
        self, kind: str, pixels: np.ndarray, compute: Callable[[], np.ndarray]
    ) -> np.ndarray:
        if self.cache is None:
            return compute().astype(np.float16)
        key = content_key(_VERSION, kind, self.backbone.name, self.backbone.fingerprint, pixels)
        return self.cache.fetch(key, lambda: compute().astype(np.float16))


def _resize(picture: Picture, height: int, width: int) -> Picture:
    shrinking = height * width < picture.shape[0] * picture.shape[1]
    method = cv2.INTER_AREA if shrinking else cv2.INTER_CUBIC
    return cv2.resize(picture, (width, height), interpolation=method)


def _neighbours(fractions: np.ndarray, size: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The cell before each place, the cell after it, and the weight of the second."""
    places = np.clip(fractions * size - 0.5, 0, size - 1)
    before = places.astype(int)
    return before, np.minimum(before + 1, size - 1), (places - before).astype(np.float32)
