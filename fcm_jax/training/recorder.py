"""Writes logs and checkpoints on the leading host, checkpoints in the background."""

from concurrent.futures import Future, ThreadPoolExecutor
from types import TracebackType
from typing import Self

from fcm_jax.errors import InputError
from fcm_jax.runs.checkpoints import Snapshot
from fcm_jax.runs.folder import RunFolder
from fcm_jax.runs.logs import Logs
from fcm_jax.runs.progress import LogLine, Progress
from fcm_jax.training import cluster, health


class Recorder:
    """A failed write sets `failed` and is raised on leaving, so that all hosts stop in step."""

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

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, kind: type | None, error: BaseException | None, _trace: TracebackType | None
    ) -> None:
        self._wait()
        self._thread.shutdown()
        if self._error and not error:
            raise self._error
        if self._logs:
            self._logs.close()

    def _wait(self) -> None:
        if self._saving:
            self._error, self._saving = self._saving.exception() or self._error, None
