"""A traced function as the bytes of a file, and those bytes as a function again."""

import dataclasses
import json
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import jax
import numpy as np

NAME = "fcm_jax_cells"
"""Of the function in either kind of file, by which `fcm export` knows a file as its own."""

Function = Callable[[Any], Any]


class Format(NamedTuple):
    runtime: str
    write: Callable[[Function, jax.ShapeDtypeStruct, Mapping[str, Any]], bytes]
    run: Callable[[bytes, np.ndarray], np.ndarray]


def _write_onnx(
    function: Function, pixels: jax.ShapeDtypeStruct, about: Mapping[str, Any]
) -> bytes:
    from fcm_jax.export import onnx_graph

    model = onnx_graph.convert(function, pixels, NAME, int8=about["precision"] == "int8")
    for key, value in about.items():
        model.metadata_props.add(key=key, value=json.dumps(value))
    return model.SerializeToString()


def _run_onnx(stored: bytes, pixels: np.ndarray) -> np.ndarray:
    import onnxruntime

    session = onnxruntime.InferenceSession(stored, providers=["CPUExecutionProvider"])
    return session.run(None, {"pixels": pixels})[0]


def _write_jax(function: Function, pixels: jax.ShapeDtypeStruct, about: Mapping[str, Any]) -> bytes:
    """The format has no metadata, so that follows the function's name, as JSON."""
    platforms = "cpu", "cuda", "rocm", "tpu"
    exported = jax.export.export(jax.jit(function), platforms=platforms)(pixels)
    return bytes(dataclasses.replace(exported, fun_name=f"{NAME} {json.dumps(about)}").serialize())


def _run_jax(stored: bytes, pixels: np.ndarray) -> np.ndarray:
    return np.asarray(jax.export.deserialize(bytearray(stored)).call(pixels))


ONNX = Format("ONNX Runtime", _write_onnx, _run_onnx)
JAX = Format("jax.export", _write_jax, _run_jax)
