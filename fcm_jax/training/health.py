"""Stops a run that can no longer learn, before it overwrites a good checkpoint."""

import dataclasses
import math

import jax
import numpy as np
import scipy.special

from fcm_jax.errors import InputError
from fcm_jax.runs.checkpoints import Snapshot
from fcm_jax.runs.progress import Progress, Tally

WATCH_STEPS = 500
_REMEDY = "Start a new --workdir with a lower --learning-rate, or without --preset paper."


class CannotLearnError(InputError):
    """The run has collapsed or turned non-finite."""


def count_step(progress: Progress, tally: Tally) -> Progress:
    """The progress after one more step."""
    step, watched = progress.step + 1, progress.watched + tally
    if not math.isfinite(tally.loss):
        raise CannotLearnError(
            f"training stopped: the loss is not finite at step {step}. {_REMEDY}"
        )
    if step % WATCH_STEPS == 0:
        # A network that ignores its input does best with the class frequencies, at their entropy.
        frequencies = np.divide(watched.per_class, watched.weight or 1)
        loss, blind = watched.means()["loss"], scipy.special.entr(frequencies).sum()
        if loss > 0.995 * blind > 0:
            raise CannotLearnError(
                f"training collapsed: over steps {step - WATCH_STEPS + 1} to {step} the loss was "
                f"{loss:.3f}, and guessing without looking gives {blind:.3f}. Either the "
                f"classes look alike to this model, or it has died. {_REMEDY}"
            )
        watched = Tally()
    return dataclasses.replace(
        progress, step=step, unlogged=progress.unlogged + tally, watched=watched
    )


def check_finite(snapshot: Snapshot) -> None:
    arrays = jax.tree.leaves((snapshot.params, snapshot.moments))
    if not all(np.isfinite(array).all() for array in arrays):
        step = snapshot.progress.step
        raise CannotLearnError(
            f"training stopped: the weights are not finite at step {step}. {_REMEDY}"
        )
