"""One export: trace, convert, check, and only then write."""

import functools
import logging
from typing import Any

import cv2
import jax
import numpy as np
from jaxtyping import UInt8

from fcm_jax import storage
from fcm_jax.errors import InputError
from fcm_jax.export import formats
from fcm_jax.export.graph import cell_probabilities
from fcm_jax.export.options import ExportOptions
from fcm_jax.inference.loading import open_model
from fcm_jax.inference.trained import TrainedModel
from fcm_jax.lightfield.geometry import view_positions
from fcm_jax.lightfield.palette import class_colours
from fcm_jax.models import backend

log = logging.getLogger(__name__)

TOLERANCE = 1e-3


def export(options: ExportOptions) -> float:
    """Returns the largest difference between the file's probabilities and this package's."""
    out, shape = options.out.expanduser(), options.shape
    file_format = formats.ONNX if options.kind == "onnx" else formats.JAX
    if out.is_dir():
        raise InputError(f"--out {out} is a folder. Name a file.")
    if out.exists() and formats.NAME.encode() not in out.read_bytes():
        raise InputError(f"{out} was written by something else. Move it, or name another file.")
    if file_format is formats.ONNX:
        formats.require_onnx()
    model = open_model(options)

    views = _test_views(model, shape)
    pixels = views if model.views == 1 else views[None]
    with jax.default_matmul_precision("highest"):  # an accelerator would round, and fail the check
        cells = model.cells(views)
    colours = class_colours(model.classes)
    about: dict[str, Any] = {
        "labels": list(colours),
        "classes": model.classes,
        "colours": list(colours.values()),
        "cell_size": cells.size,
        "view_positions": view_positions(model.views, model.whole_grid).tolist(),
    }
    log.info(f"Converting, for an input of uint8{list(pixels.shape)}.")
    function = functools.partial(cell_probabilities, model)
    try:
        with backend.portable():
            stored = file_format.write(
                function, jax.ShapeDtypeStruct(pixels.shape, np.uint8), about
            )
        with jax.default_matmul_precision("highest"):
            [found] = file_format.run(stored, pixels)
    except Exception as error:  # A plugin's operation may be lacking; each library has its errors.
        cause = str(error).partition("\n")[0]
        raise InputError(
            f"the model cannot be converted for {file_format.runtime} ({cause}). "
            "Try the other --format."
        ) from error
    difference = float(
        np.abs(found[..., -cells.probabilities.shape[-1] :] - cells.probabilities).max()
    )
    if not difference <= TOLERANCE:
        raise InputError(
            f"in {file_format.runtime} its probabilities are off by {difference:.1e}, and "
            f"{TOLERANCE:g} is the limit. {out} was not written."
        )
    out.parent.mkdir(parents=True, exist_ok=True)
    with storage.replacing(out) as scratch:
        scratch.write_bytes(stored)
    return difference


def _test_views(model: TrainedModel, shape: tuple[int, int]) -> UInt8[np.ndarray, "views H W 3"]:
    """Coloured clouds with fine texture and parallax, so that every path of a model matters."""
    rng, (height, width) = np.random.default_rng(0), shape
    layers = (rng.normal(0, 28, (n, n, 3)).astype(np.float32) for n in (4, 16, 64, 256))
    picture = 128 + np.sum([cv2.resize(layer, (width, height)) for layer in layers], 0)
    moves = 0.3 * (view_positions(model.views, model.whole_grid) - model.views // 2)
    shifted = [
        cv2.warpAffine(
            picture,
            np.array([[1, 0, x], [0, 1, y]]),
            (width, height),
            borderMode=cv2.BORDER_REFLECT,
        )
        for y, x in moves
    ]
    return np.clip(shifted, 0, 255).astype(np.uint8)
