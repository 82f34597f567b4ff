"""Where caches live, and how files are checked, and written so that no reader sees half of one."""

import contextlib
import hashlib
import os
import shutil
import uuid
from collections.abc import Iterable, Iterator
from pathlib import Path

import filelock

from fcm_jax.errors import InputError

_unfinished: set[Path] = set()


def cache_folder(kind: str) -> Path:
    """The folder for one kind of rebuildable data, under `FCM_CACHE` or `~/.cache/fcm-jax`."""
    default = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache") / "fcm-jax"
    folder = Path(os.environ.get("FCM_CACHE") or default).expanduser().absolute() / kind
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise cache_error(folder, error) from None
    return folder


def cache_error(folder: Path, error: OSError) -> InputError:
    return InputError(
        f"{folder}: the cache cannot be written ({error.strerror}). Free some space, or set "
        "FCM_CACHE to a folder that you can write to; finished scenes are kept."
    )


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yields a scratch path with the same suffix, which becomes `path` if the block succeeds."""
    scratch = path.with_name(f".partial-{uuid.uuid4().hex[:12]}{path.suffix}")
    _unfinished.add(scratch)
    try:
        yield scratch
        with scratch.open("rb+") as file:
            os.fsync(file.fileno())
        scratch.replace(path)
    except OSError as error:  # A failed write names no file, and users do not know the scratch one.
        error.filename = str(path) if error.filename in (None, str(scratch)) else error.filename
        raise
    finally:
        with contextlib.suppress(OSError):
            scratch.unlink()
        _unfinished.discard(scratch)


@contextlib.contextmanager
def replacing_folder(folder: Path, scratch: Path, outdated: Iterable[Path] = ()) -> Iterator[Path]:
    """Yields `scratch`, empty. If the block succeeds, its entries move into `folder`.

    The `outdated` files are deleted first. Entries move in reverse order of their names, so that
    `image/`, which makes a folder a dataset, arrives after its labels.
    """
    shutil.rmtree(scratch, ignore_errors=True)  # Left by a run that was killed.
    scratch.mkdir()
    try:
        yield scratch
        folder.mkdir(exist_ok=True)
        for file in outdated:
            file.unlink(missing_ok=True)
        for entry in sorted(scratch.iterdir(), reverse=True):
            entry.replace(folder / entry.name)
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


def locked(lock_file: Path, refusal: str) -> contextlib.AbstractContextManager:
    """Holds a lock for a `with` block, or raises `refusal` if another process holds it."""
    lock_file.parent.mkdir(parents=True, exist_ok=True)
    try:
        return filelock.FileLock(lock_file).acquire(blocking=False)
    except filelock.Timeout:
        raise InputError(refusal) from None


def remove_unfinished() -> None:
    """For a process that is about to exit without leaving its `replacing` blocks."""
    for scratch in list(_unfinished):
        scratch.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    """Writes UTF-8 text, all or nothing."""
    with replacing(path) as scratch:
        scratch.write_text(text, encoding="utf-8", errors="backslashreplace")


def sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
