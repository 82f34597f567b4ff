"""A JAX function as an ONNX graph that runs fast. Needs the extra [onnx]."""

import importlib
import logging
import re
from collections.abc import Callable, Iterator
from typing import Any

import jax
import jax2onnx
import numpy as np
import onnx
from jax.extend.core import jaxpr_as_fun
from onnx import TensorProto
from onnx.helper import make_node
from onnx.numpy_helper import from_array, to_array

from fcm_jax.errors import InputError

_OPSET = 21  # which ONNX Runtime reads from version 1.18 on
_DENSE = re.compile(rb"(\w+)(\w),\2(\w)->\1\3")  # the equation of a product with one matrix
# Processors without VNNI add pairs of 8-bit products in 16 bits, which larger weights overflow.
_LARGEST_WEIGHT = 64


def convert(
    function: Callable[[Any], Any], pixels: jax.ShapeDtypeStruct, name: str, int8: bool
) -> onnx.ModelProto:
    # jax2onnx imports flax.nnx, and Flax 0.12.12 a private table that JAX 0.12.2 no longer has.
    vars(importlib.import_module("jax._src.tree_util")).setdefault("_registry", {})
    from jax2onnx.plugins.flax.linen.layer_norm import LayerNormPlugin
    from jax2onnx.plugins.jax.nn.gelu import GeluPlugin
    from jax2onnx.plugins.jax.nn.softmax import SoftmaxPlugin

    # jax2onnx replaces Flax's and JAX's functions while it traces, and not all by their equals.
    # So it gets a finished trace, made with only the three that ONNX has fast operators for.
    with (
        LayerNormPlugin.plugin_binding(),
        GeluPlugin.plugin_binding(),
        SoftmaxPlugin.plugin_binding(),
    ):
        traced = jaxpr_as_fun(jax.make_jaxpr(function)(pixels))
    logging.getLogger("jax2onnx").setLevel(logging.ERROR)
    model = jax2onnx.to_onnx(
        lambda x: traced(x)[0],
        [pixels],
        model_name=name,
        opset=_OPSET,
        input_names=["pixels"],
        output_names=["probabilities"],
        normalization_mode="prefer_native",
    )
    graphs = list(_graphs(model.graph))
    for node in (node for graph in graphs for node in graph.node):
        # Runtimes have fast and quantised forms of MatMul, but not of Einsum.
        if node.op_type == "Einsum" and _DENSE.fullmatch(node.attribute[0].s):
            node.op_type = "MatMul"
            del node.attribute[:]
    _widen_uint8(graphs)
    if int8:
        _quantize(graphs)
    _drop_unused(graphs)
    return model


def _graphs(graph: onnx.GraphProto) -> Iterator[onnx.GraphProto]:
    """The graph, and then the bodies of its loops."""
    yield graph
    for node in graph.node:
        for attribute in node.attribute:
            if attribute.HasField("g"):
                yield from _graphs(attribute.g)


def _widen_uint8(graphs: list[onnx.GraphProto]) -> None:
    """TensorRT takes uint8 only as an input that is cast to floats, so all else becomes int32."""
    for graph in graphs:
        for node in graph.node:
            node.input[:] = ["pixels.int32" if name == "pixels" else name for name in node.input]
            if node.op_type == "Cast" and node.attribute[0].i == TensorProto.UINT8:
                node.attribute[0].i = TensorProto.INT32
        for value in (*graph.input, *graph.value_info, *graph.output):
            if value.type.tensor_type.elem_type == TensorProto.UINT8 and value.name != "pixels":
                value.type.tensor_type.elem_type = TensorProto.INT32
        for constant in graph.initializer:
            if constant.data_type == TensorProto.UINT8:
                constant.CopyFrom(from_array(to_array(constant).astype("i4"), constant.name))
    to_floats = make_node("Cast", ["pixels"], ["pixels.float"], to=TensorProto.FLOAT)
    to_integers = make_node("Cast", ["pixels.float"], ["pixels.int32"], to=TensorProto.INT32)
    for cast in (to_integers, to_floats):
        graphs[0].node.insert(0, cast)


def _quantize(graphs: list[onnx.GraphProto]) -> None:
    """A transformer's large products in 8 bits, with a scale for each column and for each token."""
    stored = {constant.name: constant for graph in graphs for constant in graph.initializer}
    added: dict[str, Any] = {}
    for graph in graphs:
        for index, node in reversed(list(enumerate(graph.node))):
            kernel = stored.get(node.input[1]) if node.op_type == "MatMul" else None
            # These sizes leave out the layers that make tokens and that classify them.
            if kernel is None or any(side < 384 or side % 128 for side in kernel.dims):
                continue
            scales = np.abs(to_array(kernel)).max(0).clip(1e-12) / _LARGEST_WEIGHT
            added[f"{kernel.name}.int8"] = np.round(to_array(kernel) / scales).astype(np.int8)
            added[f"{kernel.name}.scale"] = scales
            added[f"{kernel.name}.zero"] = np.zeros(len(scales), np.int8)
            steps = _int8_product(*node.input, *node.output)
            del graph.node[index]
            for step in reversed(steps):
                graph.node.insert(index, step)
    if not added:
        raise InputError("this model has no transformer to quantise. Leave out --precision int8.")
    added |= {"step": np.float32(1 / 127), "zero": np.int8(0), "tiny": np.float32(1e-12)}
    for name, value in (added | {"last_axis": [-1]}).items():
        graphs[0].initializer.append(from_array(np.asarray(value), name))


def _int8_product(x: str, w: str, y: str) -> list[onnx.NodeProto]:
    """y = x @ w, where each token is first divided by its largest value.

    So the step is constant, as runtimes need for their 8-bit kernels, with no calibration.
    """
    return [
        make_node("Abs", [x], [f"{y}.abs"]),
        make_node("ReduceMax", [f"{y}.abs", "last_axis"], [f"{y}.max"]),
        make_node("Max", [f"{y}.max", "tiny"], [f"{y}.scale"]),
        make_node("Div", [x, f"{y}.scale"], [f"{y}.unit"]),
        make_node("QuantizeLinear", [f"{y}.unit", "step", "zero"], [f"{y}.int8"]),
        make_node("DequantizeLinear", [f"{y}.int8", "step", "zero"], [f"{y}.x"]),
        make_node("DequantizeLinear", [f"{w}.int8", f"{w}.scale", f"{w}.zero"], [f"{y}.w"]),
        make_node("MatMul", [f"{y}.x", f"{y}.w"], [f"{y}.product"]),
        make_node("Mul", [f"{y}.product", f"{y}.scale"], [y]),
    ]


def _drop_unused(graphs: list[onnx.GraphProto]) -> None:
    """ONNX Runtime warns of every unused constant."""
    used = {name for graph in graphs for node in graph.node for name in node.input}
    used |= {output.name for graph in graphs for output in graph.output}
    for graph in graphs:
        for index in reversed(range(len(graph.initializer))):
            if graph.initializer[index].name not in used:
                del graph.initializer[index]
