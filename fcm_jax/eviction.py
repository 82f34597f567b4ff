"""Keeps the cache under its size limit, without deleting what a running command has used.

Using an entry sets its date. Each process holds a lock on a lease file, dated when it first opened
the cache, so whatever is older than every locked lease is in no one's use.
"""

import contextlib
import fcntl
import functools
import math
import os
import time
import uuid
from pathlib import Path
from typing import BinaryIO

from fcm_jax import storage
from fcm_jax.errors import InputError

_DEFAULT_GB = 50
_ABANDONED_AFTER_SECONDS = 3600


def limit() -> float:
    """In bytes."""
    text = os.environ.get("FCM_CACHE_GB") or _DEFAULT_GB
    with contextlib.suppress(ValueError):
        if float(text) >= 0:
            return float(text) * 1e9
    raise InputError(f"FCM_CACHE_GB is {text!r}. Set it to a number of gigabytes, such as 50.")


def evict(folder: Path) -> None:
    """Deletes what killed processes left, and the entries used longest ago if over the limit."""
    leases = folder.with_name("leases")
    _take_lease(leases)
    in_use_since, files = _oldest_lease(leases), []
    for path in (*folder.iterdir(), *folder.with_name("compiled").glob("*")):
        with contextlib.suppress(FileNotFoundError):
            status = path.stat()
            files.append((status.st_mtime, status.st_size, path))
    excess = sum(size for _, size, _ in files) - limit()
    for used, size, path in sorted(files):
        abandoned = (
            path.name.startswith(".partial-") and used < time.time() - _ABANDONED_AFTER_SECONDS
        )
        with contextlib.suppress(OSError):
            if abandoned or (excess > 0 and path.stat().st_mtime < in_use_since):
                path.unlink()
                excess -= size


@functools.cache
def _take_lease(leases: Path) -> BinaryIO:
    """The system releases the lock when the process ends, however it ends."""
    try:
        leases.mkdir(exist_ok=True)
        file = (scratch := leases / f".{uuid.uuid4().hex}").open("wb")
        fcntl.flock(file, fcntl.LOCK_EX)
        scratch.rename(leases / scratch.name[1:])
    except OSError as error:
        raise storage.cache_error(leases.parent, error) from None
    return file


def _oldest_lease(leases: Path) -> float:
    """When the oldest running process opened the cache. Removes the leases of ended ones."""
    oldest = math.inf
    for path in leases.glob("[0-9a-f]*"):
        with contextlib.suppress(FileNotFoundError, PermissionError), path.open("rb") as file:
            try:
                fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
                path.unlink()
            except BlockingIOError:
                oldest = min(oldest, path.stat().st_mtime)
    return oldest
