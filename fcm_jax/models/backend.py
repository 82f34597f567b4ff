"""What suits the backend: which path to take, and how much to compute at once."""

import contextlib
import contextvars
from collections.abc import Iterator

import jax

from fcm_jax.models.cpu import abi

# A CPU gains nothing from larger micro-batches, and their activations take more memory.
_CPU_PIXELS = 800 * 128 * 128
_ACCELERATOR_PIXELS = 16 * _CPU_PIXELS
_portable = contextvars.ContextVar("portable", default=False)


def is_tuned() -> bool:
    """Whether FCM takes its CPU path. The plain one is the definition, and runs everywhere else."""
    on_cpu = jax.default_backend() == "cpu" and not _portable.get()
    return on_cpu and abi.minor_version() is not None


@contextlib.contextmanager
def portable() -> Iterator[None]:
    """What is traced meanwhile takes the plain path, so that it can be exported."""
    token = _portable.set(True)
    try:
        yield
    finally:
        _portable.reset(token)


def micro_batch_limit(memory: int) -> int:
    """The most examples to give one device at a time, each of `ModelConfig.memory`."""
    return max(
        1, (_CPU_PIXELS if jax.default_backend() == "cpu" else _ACCELERATOR_PIXELS) // memory
    )
