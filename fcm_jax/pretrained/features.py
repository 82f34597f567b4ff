"""A frozen backbone's features of patches, of whole scenes and of a picture's samples.

Pictures are NumPy's arrays, or JAX's while `fcm export` traces.
"""

import dataclasses
import functools
import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Float, Float16, UInt8

from fcm_jax import cache
from fcm_jax.lightfield import windows
from fcm_jax.lightfield.types import Picture
from fcm_jax.pretrained import traced
from fcm_jax.pretrained.layers import compiler_options
from fcm_jax.pretrained.options import Augmentation
from fcm_jax.pretrained.samples import samples
from fcm_jax.pretrained.spec import BackboneModule, Features, Images, Params
from fcm_jax.pretrained.weights import Backbone

_VERSION = 1  # goes up when the features change, since it is part of the cache's keys
_SCENE_AREA = 322 * 224
# A picture is stretched to the nearest of a few shapes, since each shape is a compilation.
_ASPECTS = np.array([1 / 3, 1 / 2, 224 / 322, 1, 322 / 224, 2, 3])
_RATIOS = np.array([1 / 4, 1 / 3, 1 / 2, 9 / 16, 11 / 16, 3 / 4, 7 / 8, 1])  # of the two sides
_PATCHES_AT_ONCE = 4  # on a CPU, where larger batches are no faster and take more memory
_ACCELERATOR_BATCH, _ACCELERATOR_GROUP = 16, 64  # images; pictures that are sorted into batches


def on_accelerator() -> bool:
    return jax.default_backend() != "cpu"


def extract(backbone: Backbone, images: Images, local: bool = False) -> Features:
    """The backbone's forward pass. With `local`, the map holds its `local_descriptors`."""
    return _compiled(backbone.module, local)(backbone.params, images)


def describe(
    backbone: Backbone, images: Sequence[Any], batch: int | None = None, local: bool = False
) -> Features:
    """`extract` for any number of equal images, `batch` at a time so that one compilation serves.

    Unset, a CPU takes them one by one, and an accelerator all at once.
    """
    if traced.is_traced(images[0]):
        return _forward(backbone.module, local, backbone.params, jnp.stack(images))
    batch = batch or (len(images) if on_accelerator() else 1)
    padded = np.stack([*images, *[images[-1]] * (-len(images) % batch)])
    found = [extract(backbone, part, local) for part in np.split(padded, len(padded) // batch)]
    return jax.tree.map(lambda *parts: np.concatenate(parts)[: len(images)], *found)


def resize(picture: Picture, height: int, width: int) -> Float[Any, "h w 3"]:
    return (traced.resize if traced.is_traced(picture) else windows.resize)(picture, height, width)


def _forward(module: BackboneModule, local: bool, params: Params, images: Images) -> Features:
    bound = module.bind({"params": params})
    descriptor, dense = bound(images)
    return Features(descriptor, bound.local_descriptors(dense) if local else dense)


@functools.cache
def _compiled(module: BackboneModule, local: bool) -> Any:
    options = compiler_options() if module.convolutional else {}
    return jax.jit(functools.partial(_forward, module, local), compiler_options=options)


class SceneFeatures(NamedTuple):
    context: Float16[np.ndarray, " D"]
    local: Float16[np.ndarray, "h w C"]


@dataclasses.dataclass(frozen=True)
class FeatureExtractor:
    """Gives the same features with and without the cache."""

    backbone: Backbone
    store: cache.Cache | None = None
    detail: Callable[[int], int] | None = None
    """From the pixels along a scene's longer side to the cells along it."""

    def of_samples(
        self, pictures: Iterable[Picture], augmentation: Augmentation = "none", grey: bool = False
    ) -> Iterator[Float[np.ndarray, "samples D"]]:
        """For each picture, the descriptor of each sample, not normalised."""
        cut = functools.partial(
            samples, module=self.backbone.module, augmentation=augmentation, grey=grey
        )
        for picture, features in self._in_batches(pictures, cut):
            key = "samples", augmentation, grey, picture
            yield self._fetch(lambda: np.asarray(features().descriptor), *key)  # noqa: B023

    def of_patches(
        self, patches: UInt8[np.ndarray, "B S S 3"], zoom: float
    ) -> Float16[np.ndarray, "B D"]:
        """Each patch's descriptor. The backbone sees it enlarged, and nothing around it."""
        side = self.multiple(zoom * patches.shape[1])

        def compute() -> np.ndarray:
            sized = [resize(patch, side, side) for patch in patches]
            batch = _ACCELERATOR_BATCH if on_accelerator() else _PATCHES_AT_ONCE
            return _as_stored(describe(self.backbone, sized, batch).descriptor)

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
        return next(self.of_scenes([view]))

    def of_scenes(self, views: Iterable[Picture]) -> Iterator[SceneFeatures]:
        stride = self.backbone.module.stride

        def cut(view: Picture) -> list[Any]:
            rows, columns = self.scene_grid(view.shape[:2])
            return [resize(view, rows * stride, columns * stride)]

        def as_rows(features: Callable[[], Features]) -> np.ndarray:
            descriptor, dense = features()
            parts = [part.reshape(-1, dense.shape[-1]) for part in (dense, descriptor)]
            return _as_stored(dense.__array_namespace__().concat(parts))

        for view, features in self._in_batches(views, cut):
            rows, columns = self.scene_grid(view.shape[:2])
            key = "unrounded scene", rows * stride, columns * stride, view
            stored, cells = self._fetch(functools.partial(as_rows, features), *key), rows * columns
            yield SceneFeatures(stored[cells:].ravel(), stored[:cells].reshape(rows, columns, -1))

    def multiple(self, length: float) -> int:
        """The nearest length that the backbone takes."""
        stride = self.backbone.module.stride
        return max(1, round(length / stride)) * stride

    def _in_batches(
        self, pictures: Iterable[Picture], cut: Callable[[Picture], list[Any]]
    ) -> Iterator[tuple[Picture, Callable[[], Features]]]:
        """Each picture, with a function that gives the features of what is cut from it.

        On an accelerator the first such call describes a group of pictures, in batches by shape.
        """

        def describe_group(group: list[Picture]) -> dict[int, Features]:
            cuts, found = list(map(cut, group)), {}
            for shape in {images[0].shape for images in cuts}:
                alike = [index for index, images in enumerate(cuts) if images[0].shape == shape]
                joined = [image for index in alike for image in cuts[index]]
                parts = describe(self.backbone, joined, _ACCELERATOR_BATCH if group[1:] else None)
                count = len(joined) // len(alike)
                for start, index in zip(range(0, len(joined), count), alike, strict=True):
                    found[index] = Features(*(part[start : start + count] for part in parts))
            return found

        source, size = iter(pictures), _ACCELERATOR_GROUP if on_accelerator() else 1
        while group := list(itertools.islice(source, size)):
            described = functools.cache(functools.partial(describe_group, group))
            for index, picture in enumerate(group):
                yield picture, lambda: described()[index]  # noqa: B023

    def _fetch(self, compute: Callable[[], np.ndarray], *inputs: Any) -> np.ndarray:
        if self.store is None:
            return compute()
        network = [repr(self.backbone.module), self.backbone.fingerprint]
        if self.backbone.precision != "float32":
            network.append(self.backbone.precision)
        if on_accelerator():  # where float32 products are rounded to fewer bits
            rounding = jax.config.jax_default_matmul_precision  # type: ignore[attr-defined]
            network += [jax.devices()[0].device_kind, rounding]
        return self.store.fetch_array(
            cache.digest(_VERSION, network, *inputs) + ".features", compute
        )


def _as_stored(features: Any) -> Any:
    """Features are rounded with or without a cache, so that it changes no result."""
    return features if traced.is_traced(features) else features.astype(np.float16)
