"""Arrays that are slow to compute, kept on disk under a digest of all that they depend on."""

import hashlib
from collections.abc import Callable
from pathlib import Path

import numpy as np

from fcm_jax import storage


def content_key(*parts: str | int | float | bytes | np.ndarray | None) -> str:
    """A digest that changes with the value, type, shape or order of any part."""
    digest = hashlib.sha256()
    for part in parts:
        if isinstance(part, np.ndarray):
            kind, data = f"{part.dtype.str}{part.shape}", part.tobytes()
        else:
            kind, data = "value", repr(part).encode()
        digest.update(f"{kind}:{len(data)}:".encode())
        digest.update(data)
    return digest.hexdigest()


class ArrayCache:
    """One `.npy` file per key. Processes may share it, and deleting any of it is safe."""

    def __init__(self, kind: str) -> None:
        self.folder = storage.cache_folder(kind)

    def get(self, key: str, *, mapped: bool = False) -> np.ndarray | None:
        """The stored array, memory-mapped on request, or None if it is missing or cut short."""
        try:
            return np.load(self._path(key), mmap_mode="r" if mapped else None, allow_pickle=False)
        except (FileNotFoundError, EOFError, ValueError):
            return None

    def put(self, key: str, array: np.ndarray) -> None:
        """Stores an array, all or nothing."""
        path = self._path(key)
        path.parent.mkdir(exist_ok=True)
        with storage.replacing(path) as scratch:
            np.save(scratch, array, allow_pickle=False)

    def fetch(self, key: str, compute: Callable[[], np.ndarray]) -> np.ndarray:
        """The stored array, which is computed and stored first if need be."""
        array = self.get(key)
        if array is None:
            array = np.asarray(compute())
            self.put(key, array)
        return array

    def _path(self, key: str) -> Path:
        return self.folder / key[:2] / f"{key}.npy"


def file_digest(path: Path) -> str:
    """A file's SHA-256. A large file is read again only when its size, times or inode change."""
    stat = path.stat()
    if stat.st_size < 1 << 24:
        return storage.sha256(path)
    identity = (str(path.resolve()), stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns)
    key = content_key(*identity)
    return ArrayCache("digests").fetch(key, lambda: np.array(storage.sha256(path))).item()
