"""The samples that a backbone sees of a picture, and how their descriptors are pooled."""

import numpy as np
from jaxtyping import Float
from PIL import Image, ImageOps

from fcm_jax.lightfield.types import Picture
from fcm_jax.pretrained.options import Augmentation, Pooling
from fcm_jax.pretrained.spec import INPUT_SIZE, BackboneModule

_CROPPED_FROM = 256
# Every shape costs a compilation, so a picture is stretched to the nearest of a few.
_ASPECTS = np.array([1, 4 / 3, 1.44, 16 / 9, 3])


def samples(
    picture: Picture, module: BackboneModule, augmentation: Augmentation, grey: bool
) -> list[Picture]:
    """The samples, each with a short side of `INPUT_SIZE`, unmirrored ones first."""
    image = Image.fromarray(picture)
    if grey:
        image = image.convert("L").convert("RGB")
    plain = _five_crops(image) if augmentation == "crop" else [_whole(image, module)]
    mirrored = [] if augmentation == "none" else [ImageOps.mirror(sample) for sample in plain]
    return [np.asarray(sample) for sample in plain + mirrored]


def _whole(image: Image.Image, module: BackboneModule) -> Image.Image:
    """All of the picture, or its central square where fully connected layers expect one."""
    if module.fully_connected:
        return ImageOps.fit(image, (INPUT_SIZE, INPUT_SIZE), Image.Resampling.BICUBIC)
    aspect = _ASPECTS[np.abs(np.log(_ASPECTS * min(image.size) / max(image.size))).argmin()]
    long = round(INPUT_SIZE * aspect / module.stride) * module.stride
    size = (long, INPUT_SIZE) if image.width > image.height else (INPUT_SIZE, long)
    return image.resize(size, Image.Resampling.BICUBIC)


def _five_crops(image: Image.Image) -> list[Image.Image]:
    side = min(image.size) * INPUT_SIZE / _CROPPED_FROM
    right, bottom = image.width - side, image.height - side
    corners = [(right / 2, bottom / 2), (0, 0), (right, 0), (0, bottom), (right, bottom)]
    boxes = [(x, y, min(x + side, image.width), min(y + side, image.height)) for x, y in corners]
    return [image.resize((INPUT_SIZE, INPUT_SIZE), Image.Resampling.BICUBIC, box) for box in boxes]


def pool(
    descriptors: Float[np.ndarray, "*pictures samples D"], pooling: Pooling
) -> Float[np.ndarray, "*pictures rows E"]:
    """Unit vectors for an SVM: one per sample if `separate`, else one per picture."""
    rows = _unit(descriptors)
    match pooling:
        case "separate":
            return rows
        case "sum":
            return _unit(rows.sum(axis=-2, keepdims=True))
        case "max":
            return _unit(rows.max(axis=-2, keepdims=True))
        case "stack":
            return _unit(rows.reshape(*rows.shape[:-2], 1, -1))


def _unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-12)
