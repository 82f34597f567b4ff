"""Scenes and backbone features on disk: named by content, written whole, checked before use.

An entry is its raw bytes followed by their CRC-32. Entries with one name have one content, so
processes that build at once need no lock.
"""

import contextlib
import ctypes
import functools
import hashlib
import io
import json
import mmap
import os
import weakref
import zlib
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import numpy as np
from jaxtyping import UInt8

from fcm_jax import eviction, storage

_FOLDER = "scenes-1"
_CHECKSUM_BYTES = 4
_NPY_HEADER_BYTES = 1024  # at most
_INTACT = 0x2144DF1C  # The CRC-32 of any bytes followed by their own CRC-32.
_MAPS_KEPT = 16384  # Linux allows a process 65,530.
_evict_once = functools.cache(eviction.evict)


def digest(*parts: Any) -> str:
    """A name for JSON values and arrays."""
    state = hashlib.sha256()
    for part in parts:
        if isinstance(part, np.ndarray):
            state.update(repr(part.shape).encode())
            for row in part:  # A strided light field is never copied whole.
                state.update(np.ascontiguousarray(row).data)
        else:
            state.update(json.dumps(part, sort_keys=True).encode() + b"\n")
    return state.hexdigest()[:32]


def digest_files(paths: Iterable[Path]) -> str:
    """A name for the bytes of files. Sizes and dates can stay the same when a file changes."""
    return digest([storage.sha256(path) for path in paths])


class Cache:
    """The folder of entries. A process scans it for eviction once, and again as it writes."""

    _written = 0  # bytes, by this process since its last scan

    def __init__(self) -> None:
        self.folder = storage.cache_folder(_FOLDER)
        _evict_once(self.folder)

    def holds(self, name: str) -> bool:
        """Whether an entry is there, whole and undamaged."""
        with contextlib.suppress(OSError):
            os.utime(self.folder / name)  # which marks it as in use
        checksum = 0
        with contextlib.suppress(FileNotFoundError), (self.folder / name).open("rb", 0) as file:
            while block := file.read(1 << 20):
                checksum = zlib.crc32(block, checksum)
        return checksum == _INTACT

    def put(self, name: str, content: np.ndarray | bytes) -> None:
        """Writes an entry, all or nothing."""
        data = content if isinstance(content, bytes) else np.ascontiguousarray(content).data
        try:
            with storage.replacing(self.folder / name) as scratch, scratch.open("wb") as file:
                file.write(data)
                file.write(zlib.crc32(data).to_bytes(_CHECKSUM_BYTES, "little"))
        except OSError as error:
            raise storage.cache_error(self.folder, error) from None
        map_bytes.cache_clear()  # A kept map may be of the damaged file that this replaces.
        Cache._written += memoryview(data).nbytes
        if Cache._written > eviction.limit() / 20:
            Cache._written = 0
            eviction.evict(self.folder)

    def get_json(self, name: str) -> Any:
        """What `put_json` stored, or None if it is missing or damaged."""
        if not self.holds(name):
            return None
        return json.loads((self.folder / name).read_bytes()[:-_CHECKSUM_BYTES])

    def put_json(self, name: str, value: Any) -> None:
        """Writes a JSON value as an entry."""
        self.put(name, json.dumps(value).encode())

    def fetch_array(self, name: str, compute: Callable[[], np.ndarray]) -> np.ndarray:
        """An array as a read-only memory map. It is computed and stored first if need be."""
        if not self.holds(name):
            np.save(file := io.BytesIO(), np.ascontiguousarray(compute()), allow_pickle=False)
            self.put(name, file.getvalue())
        content = map_bytes(self.folder / name)
        np.lib.format.read_magic(header := io.BytesIO(content[:_NPY_HEADER_BYTES].tobytes()))
        shape, _, dtype = np.lib.format.read_array_header_1_0(header)
        return content[header.tell() :].view(dtype).reshape(shape)


# Before Python 3.13 every `mmap.mmap` holds a file open, and a dataset has more scenes than a
# process may open files. The C library's own call holds none.
_libc = ctypes.CDLL(None, use_errno=True)
_libc.mmap.restype = ctypes.c_void_p
_libc.mmap.argtypes = [ctypes.c_void_p, ctypes.c_size_t, *[ctypes.c_int] * 3, ctypes.c_int64]
_libc.munmap.argtypes = [ctypes.c_void_p, ctypes.c_size_t]


@functools.lru_cache(_MAPS_KEPT)
def map_bytes(entry: Path) -> UInt8[np.ndarray, " bytes"]:
    """An entry's content as a read-only memory map, which lasts while any slice of it does."""
    with entry.open("rb", 0) as file:
        size = os.fstat(file.fileno()).st_size - _CHECKSUM_BYTES
        address = _libc.mmap(None, size, mmap.PROT_READ, mmap.MAP_SHARED, file.fileno(), 0)
    if address == ctypes.c_void_p(-1).value:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()), str(entry))
    memory = (ctypes.c_ubyte * size).from_address(address)
    # At exit a loader thread may still be reading.
    weakref.finalize(memory, _libc.munmap, address, size).atexit = False
    return np.frombuffer(memoryview(memory).toreadonly(), np.uint8)
