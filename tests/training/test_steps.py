import dataclasses
import types

import flax.linen as nn
import numpy as np
import pytest
import scipy.special

from fcm_jax.errors import InputError
from fcm_jax.models.base import Outputs
from fcm_jax.models.config import ModelConfig
from fcm_jax.runs.config import TrainingRecipe
from fcm_jax.runs.progress import Progress, Tally
from fcm_jax.training import health
from fcm_jax.training.loop import _validate
from fcm_jax.training.options import TrainOptions
from fcm_jax.training.resolve import merge_recipe
from fcm_jax.training.steps import (
    Learner,
    MicroBatch,
    fetch_tallies,
    learning_rate,
    local_sharding,
    make_optimizer,
)

RECIPE = TrainingRecipe("default", 0, 6, 0.1, 0, 2, 1, 3, False, None, "float32")


class Linear(nn.Module):
    outputs = 3

    @nn.compact
    def __call__(self, x):
        return Outputs(nn.Dense(3, name="classify", precision="highest")(x), x)


def test_steps_over_padded_micro_batches_are_adam_on_the_mean_loss():
    rng, devices = np.random.default_rng(0), local_sharding().num_devices
    x, targets = rng.normal(size=(2, devices, 4, 5)), np.eye(3)[rng.integers(0, 3, (2, devices, 4))]
    targets[1, :, 2:] = 0
    kernel = rng.normal(size=(5, 3))
    params = {"classify": {"kernel": kernel.astype("f4"), "bias": np.zeros(3, "f4")}}
    learner = Learner(Linear(), RECIPE, params)
    batch = [MicroBatch({"x": a}, b) for a, b in zip(x, targets, strict=True)]

    real = targets.any(-1)
    inputs, wanted = np.c_[x[real], np.ones(real.sum())], targets[real]
    weights, mean, square = np.r_[kernel, np.zeros((1, 3))], 0, 0
    for step, rate in enumerate([0.1, 0.1, 0.01], 1):
        probabilities = scipy.special.softmax(inputs @ weights, -1)
        [tally] = fetch_tallies([learner.step(batch)])
        assert tally.means()["loss"] == pytest.approx(
            -np.log(probabilities[wanted > 0]).mean(), 1e-4
        )
        gradient = inputs.T @ (probabilities - wanted) / len(inputs)
        mean, square = 0.9 * mean + 0.1 * gradient, 0.99 * square + 0.01 * gradient**2
        weights -= rate * mean / (1 - 0.9**step) / np.sqrt(square / (1 - 0.99**step))
    np.testing.assert_allclose(learner.arrays()[0]["classify"]["kernel"], weights[:5], atol=1e-4)


def test_a_wide_layer_moves_its_units_no_faster_than_a_narrow_one():
    gradients = {"narrow": np.ones((128, 2)), "wide": np.ones((4, 4, 64, 2)), "bias": np.ones(999)}
    optimizer = make_optimizer(dataclasses.replace(RECIPE, full_rate_inputs=128))
    changes, _ = optimizer.update(gradients, optimizer.init(gradients))
    assert changes["narrow"][:, 0].sum() == pytest.approx(-0.1 * 128, 1e-4)
    assert changes["wide"][..., 0].sum() == pytest.approx(-0.1 * 128, 1e-4)
    assert changes["bias"][0] == pytest.approx(-0.1, 1e-4)


def test_warm_up_then_tenfold_cuts():
    recipe = dataclasses.replace(RECIPE, learning_rate=1.0, warmup_steps=4, decay_every=10)
    rates = [float(learning_rate(recipe, step)) for step in (0, 3, 9, 10, 20)]
    assert rates == pytest.approx([0.25, 1, 1, 0.1, 0.01])
    assert learning_rate(dataclasses.replace(recipe, max_lr_decays=1), 99) == pytest.approx(0.1)


def recipe_for(examples, **options):
    return merge_recipe(TrainOptions("run", **options), None, ModelConfig(), examples, 128)


def test_the_paper_preset_has_the_papers_numbers():
    recipe, length = recipe_for(6400, preset="paper")
    assert (recipe.batch_size, recipe.learning_rate, recipe.decay_factor) == (64, 1e-3, 0.1)
    assert (recipe.adam_b1, recipe.adam_b2, recipe.decay_every) == (0.9, 0.99, 1000)
    assert (recipe.warmup_steps, recipe.augment, recipe.clip_norm) == (0, False, None)
    assert recipe.full_rate_inputs is None
    assert (length.steps, length.stop_early) == (5000, True)


def test_a_tiny_dataset_is_not_decayed_to_nothing_and_length_changes_no_interval():
    recipe, length = recipe_for(84, steps=150)
    assert float(learning_rate(recipe, 149)) == pytest.approx(1e-3)
    assert (length.steps, length.stop_early) == (150, False)
    assert recipe == recipe_for(84, steps=99_999)[0] == recipe_for(84, epochs=3)[0]


@pytest.mark.parametrize("per_class", [(5.0, 5.0), (9.0, 1.0)])
def test_guessing_the_class_frequencies_is_a_collapse_and_doing_better_is_not(per_class):
    blind = -sum(count * np.log(count / 10) for count in per_class)
    progress = Progress(step=health.WATCH_STEPS - 1)
    assert health.count_step(progress, Tally(0.9 * blind, 5, per_class)).watched == Tally()
    with pytest.raises(InputError, match="collapsed"):
        health.count_step(progress, Tally(blind, 5, per_class))


def test_the_temperature_undoes_overconfidence():
    rng, devices = np.random.default_rng(0), local_sharding().num_devices
    x = rng.normal(size=(devices, 50, 3)).astype("f4")
    params = {"classify": {"kernel": 2 * np.eye(3, dtype="f4"), "bias": np.zeros(3, "f4")}}
    batch = [MicroBatch({"x": x}, scipy.special.softmax(x, -1))]
    learner = Learner(Linear(), dataclasses.replace(RECIPE, calibrate=True), params)
    scores = _validate(learner, types.SimpleNamespace(in_order=lambda: [batch]), lambda: False)
    assert scores["temperature"] == pytest.approx(2, 0.1)
    loss = -(batch[0].targets * scipy.special.log_softmax(2 * x, -1)).sum(-1).mean()
    assert scores["validation_loss"] == pytest.approx(loss, 1e-4)
