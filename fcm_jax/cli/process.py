"""Settings of the whole process, which a command may make and a library may not."""

import ctypes
import logging
import platform
import sys

from fcm_jax import storage

_M_TRIM_THRESHOLD, _M_MMAP_MAX, _M_ARENA_MAX = -1, -4, -8  # from glibc's malloc.h


def keep_compiled_programs() -> None:
    """Lets later commands reuse this one's compilations, unless JAX has been told otherwise."""
    import jax

    if not jax.config.jax_compilation_cache_dir:  # type: ignore[attr-defined]
        jax.config.update("jax_compilation_cache_dir", str(storage.cache_folder("compiled")))
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.2)


def tune_for_training(alone: bool = True) -> None:
    """Call before JAX compiles anything. A process among several keeps no compiled programs.

    Only process 0 would have them, and on GPUs the others would wait for it to compile for ever.
    """
    # Orbax logs tracebacks of the errors that it then raises, and those get a message of their own.
    logging.getLogger("absl").setLevel(logging.CRITICAL)
    sys.unraisablehook = _report_unless_abandoned
    keep_freed_memory()
    if alone:
        keep_compiled_programs()


def keep_freed_memory() -> None:
    """XLA allocates scratch memory on every call, which glibc would fault in anew each time."""
    if platform.libc_ver()[0] == "glibc":
        for option, value in ((_M_ARENA_MAX, 1), (_M_MMAP_MAX, 0), (_M_TRIM_THRESHOLD, 1 << 30)):
            ctypes.CDLL(None).mallopt(option, value)


def _report_unless_abandoned(error: "sys.UnraisableHookArgs") -> None:
    """When one write of a save fails, Orbax closes the loop that the others then report to."""
    if str(error.exc_value) != "Event loop is closed":
        sys.__unraisablehook__(error)
