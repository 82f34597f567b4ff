"""A run folder as training uses it: one writer, and only ever its own files."""

import contextlib
import logging
import os
import re
import shutil
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from fcm_jax import storage
from fcm_jax.errors import InputError
from fcm_jax.runs import checkpoints
from fcm_jax.runs.checkpoints import DamagedError, Snapshot
from fcm_jax.runs.config import RunConfig
from fcm_jax.runs.logs import METRICS

log = logging.getLogger(__name__)

CONFIG = "config.json"
SPLIT = "split.json"
CHECKPOINTS = "checkpoints"
_KEPT = 2  # latest checkpoints, so that a damaged one has a predecessor


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path

    @contextlib.contextmanager
    def claimed(self) -> Iterator[None]:
        """Holds the folder against other processes. The system lets go if this one is killed."""
        if checkpoints.is_step(self.path):
            raise InputError(
                f"{self.path} is one step of a run. To resume, give the run's folder as --workdir; "
                "to start a new run from this step, give it as --init-from."
            )
        if not (self.path / CONFIG).exists():
            for name in (SPLIT, METRICS, CHECKPOINTS):
                if (self.path / name).exists():
                    raise InputError(
                        f"{self.path} holds {name}, but no {CONFIG} of an fcm run. "
                        "Nothing was changed; give another --workdir."
                    )
        self.config()
        busy = f"another process is training in {self.path}. Stop it, or give another --workdir."
        with storage.locked(self.path / ".fcm.lock", busy):
            yield

    def config(self) -> RunConfig | None:
        return RunConfig.read(self.path / CONFIG) if (self.path / CONFIG).exists() else None

    def steps(self) -> list[int]:
        """The saved steps, newest first."""
        names = (path.name for path in (self.path / CHECKPOINTS).glob("*") if path.is_dir())
        return sorted((int(name) for name in names if name.isdecimal()), reverse=True)

    def checkpoint(self, step: int) -> Path:
        return self.path / CHECKPOINTS / str(step)

    def begin(self, config: RunConfig, write_split: Callable[[Path], None]) -> Snapshot | None:
        """Records the run, or checks that it is the one found here. Returns where it had got to."""
        stored = self.config()
        if stored and self.steps() and (differences := list(stored.differences(config))):
            raise InputError(
                f"{self.path} holds another run: {'; '.join(differences)}. "
                "Repeat its settings to resume it, or give another --workdir."
            )
        storage.write_text(self.path / CONFIG, config.to_json())
        write_split(self.path / SPLIT)
        for leftover in (self.path / CHECKPOINTS).glob(f"{checkpoints.PARTIAL}*"):
            shutil.rmtree(leftover)
        return self._latest()

    def save(self, snapshot: Snapshot) -> None:
        """Adds a checkpoint, and only then drops those that are no longer needed."""
        step, earlier = snapshot.progress.step, self.steps()
        if step in earlier or step == 0:
            return
        try:
            checkpoints.write(
                self.checkpoint(step), snapshot, (self.path / CONFIG, self.path / SPLIT)
            )
        except (OSError, ValueError) as error:  # TensorStore reports a full disk as a ValueError
            code = re.search(r"os_error_code='(\d+)'", str(error))
            cause = os.strerror(int(code[1])) if code else error
            kept = f"Step {earlier[0]} is intact" if earlier else "There is no earlier checkpoint"
            raise InputError(
                f"step {step} could not be saved in {self.path}: {cause}. {kept}. "
                "If the disk is full, free some space; then run the same command."
            ) from error
        self._prune()

    def _latest(self) -> Snapshot | None:
        for step in self.steps():
            folder = self.checkpoint(step)
            try:
                return checkpoints.read_snapshot(folder)
            except DamagedError as error:
                aside = folder.rename(folder.with_name(f"damaged-{step}-{time.time_ns()}"))
                log.warning(f"{error} It is now {aside.name}; going back to what came before.")
        return None

    def _prune(self) -> None:
        steps = self.steps()
        try:
            best = {checkpoints.read_progress(self.checkpoint(s)).best_step for s in steps[:_KEPT]}
        except DamagedError:
            return
        for step in set(steps[_KEPT:]) - best:
            checkpoints.remove(self.checkpoint(step))
