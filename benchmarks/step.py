"""The training step alone, on any backend. It needs JAX, Flax and Optax, and no dataset.

python -m benchmarks.step [--steps 50]
"""

import argparse
import functools

import jax
import numpy as np

from benchmarks.fixtures import interleaved
from fcm_jax.cli import process
from fcm_jax.models.backend import micro_batch_limit
from fcm_jax.models.building import build_model
from fcm_jax.models.config import ModelConfig, Precision
from fcm_jax.runs.config import Recipe
from fcm_jax.training.cluster import Layout
from fcm_jax.training.steps import Learner, MicroBatch, local_sharding

BATCH = 64


def make_learner(precision: Precision) -> Learner:
    recipe = Recipe("default", 0, BATCH, 1e-3, 100, 2000, 200, 12, True, 5.0, precision)
    model = build_model(ModelConfig(), 12, precision=precision)
    params = jax.jit(model.init)(jax.random.key(0), np.zeros((1, 25, 128, 128, 3), np.uint8))
    return Learner(model, recipe, params["params"])


def run(learner: Learner, batch: list[MicroBatch], steps: int) -> None:
    jax.block_until_ready(
        [learner.step(jax.device_put(batch, local_sharding())) for _ in range(steps)]
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, help="in a round; 50 on an accelerator and 1 on a CPU")
    steps = parser.parse_args().steps
    process.tune_for_training()
    steps = steps or (1 if jax.default_backend() == "cpu" else 50)

    layout = Layout.of(BATCH, micro_batch_limit(25 * 128 * 128))
    shape, rng = (jax.local_device_count(), layout.size), np.random.default_rng(0)
    views = rng.integers(0, 256, (*shape, 25, 128, 128, 3), np.uint8)
    targets = np.eye(12, dtype=np.float32)[rng.integers(0, 12, shape)]
    on_host = [MicroBatch({"views": views}, targets)] * layout.rounds
    batches = {
        "on the device": jax.device_put(on_host, local_sharding()),
        "sent each step": on_host,
    }

    works = {}
    for precision in ("float32", "bfloat16"):
        learner = make_learner(precision)
        for where, batch in batches.items():
            works[f"{precision} | {where}"] = functools.partial(run, learner, batch, steps)
    times = interleaved(works, rounds=3)
    print(f"{jax.device_count()} x {jax.devices()[0].device_kind}, JAX {jax.__version__}")
    print("| precision | pixels | patches/s | ratio |\n|---|---|---|---|")
    for name, time in times.items():
        print(f"| {name} | {steps * BATCH / time:.0f} | {next(iter(times.values())) / time:.2f} |")


if __name__ == "__main__":
    main()
