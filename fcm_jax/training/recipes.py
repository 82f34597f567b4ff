"""The numbers that a run takes when the user names none."""

from typing import Any

from fcm_jax.models.config import ModelConfig
from fcm_jax.runs.config import Preset

_DECAY_EPOCHS = 10
_MOST_EPOCHS = 50
_FEWEST_WARMUP_STEPS, _WARMUP_STEPS = 10, 100
FULL_RATE_INPUTS = 128
# Floors, so that a dataset of a few scenes is not decayed to nothing within seconds.
_FEWEST_DECAY_STEPS = 2000
_FEWEST_VALIDATION_STEPS = 200
# The dense task starts from trained weights and learns from many cells a step, so it is short.
_DENSE_EPOCHS = 2
_FEWEST_DENSE_STEPS = 1000
_DENSE_DECAY_AT = 0.75
_DENSE_BATCH_PIXELS = 4_500_000


def default_batch_size(model: ModelConfig, window: int) -> int:
    """For examples that are `window` pixels wide."""
    if model.learns_from_points:
        return 256
    crops = min(max(_DENSE_BATCH_PIXELS // (model.view_count * window**2), 4), 16)
    return crops if model.task == "segment" else 64


def default_recipe(
    model: ModelConfig, preset: Preset, batch_size: int, epoch: int
) -> tuple[dict[str, Any], int]:
    """Settings of `TrainingRecipe`, and the most steps to run, for an epoch of `epoch` steps.

    No interval depends on `--steps`, so a longer run repeats a shorter one and then goes on.
    """
    paper, dense = preset == "paper", model.task == "segment"
    if paper:
        steps, decay_every, validate_every = _MOST_EPOCHS * epoch, _DECAY_EPOCHS * epoch, epoch
    elif dense:
        steps = max(_DENSE_EPOCHS * epoch, _FEWEST_DENSE_STEPS)
        decay_every, validate_every = round(_DENSE_DECAY_AT * steps), steps // 4
    else:
        decay_every = max(_DECAY_EPOCHS * epoch, _FEWEST_DECAY_STEPS)
        steps = _MOST_EPOCHS * decay_every // _DECAY_EPOCHS
        validate_every = max(epoch, _FEWEST_VALIDATION_STEPS)
    warmup = min(max(epoch, _FEWEST_WARMUP_STEPS), _WARMUP_STEPS)
    recipe = {
        "preset": preset,
        "seed": 0,
        "batch_size": batch_size,
        "learning_rate": 1e-3,
        "warmup_steps": 0 if paper else _WARMUP_STEPS if dense else warmup,
        "decay_every": decay_every,
        "validate_every": validate_every,
        "augment": not paper,
        "clip_norm": None if paper else 5.0,
        "precision": "float32",
        "max_lr_decays": None if paper else 1 if dense else 2,
        "full_rate_inputs": None if paper else FULL_RATE_INPUTS,
    }
    return {**recipe, **model.spec.recipe(model)}, steps
