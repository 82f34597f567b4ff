"""A frozen backbone's features of patches, of whole scenes and of a picture's samples."""

import dataclasses
import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import Float, Float16, UInt8

from fcm_jax import cache
from fcm_jax.lightfield.types import Picture
from fcm_jax.lightfield.windows import resize
from fcm_jax.pretrained.layers import compiler_options
from fcm_jax.pretrained.options import Augmentation
from fcm_jax.pretrained.samples import samples
from fcm_jax.pretrained.spec import BackboneModule, Features, Images
from fcm_jax.pretrained.weights import Backbone

_VERSION = 1  # goes up when the features change, since it is part of the cache's keys
_SCENE_AREA = 322 * 224
# A picture is stretched to the nearest of a few shapes, since each shape is a compilation.
_ASPECTS = np.array([1 / 3, 1 / 2, 224 / 322, 1, 322 / 224, 2, 3])
_RATIOS = np.array([1 / 4, 1 / 3, 1 / 2, 9 / 16, 11 / 16, 3 / 4, 7 / 8, 1])  # of the two sides
_CHUNK = 4


def extract(backbone: Backbone, images: Images, local: bool = False) -> Features:
    """The backbone's forward pass. With `local`, the map holds its `local_descriptors`."""
    return _compiled(backbone.module, local)({"params": backbone.params}, images)


def with_local_descriptors(module: BackboneModule, images: Images) -> Features:
    descriptor, dense = module(images)
    return Features(descriptor, module.local_descriptors(dense))


@functools.cache
def _compiled(module: BackboneModule, local: bool) -> Any:
    apply = functools.partial(module.apply, method=with_local_descriptors if local else None)
    return jax.jit(apply, compiler_options=compiler_options() if module.convolutional else {})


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
class FeatureExtractor:
    """Gives the same features with and without the cache."""

    backbone: Backbone
    store: cache.Cache | None = None
    detail: Callable[[int], int] | None = None
    """From the pixels along a scene's longer side to the cells along it."""

    def of_samples(
        self, picture: Picture, augmentation: Augmentation = "none", grey: bool = False
    ) -> Float[np.ndarray, "samples D"]:
        """The descriptor of each sample, not normalised."""

        def compute() -> np.ndarray:
            # One at a time: on a CPU batches are no faster, and memory stays that of one sample.
            found = samples(picture, self.backbone.module, augmentation, grey)
            return np.concatenate([extract(self.backbone, one[None]).descriptor for one in found])

        return self._fetch(compute, "samples", augmentation, grey, picture)

    def of_patches(
        self, patches: UInt8[np.ndarray, "B S S 3"], zoom: float
    ) -> Float16[np.ndarray, "B D"]:
        """Each patch's descriptor. The backbone sees it enlarged, and nothing around it."""
        side = self.multiple(zoom * patches.shape[1])

        def compute() -> np.ndarray:
            sized = np.stack([resize(patch, side, side) for patch in patches])
            sized = np.pad(sized, ((0, -len(sized) % _CHUNK), (0, 0), (0, 0), (0, 0)))
            chunks = sized.reshape(-1, _CHUNK, side, side, 3)
            found = [extract(self.backbone, chunk).descriptor for chunk in chunks]
            return np.concatenate(found)[: len(patches)].astype(np.float16)

        return self._fetch(compute, "unrounded patches", side, patches)

    def scene_grid(self, shape: tuple[int, ...]) -> tuple[int, int]:
        """The rows and columns of cells: at the extractor's detail, or else about 23 by 16."""
        stride = self.backbone.module.stride
        if self.detail:
            cells = self.detail(max(shape))
            ratio = _RATIOS[np.abs(np.log(_RATIOS * max(shape) / min(shape))).argmin()]
            sides = cells, max(1, round(cells * ratio))
            rows, columns = sides if shape[0] > shape[1] else sides[::-1]
        else:
            aspect = _ASPECTS[np.abs(np.log(_ASPECTS * shape[0] / shape[1])).argmin()]
            rows, columns = (
                self.multiple(math.sqrt(_SCENE_AREA * a)) // stride for a in (1 / aspect, aspect)
            )
        return rows, columns

    def of_scene(self, view: Picture) -> SceneFeatures:
        (rows, columns), stride = self.scene_grid(view.shape[:2]), self.backbone.module.stride
        height, width = rows * stride, columns * stride

        def compute() -> np.ndarray:
            descriptor, dense = extract(self.backbone, resize(view, height, width)[None])
            parts = [np.reshape(part, (-1, dense.shape[-1])) for part in (dense, descriptor)]
            return np.concatenate(parts).astype(np.float16)

        stored = self._fetch(compute, "unrounded scene", height, width, view)
        cells = rows * columns
        return SceneFeatures(stored[cells:].ravel(), stored[:cells].reshape(rows, columns, -1))

    def multiple(self, length: float) -> int:
        """The nearest length that the backbone takes."""
        stride = self.backbone.module.stride
        return max(1, round(length / stride)) * stride

    def _fetch(self, compute: Callable[[], np.ndarray], *inputs: Any) -> np.ndarray:
        if self.store is None:
            return compute()
        network = [repr(self.backbone.module), self.backbone.fingerprint]
        if self.backbone.precision != "float32":
            network.append(self.backbone.precision)
        if jax.default_backend() != "cpu":  # where float32 products are rounded to fewer bits
            rounding = jax.config.jax_default_matmul_precision  # type: ignore[attr-defined]
            network += [jax.devices()[0].device_kind, rounding]
        return self.store.fetch_array(
            cache.digest(_VERSION, network, *inputs) + ".features", compute
        )


def _neighbours(fractions: np.ndarray, size: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The cell before each place, the cell after it, and the weight of the second."""
    places = np.clip(fractions * size - 0.5, 0, size - 1)
    before = places.astype(int)
    return before, np.minimum(before + 1, size - 1), (places - before).astype(np.float32)
