"""Writes logs and checkpoints on the leading host, checkpoints in the background."""

import contextlib
from concurrent.futures import Future, ThreadPoolExecutor

from fcm_jax.errors import InputError
from fcm_jax.runs.checkpoints import Snapshot
from fcm_jax.runs.folder import RunFolder
from fcm_jax.runs.logs import Logs
from fcm_jax.runs.progress import LogLine, Progress
from fcm_jax.training import cluster, health


class Recorder:
    """A failed write sets `failed` and is raised by `finish`, so that all hosts stop in step."""

    def __init__(self, folder: RunFolder, progress: Progress) -> None:
        self._folder = folder
        self._logs = Logs(folder.path, progress.history) if cluster.is_leader() else None
        self._thread = ThreadPoolExecutor(1)
        self._saving: Future | None = None
        self._error: BaseException | None = None

    @property
    def failed(self) -> bool:
        if self._saving and self._saving.done():
            self._wait()
        return self._error is not None

    def log(self, line: LogLine) -> None:
        try:
            if self._logs and not self._error:
                self._logs.append(line)
        except OSError as error:
            self._error = InputError(
                f"the log in {self._folder.path} could not be written: {error.strerror}. Saved "
                "checkpoints are intact. If the disk is full, free some space; then run the same "
                "command."
            )

    def save(self, snapshot: Snapshot) -> None:
        health.check_finite(snapshot)
        self._wait()
        if cluster.is_leader() and not self._error:
            self._saving = self._thread.submit(self._folder.save, snapshot)

    def finish(self) -> None:
        """Waits for the last checkpoint, and raises what went wrong with any write."""
        self._wait()
        if self._error:
            raise self._error

    def close(self) -> None:
        self._thread.shutdown()
        if self._logs:
            with contextlib.suppress(OSError):  # a full disk, which `finish` reports
                self._logs.close()

    def _wait(self) -> None:
        if self._saving:
            self._error, self._saving = self._saving.exception() or self._error, None
