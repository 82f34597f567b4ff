"""`TrainedModel.cells` as one JAX function of the pixels, for views of a fixed size.

In the package, pictures are resized and cut on the host. Here every resizing is a product with two
matrices, and every window is a slice.
"""

from typing import Any

import einops
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int, Shaped, UInt8
from PIL import Image

from fcm_jax.inference.network import TILE, Network
from fcm_jax.inference.probe_model import ProbeModel
from fcm_jax.inference.trained import TrainedModel, TrainedRun
from fcm_jax.inference.word_model import WordModel, crop_boxes
from fcm_jax.lightfield.geometry import view_order
from fcm_jax.lightfield.windows import blending_matrix, mirrored_runs, resizing_matrix
from fcm_jax.models.config import ModelConfig
from fcm_jax.pretrained.features import FeatureExtractor, with_local_descriptors
from fcm_jax.pretrained.options import Augmentation
from fcm_jax.pretrained.samples import cuts
from fcm_jax.pretrained.spec import INPUT_SIZE, Features
from fcm_jax.pretrained.weights import Backbone

_GREY_WEIGHTS = np.array([[19595], [38470], [7471]], np.float32) / 65536  # Pillow's


def cell_probabilities(
    model: TrainedModel, pixels: UInt8[Array, "1 *views H W 3"]
) -> Float[Array, "1 h w classes+1"]:
    """By label id. "Other" has zero if the model never answers it."""
    views = pixels.reshape(-1, *pixels.shape[-3:])
    if isinstance(model, TrainedRun):
        found = _of_network(model.network.for_maps(), views)
    elif isinstance(model, ProbeModel):
        found = _of_probe(model, views[0].astype(jnp.float32))
    else:
        assert isinstance(model, WordModel)
        crops = [
            _resize(views[0][box], INPUT_SIZE, INPUT_SIZE) for box in crop_boxes(views.shape[1:3])
        ]
        of_crops = _extract(model.siglip, jnp.stack(crops))
        found = model.probabilities(of_crops, _of_scene(model.extractor, views[0]).dense[0])
    return jnp.pad(found, ((0, 0), (0, 0), (len(model.classes) + 1 - found.shape[-1], 0)))[None]


def _of_network(network: Network, views: UInt8[Array, "views H W 3"]) -> Float[Array, "h w K"]:
    config, extractor = network.module.config, network.extractor
    dense, shape = config.task == "segment", views.shape[1:3]
    scene = _of_scene(extractor, views[len(views) // 2]) if extractor and dense else None

    def probabilities(**inputs: Any) -> Array:
        outputs: Any = network.module.apply({"params": network.params}, **inputs)
        return jax.nn.softmax(outputs.logits / network.temperature)

    if scene and not config.reads_pixels:
        return probabilities(context=scene.descriptor, local=scene.dense)[0]

    # Tiles, or patches that slide by half their size. A row of them is computed at a time.
    cell = config.cell if dense else config.patch_size // 2
    step, margin = (
        (TILE * cell, config.margin) if dense else (cell, (config.patch_size - cell + 1) // 2)
    )
    size = step + 2 * margin if dense else config.patch_size
    tops, lefts = (np.arange(0, length, step) for length in shape)
    padded = views
    for axis, starts in ((1, tops), (2, lefts)):
        padded = _mirrored(padded, config, axis, -margin, int(starts[-1]) + size)

    def of_row(row: dict[str, Array]) -> Array:
        band = jax.lax.dynamic_slice_in_dim(padded, row["top"], size, 1)
        windows = jnp.stack([band[:, :, left : left + size] for left in lefts.tolist()])
        inputs = {"views": windows} if config.reads_pixels else {}
        if scene:
            inputs |= {"context": scene.descriptor.repeat(len(lefts), 0), "local": row["local"]}
        elif extractor:
            side = extractor.multiple(config.zoom * size)
            patches = _resize(windows[:, len(views) // 2], side, side)
            inputs["context"] = _extract(extractor.backbone, patches).descriptor
        return probabilities(**inputs)

    rows = {"top": jnp.asarray(tops)}
    if scene:
        down, across = (
            blending_matrix((np.arange(TILE * len(starts)) + 0.5) * cell / length * cells, cells)
            for starts, length, cells in zip(
                (tops, lefts), shape, scene.dense.shape[1:3], strict=True
            )
        )
        local = _transform(scene.dense[0], down, across)
        rows["local"] = einops.rearrange(local, "(i y) (j x) c -> i j y x c", y=TILE, x=TILE)
    found = jax.lax.map(of_row, rows)
    found = einops.rearrange(found, "i j y x c -> (i y) (j x) c") if dense else found
    return found[: -(-shape[0] // cell), : -(-shape[1] // cell)]


def _mirrored(
    views: UInt8[Array, "views H W 3"], config: ModelConfig, axis: int, start: int, length: int
) -> UInt8[Array, "views h w 3"]:
    """A span of one axis of the endlessly mirrored light field, as `cut_window` cuts it."""
    order, parts = view_order(config.views, 2 if axis == 1 else 1, config.whole_grid), []
    for _, source, is_mirrored in mirrored_runs(start, length, views.shape[axis], False):
        part = jax.lax.slice_in_dim(views, source.start, source.stop, axis=axis)
        parts.append(_take(jnp.flip(part, axis), order) if is_mirrored else part)
    return jnp.concatenate(parts, axis)


def _take(array: Shaped[Array, "N ..."], order: Int[np.ndarray, " M"]) -> Shaped[Array, "M ..."]:
    return jnp.stack([array[index] for index in order.tolist()])


def _of_scene(extractor: FeatureExtractor, view: UInt8[Array, "H W 3"]) -> Features:
    stride = extractor.backbone.module.stride
    rows, columns = extractor.scene_grid(view.shape[:2])
    return _extract(extractor.backbone, _resize(view, rows * stride, columns * stride)[None])


def _of_probe(model: ProbeModel, picture: Float[Array, "H W 3"]) -> Float[Array, "h w K"]:
    sampling, local = model.classifier.sampling, model.local_backbone
    picture = _to_levels(picture @ _GREY_WEIGHTS).repeat(3, -1) if sampling.grey else picture

    def features(backbone: Backbone, augmentation: Augmentation) -> Features:
        images = _samples(picture, backbone, augmentation)
        return _extract(backbone, images, with_local_descriptors)

    found = {backbone: features(backbone, sampling.augmentation) for backbone in model.backbones}
    whole = None
    if local:
        whole = found[local] if sampling.augmentation == "none" else features(local, "none")
    described = [part.descriptor for part in found.values()]
    return (
        model.from_features(described, whole) @ np.eye(len(model.order), dtype="f4")[:, model.order]
    )


def _samples(
    picture: Float[Array, "H W 3"], backbone: Backbone, augmentation: Augmentation
) -> Float[Array, "samples h w 3"]:
    """As Pillow makes them: along x and then along y, rounded each time."""

    def matrix(old: int, new: int, resample: Image.Resampling, start: float, end: float) -> Any:
        identity = Image.fromarray(np.eye(old, dtype=np.float32))
        return np.asarray(identity.resize((old, new), resample, (0, start, old, end)))

    (height, width, _), plain = picture.shape, []
    for (columns, rows), resample, box in cuts(width, height, backbone.module, augmentation):
        narrow = _to_levels(matrix(width, columns, resample, *box[::2]) @ picture)
        down = matrix(height, rows, resample, *box[1::2])
        plain.append(_to_levels(jnp.einsum("yh,hwc->ywc", down, narrow)))
    mirrored = [] if augmentation == "none" else [sample[:, ::-1] for sample in plain]
    return jnp.stack(plain + mirrored)


def _to_levels(values: Array) -> Array:
    return jnp.floor(values + 0.5).clip(0, 255)


def _resize(pictures: Shaped[Array, "... H W 3"], height: int, width: int) -> Array:
    down, across = map(resizing_matrix, pictures.shape[-3:-1], (height, width))
    return _transform(pictures.astype(jnp.float32), down, across)


def _transform(
    maps: Float[Array, "... H W C"],
    down: Float[np.ndarray, "h H"],
    across: Float[np.ndarray, "w W"],
) -> Float[Array, "... h w C"]:
    return jnp.einsum("xw,...ywc->...yxc", across, jnp.einsum("yh,...hwc->...ywc", down, maps))


def _extract(backbone: Backbone, images: Array, method: Any = None) -> Features:
    found: Any = backbone.module.apply({"params": backbone.params}, images, method=method)
    return found
