"""A trained model, as evaluation, prediction and `--init-from` open it."""

import dataclasses
import hashlib
import logging
from pathlib import Path

import jax

from fcm_jax.errors import InputError
from fcm_jax.pretrained.spec import Params
from fcm_jax.runs import checkpoints, shipped
from fcm_jax.runs.checkpoints import DamagedError
from fcm_jax.runs.classifier import is_classifier
from fcm_jax.runs.config import RunConfig
from fcm_jax.runs.folder import CHECKPOINTS, CONFIG, SPLIT, RunFolder
from fcm_jax.runs.progress import LogLine

log = logging.getLogger(__name__)

# Validation sees lone cells. In a map, smoothing and edge refinement already act like this
# temperature, as measured on validation photographs.
_SOFTENING = 2.0


@dataclasses.dataclass(frozen=True)
class StoredModel:
    config: RunConfig
    params: Params
    step: int
    history: tuple[LogLine, ...]
    folder: Path
    """The step's own folder."""

    @property
    def digest(self) -> str:
        """Of the weights."""
        return hashlib.sha256(
            b"".join(x.tobytes() for x in jax.tree.leaves(self.params))
        ).hexdigest()

    @property
    def temperature(self) -> float:
        """From the last validation up to this step, if the recipe calibrates."""
        found = (line for line in self.history[::-1] if line["step"] <= self.step)
        of_cells = next((line["temperature"] for line in found if "temperature" in line), 1.0)
        return max(1.0, of_cells / _SOFTENING) if self.config.model.smoothing else of_cells

    @property
    def split_file(self) -> Path:
        return self.folder / SPLIT

    @property
    def is_shipped(self) -> bool:
        """Also true of a head that was rebuilt elsewhere."""
        return shipped.holds_head(self.folder)

    @property
    def run_folder(self) -> Path:
        """The run that the step lies in, or the step's folder if it was copied out of one."""
        return self.folder.parents[1] if self.folder.parent.name == CHECKPOINTS else self.folder


def names_shipped(checkpoint: str | Path) -> bool:
    """Whether a shipped model is meant. A model of the user's in a folder of its name wins."""
    is_name = str(checkpoint) in (shipped.DEFAULT, shipped.SMALL)
    return is_name and not Path(checkpoint, CONFIG).exists()


def read_model(checkpoint: str | Path) -> StoredModel:
    """Opens one step's folder, or a run's best step. Without validation the latest is the best."""
    path = shipped.FOLDER / checkpoint if names_shipped(checkpoint) else Path(checkpoint)
    path = path.expanduser().resolve()
    if shipped.holds_head(path):
        record, (params, history) = RunConfig.read(path / CONFIG), shipped.read_head(path)
        return StoredModel(
            record, params, history[-1]["step"] if history else record.stop.steps, history, path
        )
    if checkpoints.is_step(path):
        return _load_step(path)
    run = RunFolder(path.parent if path.name == CHECKPOINTS else path)
    config = run.config() if run.path.is_dir() else None
    if config is None and is_classifier(path):
        raise InputError(f"{checkpoint} is the output of `fcm probe`. It is no run.")
    if config is None:
        raise InputError(
            f"{checkpoint} is neither a run folder nor one of its checkpoints. "
            "Give the --workdir of `fcm train`."
        )
    for step in run.steps():
        try:
            latest = checkpoints.read_progress(run.checkpoint(step))
            best = _load_best(run, latest.best_step or step, step)
        except DamagedError as error:
            log.warning(f"{error} Trying the one before.")
            continue
        # The run's own config follows its data, if that was moved between two checkpoints.
        return dataclasses.replace(best, config=config, history=latest.history)
    raise InputError(f"{checkpoint} has no intact checkpoint. Run its `fcm train` command again.")


def _load_best(run: RunFolder, best: int, latest: int) -> StoredModel:
    if best != latest:
        try:
            return _load_step(run.checkpoint(best))
        except DamagedError as error:
            log.warning(f"{error} It was the best one; using step {latest}.")
    return _load_step(run.checkpoint(latest))


def _load_step(folder: Path) -> StoredModel:
    params, progress = checkpoints.read_params(folder), checkpoints.read_progress(folder)
    config = RunConfig.read(folder / CONFIG)
    return StoredModel(config, params, progress.step, progress.history, folder)
