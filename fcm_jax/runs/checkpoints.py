"""One step's folder: Orbax arrays, the run's records, and a checksum of every file."""

import dataclasses
import errno
import json
import os
import shutil
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import jax

from fcm_jax import storage
from fcm_jax.errors import InputError
from fcm_jax.pretrained.spec import Params
from fcm_jax.runs.progress import Progress

CHECKSUMS = "checksums.json"
PARTIAL = ".partial-"
_PROGRESS = "progress.json"


class DamagedError(InputError):
    """A checkpoint's files are not those that were written."""


@dataclasses.dataclass(frozen=True)
class Snapshot:
    """A run's whole state, on the host."""

    params: Params
    moments: Params
    """Adam's `mu` and `nu`, stored apart since inference needs neither."""
    progress: Progress


def write(folder: Path, snapshot: Snapshot, records: Iterable[Path]) -> None:
    """The folder gets its name only once all of it is on the disk."""
    scratch = folder.absolute().with_name(PARTIAL + folder.name)
    try:
        scratch.mkdir(parents=True)
        with _checkpointer() as checkpointer:
            checkpointer.save(scratch / "params", snapshot.params)
            checkpointer.save(scratch / "optimizer", snapshot.moments)
        for record in records:
            shutil.copyfile(record, scratch / record.name)
        (scratch / _PROGRESS).write_text(json.dumps(dataclasses.asdict(snapshot.progress)))
        files = sorted(path for path in scratch.rglob("*") if path.is_file())
        sums = {path.relative_to(scratch).as_posix(): storage.sha256(path) for path in files}
        (scratch / CHECKSUMS).write_text(json.dumps(sums, indent=1))
        for path in (*scratch.rglob("*"), scratch):
            _flush(path)
        scratch.rename(folder)
        _flush(folder.parent)
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


def remove(folder: Path) -> None:
    """Renames first, so that a half-deleted checkpoint is never found."""
    shutil.rmtree(folder.rename(folder.with_name(PARTIAL + folder.name)))


def is_step(folder: Path) -> bool:
    """Whether a folder is one step of a run, even a damaged one."""
    return (folder / CHECKSUMS).exists() or (folder / "params").is_dir()


def read_progress(folder: Path) -> Progress:
    _verify(folder, _PROGRESS)
    return Progress.from_json(json.loads((folder / _PROGRESS).read_text()))


def read_params(folder: Path) -> Params:
    _verify(folder, "params/", "config.json", "split.json")
    return _restore(folder / "params")


def read_snapshot(folder: Path) -> Snapshot:
    _verify(folder, "optimizer/")
    return Snapshot(read_params(folder), _restore(folder / "optimizer"), read_progress(folder))


def _checkpointer() -> Any:
    import orbax.checkpoint as ocp  # slow to import, and the shipped model does without it

    # Hosts hold equal copies of the state, so each reads or writes alone and waits for no other.
    me = jax.process_index()
    alone = ocp.options.MultiprocessingOptions(
        primary_host=me, active_processes={me}, barrier_sync_key_prefix=f"host{me}"
    )
    handler = ocp.PyTreeCheckpointHandler(multiprocessing_options=alone, use_compression=False)
    return ocp.Checkpointer(handler, multiprocessing_options=alone)


def _restore(folder: Path) -> Any:
    with _checkpointer() as checkpointer:
        return checkpointer.restore(folder.absolute())


def _verify(folder: Path, *prefixes: str) -> None:
    name = CHECKSUMS
    try:
        sums = json.loads((folder / CHECKSUMS).read_text())
        for prefix in prefixes:
            for name in [name for name in sums if name.startswith(prefix)] or [prefix]:
                if storage.sha256(folder / name) != sums[name]:
                    raise ValueError(name)
    except (OSError, ValueError, LookupError, TypeError) as error:
        if isinstance(error, OSError) and error.errno not in (errno.ENOENT, errno.EIO):
            raise  # no permission, say, which is no reason to give a checkpoint up
        raise DamagedError(
            f"Checkpoint {folder} is damaged: {name} is missing or altered."
        ) from error


def _flush(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
