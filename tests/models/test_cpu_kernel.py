"""The direct kernel against XLA's own convolutions."""

import dataclasses
import itertools
import re
from pathlib import Path

import jax
import numpy as np
import pytest
from llvmlite import ir

from fcm_jax.models import convolution
from fcm_jax.models.cpu import abi, native, primitive
from fcm_jax.models.cpu.code import FLOAT, POINTER, Code, Memory
from fcm_jax.models.layers import ShallowCNN
from tests.data.samples import output_of, python, save

pytestmark = pytest.mark.skipif(jax.default_backend() != "cpu", reason="it runs on CPUs")


def example(shape, layers, seed=0):
    """Weights have few bits. Sums are then exact, and no rounding error can switch a ReLU."""
    rng, widths = np.random.default_rng(seed), [3, *(8 << i for i in range(layers))]
    sizes = itertools.pairwise(widths)
    kernels = [rng.integers(-1, 2, (5, 5, a, b)).astype("f4") / min(b, 32) for a, b in sizes]
    biases = [rng.integers(-2, 3, width).astype("f4") / 8 for width in widths[1:]]
    return rng.integers(0, 256, (*shape, 3), "u1"), kernels, biases


def gradients(cnn, pixels, *weights):
    return jax.grad(lambda w: jax.numpy.sin(cnn(pixels, *w)).sum())(weights)


def assert_same(work):
    def close(found, expected):
        np.testing.assert_allclose(found, expected, rtol=0, atol=1e-4 * np.abs(expected).max())

    jax.tree.map(close, work(primitive.cnn), work(convolution.cnn))


@pytest.fixture
def machine(monkeypatch):
    def pretend(cores=2, **changes):
        target = dataclasses.replace(native.processor(), **changes)
        monkeypatch.setattr(native, "processor", lambda: target)
        monkeypatch.setattr(native, "cores", lambda: cores)
        primitive._compiled.cache_clear()
        jax.clear_caches()

    yield pretend
    primitive._compiled.cache_clear()
    jax.clear_caches()


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    ("lanes", "registers"), [(16, 32), (8, 16), (4, 32)], ids=["avx512", "avx2", "neon"]
)
def test_any_shape_and_vector_width(machine, lanes, registers, seed):
    machine(lanes=lanes, registers=registers)
    rng = np.random.default_rng([lanes, seed])
    shape, layers = rng.integers(1, [40, 70, 70]).tolist(), int(rng.integers(1, 5))
    arguments = example(shape, layers, seed)
    assert_same(lambda cnn: jax.jit(lambda *x: (cnn(*x), gradients(cnn, *x)))(*arguments))


def test_seven_layers_down_to_one_pixel():
    assert_same(lambda cnn: jax.jit(gradients, static_argnums=0)(cnn, *example((2, 5, 32), 7)))


def test_users_may_transform_it():
    pixels, *weights = example((2, 3, 9, 12), 2)
    twice = jax.tree.map(lambda w: np.stack([w, -w]), weights)

    def work(cnn):
        over_views = jax.vmap(cnn, (1, None, None))
        return (
            cnn(pixels, *weights),
            gradients(over_views, pixels, *weights),
            jax.vmap(lambda x: gradients(cnn, x, *weights))(pixels),
            jax.vmap(lambda w: gradients(over_views, pixels, *w))(twice),
            jax.pmap(lambda x: gradients(cnn, x, *weights))(pixels[:1]),
            gradients(jax.checkpoint(cnn), pixels, *weights),
        )

    assert_same(work)


def test_the_number_of_threads_changes_no_bit(machine):
    results = []
    for cores in (1, 5):
        machine(cores)
        results.append(gradients(primitive.cnn, *example((70, 16, 16), 2)))
    jax.tree.map(np.testing.assert_array_equal, *results)


def test_weights_that_are_not_finite_show_in_the_output():
    pixels, [kernel], biases = example((1, 8, 8), 1)
    assert np.isnan(primitive.cnn(pixels, [kernel * np.nan], biases)).all()


def test_an_export_holds_the_plain_form():
    arguments = example((1, 8, 8), 1)
    assert "custom_call" in jax.jit(primitive.cnn).lower(*arguments).as_text()
    exported = jax.export.export(jax.jit(primitive.cnn))(*arguments)
    assert "custom_call" not in exported.mlir_module()
    np.testing.assert_allclose(exported.call(*arguments), primitive.cnn(*arguments), atol=1e-5)


def test_code_that_could_leave_its_buffer_is_never_generated():
    function = ir.Function(ir.Module(), ir.FunctionType(ir.VoidType(), [POINTER]), "f")
    code = Code(function.append_basic_block())
    memory = Memory(code, function.args[0], FLOAT, 0, 40)
    for i in code.loop(5):
        (memory + i * 8).load(8)
        for offset in (i * 8 + 1, i * -1):
            with pytest.raises(IndexError):
                (memory + offset).load(8)
    pixels, kernels, biases = example((1, 8, 8), 2)
    with pytest.raises((TypeError, IndexError)):
        primitive.cnn(pixels, [kernels[0], kernels[1][:, :, :4]], biases)


def test_a_later_process_compiles_nothing():
    start = "from tests.models.test_cpu_kernel import *;"
    run = "print(primitive.cnn(*example((1, 6, 6), 1)).sum())"
    first = output_of(python(start + run))
    assert output_of(python(f"{start} native._compile = None; {run}")) == first


def run_module():
    """The program that the Flax module traces, once its result is checked."""
    pixels, [kernel], [bias] = example((1, 8, 10), 1)
    apply = jax.jit(lambda *x: ShallowCNN(1, False, "float32").apply(*x))
    arguments = {"params": {"kernel_0": kernel, "bias_0": bias}}, pixels
    np.testing.assert_allclose(apply(*arguments), convolution.cnn(pixels, [kernel], [bias]), 1e-5)
    return apply.lower(*arguments).as_text()


@pytest.mark.parametrize(
    ("old", "new", "tuned"),
    [
        (r"XLA_FFI_Future\* future;", "XLA_FFI_Future* future; int64_t added;", True),
        ("XLA_FFI_Args args;", "void* added; XLA_FFI_Args args;", False),
        (r"void\*\* args;", "void** args; int64_t added;", False),
        ("XLA_FFI_DataType dtype;", "XLA_FFI_DataType dtype; int added[4];", False),
        ("XLA_FFI_DataType dtype;", "XLA_FFI_DataType dtype; Unknown added;", False),
        (r"void\* data;", "void* renamed;", False),
        ("uint32_t XLA_FFI_Handler_Traits", "uint64_t XLA_FFI_Handler_Traits", False),
        ("Extension_Metadata = 1", "Extension_Metadata = 12", False),
        ("API_MAJOR 0", "API_MAJOR 1", False),
        (None, None, False),
    ],
)
def test_another_xla_gets_the_plain_form(old, new, tuned, tmp_path, monkeypatch, request):
    if old:
        header = Path(jax.ffi.include_dir(), "xla/ffi/api/c_api.h").read_text()
        assert re.search(old, header)
        save(tmp_path / "xla/ffi/api/c_api.h", re.sub(old, new, header))
    monkeypatch.setattr(jax.ffi, "include_dir", lambda: str(tmp_path))
    abi.minor_version.cache_clear()
    request.addfinalizer(abi.minor_version.cache_clear)
    assert ("custom_call" in run_module()) == tuned


def test_a_module_needs_no_cache(machine, tmp_path, monkeypatch):
    machine()
    monkeypatch.setenv("FCM_CACHE", str(save(tmp_path / "a file", "")))
    monkeypatch.setattr(native.cache, "digest", lambda *_: "not_yet_registered")
    assert "custom_call" in run_module()
