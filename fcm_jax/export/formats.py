"""A traced function as the bytes of a file, and those bytes as a function again."""

import contextlib
import dataclasses
import json
import logging
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

import jax
import numpy as np
from jax.extend.core import jaxpr_as_fun

from fcm_jax.errors import InputError

NAME = "fcm_jax_cells"
"""Of the function in either kind of file, by which `fcm export` knows a file as its own."""
_OPSET = 21  # which ONNX Runtime reads from version 1.18 on

Function = Callable[[Any], Any]


class Format(NamedTuple):
    runtime: str
    write: Callable[[Function, jax.ShapeDtypeStruct, Mapping[str, Any]], bytes]
    run: Callable[[bytes, np.ndarray], np.ndarray]


def require_onnx() -> None:
    try:
        import jax2onnx  # noqa: F401
    except ModuleNotFoundError:
        raise InputError(
            "writing ONNX needs the extra [onnx]: run `pip install '.[onnx]'` in the clone."
        ) from None


def _write_onnx(
    function: Function, pixels: jax.ShapeDtypeStruct, about: Mapping[str, Any]
) -> bytes:
    import jax2onnx
    import onnx

    # jax2onnx replaces Flax's and JAX's functions while it traces, and not all by their equals.
    # Of a finished trace it sees only the primitives.
    traced = jaxpr_as_fun(jax.make_jaxpr(function)(pixels))
    with _quiet():
        model = jax2onnx.to_onnx(
            lambda x: traced(x)[0],
            [pixels],
            model_name=NAME,
            opset=_OPSET,
            input_names=["pixels"],
            output_names=["probabilities"],
        )
    _drop_unused(model.graph)
    onnx.helper.set_model_props(model, {key: json.dumps(value) for key, value in about.items()})
    return model.SerializeToString()


def _drop_unused(graph: Any) -> set[str]:
    """ONNX Runtime warns of every unused constant. Returns the names that the graph reads."""
    used = {output.name for output in graph.output}
    for node in graph.node:
        used.update(node.input, *(_drop_unused(a.g) for a in node.attribute if a.HasField("g")))
    for index in reversed(range(len(graph.initializer))):
        if graph.initializer[index].name not in used:
            del graph.initializer[index]
    return used


def _run_onnx(stored: bytes, pixels: np.ndarray) -> np.ndarray:
    import onnxruntime

    session = onnxruntime.InferenceSession(stored, providers=["CPUExecutionProvider"])
    return session.run(None, {"pixels": pixels})[0]


def _write_jax(function: Function, pixels: jax.ShapeDtypeStruct, about: Mapping[str, Any]) -> bytes:
    """The format has no metadata, so that follows the function's name, as JSON."""
    exported = jax.export.export(jax.jit(function), platforms=("cpu", "cuda", "rocm", "tpu"))(
        pixels
    )
    return bytes(dataclasses.replace(exported, fun_name=f"{NAME} {json.dumps(about)}").serialize())


def _run_jax(stored: bytes, pixels: np.ndarray) -> np.ndarray:
    return np.asarray(jax.export.deserialize(bytearray(stored)).call(pixels))


@contextlib.contextmanager
def _quiet() -> Iterator[None]:
    logging.disable(logging.WARNING)
    try:
        yield
    finally:
        logging.disable(logging.NOTSET)


ONNX = Format("ONNX Runtime", _write_onnx, _run_onnx)
JAX = Format("jax.export", _write_jax, _run_jax)
