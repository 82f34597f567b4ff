"""Resizing as products with matrices, for pictures that `fcm export` is tracing."""

from typing import Any

import einops
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, UInt8
from PIL import Image

from fcm_jax.lightfield.windows import resizing_matrix
from fcm_jax.pretrained.options import Augmentation
from fcm_jax.pretrained.samples import cuts
from fcm_jax.pretrained.spec import BackboneModule

_GREY_WEIGHTS = np.array([[19595], [38470], [7471]], np.float32) / 65536  # Pillow's


def is_traced(array: Any) -> bool:
    return isinstance(array, jax.core.Tracer)


def resize(picture: UInt8[Any, "H W 3"], height: int, width: int) -> Float[Array, "h w 3"]:
    """As `lightfield.windows.resize`."""
    down, across = map(resizing_matrix, picture.shape[:2], (height, width))
    # Two plain products, which ONNX Runtime does several times as fast as a batch of narrow ones.
    lower = down @ picture.astype(jnp.float32).reshape(len(picture), -1)
    smaller = across @ einops.rearrange(lower, "y (x c) -> x (y c)", c=3)
    return einops.rearrange(smaller, "x (y c) -> y x c", c=3)


def samples(
    picture: UInt8[Any, "H W 3"], module: BackboneModule, augmentation: Augmentation, grey: bool
) -> list[Float[Array, "h w 3"]]:
    """As Pillow makes them: along x and then along y, rounded each time."""

    def matrix(old: int, new: int, resample: Image.Resampling, start: float, end: float) -> Any:
        identity = Image.fromarray(np.eye(old, dtype=np.float32))
        return np.asarray(identity.resize((old, new), resample, (0, start, old, end)))

    picture = picture.astype(jnp.float32)
    picture = _to_levels(picture @ _GREY_WEIGHTS).repeat(3, -1) if grey else picture
    (height, width, _), plain = picture.shape, []
    for (columns, rows), resample, box in cuts(width, height, module, augmentation):
        narrow = _to_levels(matrix(width, columns, resample, *box[::2]) @ picture)
        down = matrix(height, rows, resample, *box[1::2])
        plain.append(_to_levels(jnp.einsum("yh,hwc->ywc", down, narrow)))
    mirrored = [] if augmentation == "none" else [sample[:, ::-1] for sample in plain]
    return plain + mirrored


def _to_levels(values: Array) -> Array:
    return jnp.floor(values + 0.5).clip(0, 255)
