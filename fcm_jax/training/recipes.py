"""The numbers that a run takes when the user names none."""

import math

from fcm_jax.models.config import ModelConfig
from fcm_jax.runs.config import Length, Recipe
from fcm_jax.training.options import TrainOptions

_DECAY_EPOCHS = 10
_MOST_EPOCHS = 50
_WARMUP_STEPS = 100
_FULL_RATE_INPUTS = 128
# Floors, so that a dataset of a few scenes is not decayed to nothing within seconds.
_FEWEST_DECAY_STEPS = 2000
_FEWEST_VALIDATION_STEPS = 200
# The dense task starts from trained weights and learns from many cells a step, so it is short.
_DENSE_EPOCHS = 2
_FEWEST_DENSE_STEPS = 1000
_DENSE_DECAY_AT = 0.75
_DENSE_BATCH_PIXELS = 4_500_000


def choose_recipe(
    options: TrainOptions, model: ModelConfig, examples: int, window: int
) -> tuple[Recipe, Length]:
    """For an epoch of `examples` windows, each `window` pixels wide.

    No interval depends on `--steps`, so a longer run repeats a shorter one and then goes on.
    """
    paper, dense = options.preset == "paper", model.task == "segment"
    crops = min(max(_DENSE_BATCH_PIXELS // (model.view_count * window**2), 4), 16)
    batch_size = options.batch_size or (crops if dense else 64)
    epoch = math.ceil(examples / batch_size)

    validate_every = epoch if paper else max(epoch, _FEWEST_VALIDATION_STEPS)
    if paper:
        decay_every, steps = _DECAY_EPOCHS * epoch, _MOST_EPOCHS * epoch
    elif dense:
        steps = max(_DENSE_EPOCHS * epoch, _FEWEST_DENSE_STEPS)
        decay_every, validate_every = round(_DENSE_DECAY_AT * steps), steps // 4
    else:
        decay_every = max(_DECAY_EPOCHS * epoch, _FEWEST_DECAY_STEPS)
        steps = _MOST_EPOCHS * decay_every // _DECAY_EPOCHS
    decay_every = options.decay_every or decay_every
    validate_every = options.validate_every or validate_every

    fine_tuned = model.name in ("center", "angular-filter")
    one_view_fcm = model.name == "fcm" and model.views == 1  # no differences between views to lose
    recipe = Recipe(
        preset=options.preset,
        seed=options.seed,
        batch_size=batch_size,
        learning_rate=options.learning_rate or (1e-4 if fine_tuned else 1e-3),
        warmup_steps=0 if paper else _WARMUP_STEPS,
        decay_every=decay_every,
        validate_every=validate_every,
        # Long enough for a cut in the learning rate to show what it brings.
        patience=math.ceil(decay_every / validate_every) + 2,
        augment=not paper,
        clip_norm=None if paper else 5.0,
        precision=options.precision,
        most_cuts=None if paper else 1 if dense else 2,
        full_rate_inputs=None if paper or fine_tuned or one_view_fcm else _FULL_RATE_INPUTS,
    )
    steps = options.steps or (options.epochs or 0) * epoch or steps
    length = Length(steps, options.steps is None, options.checkpoint_every or validate_every)
    return recipe, length
