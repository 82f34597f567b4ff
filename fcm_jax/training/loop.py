"""The training loop, for every model and both tasks."""

import contextlib
import dataclasses
import logging
import time
from collections.abc import Callable

import jax
import numpy as np
from tqdm import tqdm

from fcm_jax.runs.checkpoints import Snapshot
from fcm_jax.runs.config import RunConfig
from fcm_jax.runs.progress import LogLine, Progress, Tally
from fcm_jax.training import cluster, health
from fcm_jax.training.feed import Feed
from fcm_jax.training.losses import Sums
from fcm_jax.training.recorder import Recorder
from fcm_jax.training.steps import TEMPERATURES, Learner, fetch_tallies
from fcm_jax.training.stopping import StopRequest

log = logging.getLogger(__name__)

LOG_EVERY = 10
_QUIET_SECONDS = 60  # between lines of progress where there is no terminal for a bar


def is_finished(config: RunConfig, progress: Progress) -> bool:
    converged = config.stop.stop_early and progress.stale >= config.recipe.patience
    return converged or progress.step >= config.stop.steps


def run_loop(
    config: RunConfig,
    learner: Learner,
    feeds: tuple[Feed, Feed],
    progress: Progress,
    recorder: Recorder,
    stop: StopRequest,
) -> Progress:
    """Trains until the run is finished or asked to stop, and returns what was last saved."""
    (train, validation), last = feeds, config.stop.steps
    steps = range(progress.step + 1, last + 1)
    # Waiting costs nothing on a CPU. An accelerator is left to run ahead between log lines.
    wait_every = 1 if jax.default_backend() == "cpu" else LOG_EVERY
    running: list[Sums] = []

    def settle(progress: Progress) -> Progress:
        for tally in fetch_tallies(running):
            progress = health.count_step(progress, tally)
        running.clear()
        return progress

    def should_stop() -> bool:
        return cluster.any_host(stop.signal is not None or recorder.failed)

    with contextlib.closing(_Display(config, progress.step)) as display:
        for step, batch in zip(steps, train.shuffled(steps), strict=True):
            validating = len(validation) and (
                step % config.recipe.validate_every == 0 or step == last
            )
            saving = step % config.stop.checkpoint_every == 0
            if validating:
                # What to save if validation is cut short: this step is then done again.
                progress = settle(progress)
                before = Snapshot(*learner.arrays(), progress)
            running.append(learner.step(batch))
            if step % wait_every and not (validating or saving or step == last):
                continue

            progress, scores = settle(progress), LogLine()
            if validating:
                scores = _validate(learner, validation, should_stop)
                if not scores:
                    recorder.save(before)
                    return before.progress
            if validating or step % LOG_EVERY == 0 or step == last:
                line = {"step": step} | progress.unlogged.means() | scores
                history = (*progress.history, line)
                progress = dataclasses.replace(progress, history=history, unlogged=Tally())
                progress = _note_validation(progress) if validating else progress
                recorder.log(line)
                display.show(line)
            display.advance(step)

            ending = should_stop() or is_finished(config, progress)
            if saving or ending or progress.best_step == step:
                recorder.save(Snapshot(*learner.arrays(), progress))
            if ending:
                break
    return progress


def _validate(learner: Learner, feed: Feed, should_stop: Callable[[], bool]) -> LogLine:
    """The scores of one pass, or none if it was cut short."""
    per_batch = []
    for batch in feed.in_order():
        if should_stop():
            return {}
        per_batch.append(learner.score(batch))
    sums = np.sum(per_batch, 0)
    scores = fetch_tallies(sums)[0].means("validation_")
    if len(sums) > 1:
        scores["temperature"] = float(TEMPERATURES[sums[:, 0].argmin()])
    return scores


def _note_validation(progress: Progress) -> Progress:
    """Loss says when to stop, and accuracy which step is best.

    On few scenes a network grows overconfident, so its loss rises while it is still improving.
    """
    lines = [line for line in progress.history if "validation_loss" in line]
    best = max(lines, key=lambda line: (line["validation_accuracy"], -line["validation_loss"]))
    lowest = min(lines, key=lambda line: line["validation_loss"])
    stale = len(lines) - 1 - lines.index(lowest)
    return dataclasses.replace(progress, best_step=int(best["step"]), stale=stale)


class _Display:
    """A bar with loss, speed and time left; without a terminal, the same as occasional lines."""

    def __init__(self, config: RunConfig, step: int) -> None:
        self._first, self._step, self._last = step, step, config.stop.steps
        self._started = self._spoke = time.monotonic()
        hidden = None if cluster.is_leader() else True
        self._bar = tqdm(None, "Training", self._last, initial=step, unit="step", disable=hidden)

    def advance(self, step: int) -> None:
        self._bar.update(step - self._step)
        self._step = step

    def show(self, line: LogLine) -> None:
        scores = ", ".join(f"{k.replace('_', ' ')} {v:.3f}" for k, v in line.items() if k != "step")
        self._bar.set_postfix_str(f"loss {line['loss']:.3f}", refresh=False)
        step, now = int(line["step"]), time.monotonic()
        overdue = self._bar.disable and (now - self._spoke > _QUIET_SECONDS or step == self._last)
        if cluster.is_leader() and ("validation_loss" in line or overdue):
            speed = (step - self._first) / (now - self._started)
            left = tqdm.format_interval((self._last - step) / speed)
            with tqdm.external_write_mode():
                log.info(f"Step {step}/{self._last}: {scores} ({speed:.2f} steps/s, {left} left)")
            self._spoke = now

    def close(self) -> None:
        self._bar.close()
