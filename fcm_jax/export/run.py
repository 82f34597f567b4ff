"""One export: trace, convert, check, and only then write."""

import dataclasses
import functools
import importlib.util
import logging
from typing import Any

import cv2
import jax
import numpy as np
from jaxtyping import UInt8
from sklearn.datasets import load_sample_image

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
LEAST_KEPT = 0.9
"""The share of cells that must keep their label in an int8 file."""


def export(options: ExportOptions) -> str:
    """Returns how well the file agrees with this package, in words."""
    out, shape = options.out.expanduser(), options.shape
    file_format = formats.ONNX if options.kind == "onnx" else formats.JAX
    if out.is_dir():
        raise InputError(f"--out {out} is a folder. Name a file.")
    if out.exists() and formats.NAME.encode() not in out.read_bytes():
        raise InputError(f"{out} was written by something else. Move it, or name another file.")
    if file_format is formats.ONNX and not importlib.util.find_spec("jax2onnx"):
        raise InputError(
            "writing ONNX needs the extra [onnx]: run `pip install '.[onnx]'` in the clone."
        )
    model = open_model(dataclasses.replace(options, precision="float32"))

    views = _test_views(model, shape)
    pixels = views if model.views == 1 else views[None]
    with jax.default_matmul_precision("highest"):  # an accelerator would round, and fail the check
        cells = model.cells(views)
    colours = class_colours(model.classes)
    about: dict[str, Any] = {
        "labels": list(colours),
        "classes": model.classes,
        "colours": list(colours.values()),
        "precision": options.precision,
        "cell_size": cells.size,
        "view_positions": view_positions(model.views, model.whole_grid).tolist(),
    }
    log.info(f"Converting, for an input of uint8{list(pixels.shape)}.")
    function = functools.partial(cell_probabilities, model)
    try:
        # The precision is a part of the trace, so setting it only for the run would be too late.
        with backend.portable(), jax.default_matmul_precision("highest"):
            stored = file_format.write(
                function, jax.ShapeDtypeStruct(pixels.shape, np.uint8), about
            )
        [found] = file_format.run(stored, pixels)
    except InputError:
        raise
    except Exception as error:  # A plugin's operation may be lacking; each library has its errors.
        cause = str(error).partition("\n")[0]
        raise InputError(
            f"the model cannot be converted for {file_format.runtime} ({cause}). "
            "Try the other --format."
        ) from error
    found = found[..., -cells.probabilities.shape[-1] :]
    if options.precision == "int8":
        kept = np.mean(found.argmax(-1) == cells.probabilities.argmax(-1))
        agrees, agreement = kept >= LEAST_KEPT, f"{kept:.1%} of the cells keep their label"
    else:
        errors = np.abs(found - cells.probabilities).max(-1)
        # Two runtimes may round a few aligned pixels differently, which moves the cells there.
        agrees = (errors.mean() if model.aligns else errors.max()) <= TOLERANCE
        agreement = f"probabilities are off by {errors.max():.1e} at most"
    if not agrees:
        raise InputError(
            f"in {file_format.runtime}, {agreement}, which fails the check. {out} was not written."
        )
    out.parent.mkdir(parents=True, exist_ok=True)
    with storage.replacing(out) as scratch:
        scratch.write_bytes(stored)
    return agreement


def _test_views(model: TrainedModel, shape: tuple[int, int]) -> UInt8[np.ndarray, "views H W 3"]:
    """A photograph of many materials, with parallax so that every path of a model matters."""
    height, width = shape
    picture = cv2.resize(
        load_sample_image("china.jpg"), (width, height), interpolation=cv2.INTER_AREA
    )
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
    return np.array(shifted)
