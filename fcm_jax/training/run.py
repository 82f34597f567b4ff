"""One run from start to end: claim the folder, resume or initialise, train."""

import contextlib
import dataclasses
import logging
import signal
from collections.abc import Iterator
from pathlib import Path

import jax

from fcm_jax.data.splits import Split, read_stored_split, write_split
from fcm_jax.errors import InputError
from fcm_jax.models.building import build_model, count_parameters, output_names
from fcm_jax.runs.checkpoints import Snapshot
from fcm_jax.runs.config import RunConfig
from fcm_jax.runs.folder import SPLIT, RunFolder
from fcm_jax.runs.progress import Progress
from fcm_jax.text import format_count, format_list
from fcm_jax.training import cluster
from fcm_jax.training.feed import make_feeds
from fcm_jax.training.initial import first_snapshot
from fcm_jax.training.loop import is_finished, run_loop
from fcm_jax.training.plan import Plan
from fcm_jax.training.recorder import Recorder
from fcm_jax.training.steps import Learner
from fcm_jax.training.stopping import stop_requests

log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class TrainingOutcome:
    progress: Progress
    stopped_by: int | None = None
    """The signal that ended the run before its time."""


@dataclasses.dataclass(frozen=True)
class StoredRun:
    """The run that a folder holds, once it has a checkpoint to go on from."""

    config: RunConfig
    split: Split


@contextlib.contextmanager
def open_run(workdir: Path) -> Iterator[tuple[RunFolder, StoredRun | None]]:
    """Holds the folder against other runs, and tells every host what is in it."""
    folder, stored = RunFolder(workdir.expanduser()), None
    with contextlib.ExitStack() as stack:
        with cluster.fail_on_all_hosts():
            if cluster.is_leader():
                stack.enter_context(folder.claimed())
                if folder.steps() and (config := folder.config()):
                    stored = StoredRun(config, read_stored_split(folder.path / SPLIT)[0])
        yield folder, cluster.record_from_leader(stored, StoredRun | None)


def run_plan(folder: RunFolder, plan: Plan) -> TrainingOutcome:
    """Trains in a folder that `open_run` holds, or goes on with the same run there."""
    resumed = None
    with contextlib.ExitStack() as stack:
        with cluster.fail_on_all_hosts():
            if cluster.is_leader():
                resumed = folder.begin(
                    plan.config, lambda path: write_split(path, plan.split, plan.scenes.scenes)
                )
        config, progress = plan.config, _agree(plan.config, resumed)
        with cluster.fail_on_all_hosts():
            recorder = stack.enter_context(contextlib.closing(Recorder(folder, progress)))
        if is_finished(config, progress):
            log.info(f"{folder.path} has finished, at step {progress.step}.")
            return TrainingOutcome(progress)

        model = build_model(
            config.model,
            len(output_names(config.model, config.classes)),
            precision=config.recipe.precision,
            paper_init=config.recipe.preset == "paper",
        )
        with cluster.fail_on_all_hosts():
            feeds = make_feeds(plan)
            start = resumed or first_snapshot(plan, model, feeds[0])
        params, moments = cluster.from_leader((start.params, start.moments))
        _announce(plan, count_parameters(params), progress)
        members = plan.scenes.members if config.model.task == "segment" else None
        learner = Learner(model, config.recipe, params, moments, progress.step, members)
        stop = stack.enter_context(stop_requests())
        progress = run_loop(config, learner, feeds, progress, recorder, stop)
        with cluster.fail_on_all_hosts():
            recorder.finish()
    return _conclude(folder, config, progress, stop.signal)


def _agree(config: RunConfig, resumed: Snapshot | None) -> Progress:
    """Checks that every host planned the leader's run, and tells each how far it has got."""
    leaders = cluster.record_from_leader(config, RunConfig)
    with cluster.fail_on_all_hosts():
        if any(leaders.differences(config)) or leaders.stop != config.stop:
            raise InputError(
                "this host's options or data differ from those of process 0. "
                "Run the same command on the same data everywhere."
            )
    return cluster.record_from_leader(resumed.progress if resumed else Progress(), Progress)


def _announce(plan: Plan, parameters: int, progress: Progress) -> None:
    config, split = plan.config, plan.split
    examples = "crops" if config.model.task == "segment" else "patches"
    examples = "pixels" if config.model.learns_from_points else examples
    log.info(
        f"Scenes: {len(split.train)} train ({len(plan.train.grid):,} {examples}), "
        f"{len(split.validation)} validation, {len(split.test)} test."
    )
    for purpose, names in (("validation", split.validation), ("testing", split.test)):
        if names:
            log.info(f"Held out for {purpose}, and never trained on: {format_list(names, 5)}.")
    devices = format_count(jax.device_count(), f"{jax.default_backend().upper()} device")
    log.info(f"Model: {config.model.describe()}; {parameters:,} parameters, on {devices}.")
    if progress.step:
        log.info(f"Resuming from step {progress.step}.")


def _conclude(
    folder: RunFolder, config: RunConfig, progress: Progress, by: int | None
) -> TrainingOutcome:
    if not is_finished(config, progress):
        log.info(f"Stopped and saved at step {progress.step}. The same command resumes.")
        return TrainingOutcome(progress, by or signal.SIGTERM)
    if progress.step < config.stop.steps:
        log.info(f"Validation loss has stopped falling, at step {progress.step}.")
    log.info(f"Finished. Best checkpoint: {folder.checkpoint(progress.best_step or progress.step)}")
    return TrainingOutcome(progress)
