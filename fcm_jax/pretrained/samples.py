"""The samples that a backbone sees of a picture, and how their descriptors are pooled."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float
from PIL import Image, ImageOps

from fcm_jax.lightfield.types import Picture
from fcm_jax.pretrained.options import Augmentation, Pooling
from fcm_jax.pretrained.spec import INPUT_SIZE, BackboneModule

_CROPPED_FROM = 256
# Every shape costs a compilation, so a picture is stretched to the nearest of a few.
_ASPECTS = np.array([1, 4 / 3, 1.44, 16 / 9, 3])


class Cut(NamedTuple):
    """The arguments of Pillow's `resize`."""

    size: tuple[int, int]
    resample: Image.Resampling
    box: tuple[float, float, float, float]


def samples(
    picture: Picture, module: BackboneModule, augmentation: Augmentation, grey: bool
) -> list[Picture]:
    """The samples, each with a short side of `INPUT_SIZE`, unmirrored ones first."""
    image = Image.fromarray(picture)
    if grey:
        image = image.convert("L").convert("RGB")
    plain = [image.resize(*cut) for cut in cuts(*image.size, module, augmentation)]
    mirrored = [] if augmentation == "none" else [ImageOps.mirror(sample) for sample in plain]
    return [np.asarray(sample) for sample in plain + mirrored]


def cuts(width: int, height: int, module: BackboneModule, augmentation: Augmentation) -> list[Cut]:
    """Five crops, or all of the picture, or its central square for fully connected layers."""
    square, cubic, short = (INPUT_SIZE, INPUT_SIZE), Image.Resampling.BICUBIC, min(width, height)
    if augmentation == "crop" or module.fully_connected:
        side = short * INPUT_SIZE / _CROPPED_FROM if augmentation == "crop" else short
        right, bottom = width - side, height - side
        corners = [(right / 2, bottom / 2), (0, 0), (right, 0), (0, bottom), (right, bottom)]
        boxes = [(x, y, min(x + side, width), min(y + side, height)) for x, y in corners]
        return [Cut(square, cubic, box) for box in boxes[: None if augmentation == "crop" else 1]]
    if module.square:
        return [Cut(square, Image.Resampling.BILINEAR, (0, 0, width, height))]
    aspect = _ASPECTS[np.abs(np.log(_ASPECTS * short / max(width, height))).argmin()]
    long = round(INPUT_SIZE * aspect / module.stride) * module.stride
    size = (long, INPUT_SIZE) if width > height else (INPUT_SIZE, long)
    return [Cut(size, cubic, (0, 0, width, height))]


def pool(
    descriptors: Float[np.ndarray, "*pictures samples D"], pooling: Pooling
) -> Float[np.ndarray, "*pictures rows E"]:
    """Unit vectors for an SVM: one per sample if `separate`, else one per picture."""
    rows = unit(descriptors)
    match pooling:
        case "separate":
            return rows
        case "sum":
            return unit(rows.sum(axis=-2, keepdims=True))
        case "max":
            return unit(rows.max(axis=-2, keepdims=True))
        case "stack":
            return unit(rows.reshape(*rows.shape[:-2], 1, -1))


def join(rows: Sequence[Float[np.ndarray, "... E"]]) -> Float[np.ndarray, "... joined"]:
    """Several backbones' unit vectors as one, in which each weighs the same."""
    return rows[0].__array_namespace__().concat(rows, axis=-1) / len(rows) ** 0.5


def unit(vectors: Any) -> Any:
    """Of NumPy's arrays or JAX's, as `pool` and `join` are."""
    return vectors / ((vectors * vectors).sum(axis=-1, keepdims=True) ** 0.5).clip(1e-12)
