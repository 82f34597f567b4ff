"""The kernel as a JAX operation, which `jit`, `vmap`, `grad` and `pmap` can transform."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir
from jaxtyping import Array, Float, UInt8

from fcm_jax.models import convolution
from fcm_jax.models.cpu.native import Kernel
from fcm_jax.models.cpu.passes import Passes

_cnn = Primitive("fcm_cnn")


def cnn(
    pixels: UInt8[Array, "... H W 3"], kernels: Sequence[Array], biases: Sequence[Array]
) -> Float[Array, "... h w C"]:
    """What `convolution.cnn` computes, in float32."""
    return _cnn.bind(pixels, *(weight.astype(np.float32) for weight in (*kernels, *biases)))


def _halves(weights: Sequence[Array]) -> tuple[Sequence[Array], Sequence[Array]]:
    return weights[: len(weights) // 2], weights[len(weights) // 2 :]


def _plain(pixels: Array, *weights: Array) -> Array:
    return convolution.cnn(pixels, *_halves(weights))


@functools.cache
def _compiled(
    write: Callable[..., Kernel], options: tuple[Any, ...], *inputs: Any
) -> Callable[..., list[Array]]:
    return write(*options).compile(inputs)


def _run(write: Callable[..., Kernel], options: tuple[Any, ...], *inputs: Array) -> list[Array]:
    """Runs the kernel `write(*options)`, which is compiled once for each set of shapes."""
    shapes = (jax.ShapeDtypeStruct(x.shape, x.dtype) for x in inputs)
    return _compiled(write, options, *shapes)(*inputs)


def _forward(keep: bool, pixels: Array, *weights: Array) -> tuple[Array, Any]:
    (kernels, biases), views = _halves(weights), pixels.reshape(-1, *pixels.shape[-3:])
    passes = Passes.of(views.shape, [len(bias) for bias in biases])
    maps = _run(Passes.forward, (passes, keep), views, passes.pack(kernels, biases))
    return maps[0].reshape(*pixels.shape[:-3], *maps[0].shape[1:]), (views, kernels, maps)


def _backward(kept: Any, cotangent: Array) -> tuple[Any, ...]:
    views, kernels, maps = kept
    passes = Passes.of(views.shape, [kernel.shape[-1] for kernel in kernels])
    inputs = views, passes.pack_transposed(kernels), *maps, cotangent.reshape(maps[0].shape)
    of_kernels, of_biases = passes.unpack(*_run(Passes.backward, (passes,), *inputs))
    return None, *of_kernels, *of_biases


@jax.custom_vjp
def _tuned(pixels: Array, *weights: Array) -> Array:
    return _forward(False, pixels, *weights)[0]


_tuned.defvjp(functools.partial(_forward, True), _backward)


def _differentiate(primals: Sequence[Array], tangents: Sequence[Any]) -> tuple[Array, Array]:
    changes = tuple(map(ad.instantiate_zeros, tangents[1:]))
    return jax.jvp(functools.partial(_tuned, primals[0]), tuple(primals[1:]), changes)


def _batch(arguments: Sequence[Array], axes: Sequence[int | None]) -> tuple[Array, int]:
    """Mapped views join the batch, so that the weights' gradient is computed once for them all."""
    (pixels, *weights), (axis, *of_weights) = arguments, axes
    if axis is not None and axis < pixels.ndim - 3 and all(a is None for a in of_weights):
        return _cnn.bind(pixels, *weights), axis
    return jax.vmap(_tuned, tuple(axes))(*arguments), 0


def _lower(context: Any, *arguments: Any) -> Any:
    """Exports and other devices get the plain form."""
    module = context.module_context
    native = tuple(module.platforms) == ("cpu",) and not module.lowering_parameters.for_export
    return mlir.lower_fun(_tuned if native else _plain, multiple_results=False)(context, *arguments)


def _shape(pixels: Any, *weights: Any) -> Any:
    *leading, height, width, _ = pixels.shape
    stride = 2 ** (len(weights) // 2)
    shape = (*leading, -(-height // stride), -(-width // stride), *weights[-1].shape)
    return pixels.update(shape=shape, dtype=np.dtype(np.float32))


_cnn.def_impl(_tuned)
_cnn.def_abstract_eval(_shape)
ad.primitive_jvps[_cnn] = _differentiate
batching.primitive_batchers[_cnn] = _batch
mlir.register_lowering(_cnn, _lower)
