"""Compiles generated tasks into an XLA custom call that shares them out among the cores.

The call is native from end to end. A Python callback would wait for the interpreter's lock, and JAX
keeps no compiled program that holds one.
"""

import ctypes
import dataclasses
import functools
import math
import os
from collections.abc import Callable, Sequence
from typing import Any

import jax
import llvmlite.binding as llvm
import numpy as np
from llvmlite import ir

from fcm_jax import cache
from fcm_jax.errors import InputError
from fcm_jax.models.cpu import abi
from fcm_jax.models.cpu.code import BYTE, FLOAT, INT, INT32, POINTER, Code, Index, Memory

_LOADED: dict[str, Any] = {}  # the engines own the code, which must outlive every program


@dataclasses.dataclass(frozen=True)
class Processor:
    name: str
    features: str
    lanes: int
    """Floats in a vector register."""
    registers: int


@functools.cache
def processor() -> Processor:
    """This one. `FCM_AVX512=0` leaves that instruction set out, to compare with other machines."""
    features = llvm.get_host_cpu_features()
    if os.environ.get("FCM_AVX512") == "0":
        features.update({name: False for name in features if name.startswith(("avx512", "avx10"))})
    lanes = 16 if features.get("avx512f") else 8 if features.get("avx") else 4
    is_arm = llvm.get_process_triple().startswith(("aarch64", "arm64"))
    registers = 32 if lanes == 16 or is_arm else 16
    return Processor(llvm.get_host_cpu_name(), features.flatten(), lanes, registers)


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@dataclasses.dataclass(frozen=True)
class Kernel:
    """Tasks that may run in any order, so that no result depends on the number of threads."""

    write_task: Callable[..., None]
    """Takes a `Code`, the task's `Index`, and a `Memory` for each input, output and the scratch."""
    tasks: int
    scratch: int
    """Floats that each thread has to itself."""
    outputs: Sequence[tuple[int, ...]]

    def compile(self, inputs: Sequence[Any]) -> Callable[..., list[jax.Array]]:
        """For contiguous `uint8` and `float32` inputs of exactly these shapes."""
        threads, module = min(cores(), self.tasks), ir.Module()
        shapes = (*self.outputs, (threads, self.scratch))
        outputs = [jax.ShapeDtypeStruct(shape, np.float32) for shape in shapes]
        worker = self._worker(module, [*inputs, *outputs], threads)
        _write_handler(module, worker, len(inputs), len(outputs), threads)
        call = jax.ffi.ffi_call(_register(str(module)), outputs, vmap_method="sequential")

        def run(*arrays: jax.Array) -> list[jax.Array]:
            if [(x.shape, x.dtype) for x in arrays] != [(x.shape, x.dtype) for x in inputs]:
                raise TypeError("the kernel was compiled for other shapes or types")
            return list(call(*arrays))[:-1]

        return run

    def _worker(self, module: Any, buffers: Sequence[Any], threads: int) -> Any:
        """Takes tasks until none is left. Its argument holds two counters, then the buffers."""
        function = ir.Function(module, ir.FunctionType(POINTER, [POINTER]), "worker")
        code, [shared] = Code(function.append_basic_block()), function.args
        elements = {"uint8": BYTE, "float32": FLOAT}
        *arrays, scratch = (
            Memory(
                code, _read(code, shared, 16 + 8 * i), elements[x.dtype.name], 0, math.prod(x.shape)
            )
            for i, x in enumerate(buffers)
        )
        thread = Index(code, code.atomic_rmw("add", shared, INT(1), "monotonic"), 0, threads - 1)
        own = scratch.part(thread * self.scratch, self.scratch)
        take = code.append_basic_block()
        code.branch(take)
        code.position_at_end(take)
        task = code.atomic_rmw("add", _field(code, shared, 8), INT(1), "monotonic")
        with code.if_then(code.icmp_signed(">=", task, INT(self.tasks))):
            code.ret(POINTER(None))
        self.write_task(code, Index(code, task, 0, self.tasks - 1), *arrays, own)
        code.branch(take)
        return function


def _write_handler(module: Any, worker: Any, inputs: int, outputs: int, threads: int) -> None:
    """What XLA calls: once to ask for its version, and then with each set of buffers."""
    function = ir.Function(module, ir.FunctionType(POINTER, [POINTER]), "handler")
    code, [frame], null = Code(function.append_basic_block()), function.args, POINTER(None)
    at = {path: offset for path, (offset, _) in abi.FIELDS.items()}
    extension = _read(code, frame, at["CallFrame.extension_start"])
    with code.if_then(code.icmp_unsigned("!=", extension, null)):
        kind = _read(code, extension, at["Metadata_Extension.extension_base.type"], INT32)
        with code.if_then(code.icmp_signed("==", kind, INT32(abi.IS_METADATA))):
            metadata = _read(code, extension, at["Metadata_Extension.metadata"])
            minor = INT32(abi.minor_version())
            code.store(INT32(0), _field(code, metadata, at["Metadata.api_version.major_version"]))
            code.store(minor, _field(code, metadata, at["Metadata.api_version.minor_version"]))
            code.store(INT32(0), _field(code, metadata, at["Metadata.traits"]))
            code.ret(null)

    buffers = [
        _read(code, _read(code, _read(code, frame, at[array]), 8 * i), at["Buffer.data"])
        for array, count in (("CallFrame.args.args", inputs), ("CallFrame.rets.rets", outputs))
        for i in range(count)
    ]
    shared = code.variable(INT, 2 + len(buffers))
    for i, value in enumerate([INT(0), INT(0), *buffers]):
        code.store(value, _field(code, shared, 8 * i))
    # A thread that cannot be started leaves its tasks to the others.
    create = code.function_named("pthread_create", INT32, *[POINTER] * 4)
    helpers = [code.variable(INT) for _ in range(threads - 1)]
    errors = [code.call(create, [helper, null, worker, shared]) for helper in helpers]
    code.call(worker, [shared])
    for helper, error in zip(helpers, errors, strict=True):
        with code.if_then(code.icmp_signed("==", error, INT32(0))):
            join = code.function_named("pthread_join", INT32, INT, POINTER)
            code.call(join, [code.load(helper, typ=INT), null])
    code.ret(null)


def _field(code: Code, record: Any, offset: int) -> Any:
    return code.gep(record, [INT(offset)], source_etype=BYTE)


def _read(code: Code, record: Any, offset: int, kind: Any = POINTER) -> Any:
    return code.load(_field(code, record, offset), typ=kind)


def _register(source: str) -> str:
    """Loads the code, compiling it unless the cache has it, and returns its name in XLA."""
    target = processor()
    name = f"fcm_{cache.digest(source, target.name, target.features, llvm.llvm_version_info)}"
    if name not in _LOADED:
        llvm.initialize_native_target()
        llvm.initialize_native_asmprinter()
        machine = llvm.Target.from_triple(llvm.get_process_triple()).create_target_machine(
            target.name, target.features, opt=3, jit=True
        )
        try:
            binary = cache.Cache().fetch_array(f"{name}.kernel", lambda: _compile(source, machine))
        except (InputError, OSError):  # a Flax module must work with no cache to write to
            binary = _compile(source, machine)
        engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), machine)
        engine.add_object_file(llvm.ObjectFileRef.from_data(binary.tobytes()))
        engine.finalize_object()
        handler = ctypes.CFUNCTYPE(None)(engine.get_function_address("handler"))
        jax.ffi.register_ffi_target(name, jax.ffi.pycapsule(handler), platform="cpu")
        _LOADED[name] = engine
    return name


def _compile(source: str, machine: Any) -> np.ndarray:
    module = llvm.parse_assembly(source)
    module.triple, module.data_layout = machine.triple, str(machine.target_data)
    module.verify()
    tuning = llvm.create_pipeline_tuning_options(speed_level=2)
    tuning.loop_unrolling = tuning.loop_vectorization = tuning.slp_vectorization = False
    builder = llvm.create_pass_builder(machine, tuning)
    builder.getModulePassManager().run(module, builder)
    return np.frombuffer(machine.emit_object(module), np.uint8)
