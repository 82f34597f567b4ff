"""Where caches live, and how files are checked, and written so that no reader sees half of one."""

import contextlib
import hashlib
import os
import uuid
from collections.abc import Iterator
from pathlib import Path


def cache_folder(kind: str) -> Path:
    """The folder for one kind of rebuildable data, under `FCM_CACHE` or `~/.cache/fcm-jax`."""
    default = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache") / "fcm-jax"
    folder = Path(os.environ.get("FCM_CACHE") or default).expanduser().absolute() / kind
    folder.mkdir(parents=True, exist_ok=True)
    return folder


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yields a scratch path with the same suffix, which becomes `path` if the block succeeds."""
    scratch = path.with_name(f".partial-{uuid.uuid4().hex[:12]}{path.suffix}")
    try:
        yield scratch
        with scratch.open("rb+") as file:
            os.fsync(file.fileno())
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    """Writes UTF-8 text, all or nothing."""
    with replacing(path) as scratch:
        scratch.write_text(text, encoding="utf-8", errors="backslashreplace")


def sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
