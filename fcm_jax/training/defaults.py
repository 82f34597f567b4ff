"""Every default of training. Where a model departs from them, its `ModelSpec` says so."""

from typing import Any

from fcm_jax.models.config import ModelConfig
from fcm_jax.runs.config import Preset

MODEL: dict[str, Any] = {
    "name": "fcm",
    "task": "patch",
    "views": None,  # as many as the data has, up to 7
    "layers": 4,
    "patch_size": 128,
    "activation": "tanh",
}
RECIPE: dict[str, Any] = {
    "preset": "default",
    "seed": 0,
    "learning_rate": 1e-3,
    "decay_factor": 0.1,
    "adam_b1": 0.9,
    "adam_b2": 0.99,
    "augment": True,
    "vary_camera": True,
    "clip_norm": 5.0,
    "full_rate_inputs": 128,
    "precision": "float32",
}

# What `--preset paper` changes.
PAPER_VIEWS = 7
PAPER_RECIPE = {"augment": False, "vary_camera": False, "clip_norm": None, "full_rate_inputs": None}

# The small first run, for a CPU with no dataset, where the paper's size would take an hour.
SMALL_SCENES: dict[str, Any] = {"scenes": 48, "size": 128}
SMALL_MODEL = {"views": 3, "patch_size": 32}
SMALL_RECIPE = {"batch_size": 32, "learning_rate": 0.004, "decay_every": 2900}
SMALL_STEPS = 3600

# For each run of `fcm ablate`.
ABLATION_STEPS = 3000
ABLATION_DECAY_AT = 0.8


def batch_size(model: ModelConfig, window: int) -> int:
    """For examples that are `window` pixels wide."""
    if model.learns_from_points:
        return 256
    if model.task == "patch":
        return 64
    crops = 4_500_000 // (model.view_count * window**2)
    return min(max(crops, 4), 16)


def schedule(model: ModelConfig, preset: Preset, epoch: int) -> dict[str, Any]:
    """The most steps to run, and the recipe's intervals, for an epoch of `epoch` steps.

    No interval depends on `--steps`, so a longer run repeats a shorter one and then goes on.
    """
    if preset == "paper":
        return {
            "steps": 50 * epoch,
            "warmup_steps": 0,
            "decay_every": 10 * epoch,
            "validate_every": epoch,
        }
    if model.task == "segment":
        # It starts from trained weights and learns from many cells a step, so it is short.
        steps = max(2 * epoch, 1000)
        return {
            "steps": steps,
            "warmup_steps": 100,
            "decay_every": round(0.75 * steps),
            "validate_every": steps // 4,
            "max_lr_decays": 1,
        }
    # With floors, so that a dataset of a few scenes is not decayed to nothing within seconds.
    decay_every = max(10 * epoch, 2000)
    return {
        "steps": 5 * decay_every,
        "warmup_steps": min(max(epoch, 10), 100),
        "decay_every": decay_every,
        "validate_every": max(epoch, 200),
        "max_lr_decays": 2,
    }


def patience(decay_every: int, validate_every: int) -> int:
    """Enough validations for a decay of the learning rate to show what it brings."""
    return -(-decay_every // validate_every) + 2
