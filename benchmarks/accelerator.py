"""Checks and times the paper's network on whatever JAX runs on. It needs no dataset or network.

python -m benchmarks.accelerator [--seconds 240]
"""

import argparse
import functools
import importlib.util
import os
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
import numpy as np
import optax

import fcm_jax
from benchmarks.fixtures import BATCH, interleaved, noise_batch
from fcm_jax.cli import process
from fcm_jax.models import backend
from fcm_jax.models.building import build_model
from fcm_jax.models.config import ModelConfig, Precision
from fcm_jax.runs.config import TrainingRecipe
from fcm_jax.training.cluster import BatchLayout
from fcm_jax.training.steps import Learner, MicroBatch, local_sharding

PRECISIONS: tuple[Precision, ...] = ("float32", "bfloat16")


@functools.cache
def weights() -> Any:
    init = jax.jit(build_model(ModelConfig(), 12).init)
    return jax.device_get(init(jax.random.key(0), noise_batch()[0][:1])["params"])


def parity() -> bool:
    """This backend against the plain path on the CPU, in logits and gradients."""
    views, labels = (part[:2] for part in noise_batch())

    def results(precision: Precision, device: Any) -> list[np.ndarray]:
        def loss(params: Any, views: Any) -> Any:
            model = build_model(ModelConfig(), 12, precision=precision)
            logits = model.apply({"params": params}, views).logits
            return optax.softmax_cross_entropy_with_integer_labels(logits, labels).mean(), logits

        arguments = jax.device_put((weights(), views), device)
        return jax.device_get(jax.tree.leaves(jax.jit(jax.grad(loss, has_aux=True))(*arguments)))

    is_tuned, backend.is_tuned = backend.is_tuned, lambda: False
    expected = results("float32", jax.devices("cpu")[0])
    backend.is_tuned, passed = is_tuned, True
    print("| precision | products | worst relative error | allowed |\n|---|---|---|---|")
    for precision, products, allowed in (
        ("float32", "highest", 2e-3),
        ("float32", "default", 0.3 if jax.default_backend() == "tpu" else 0.1),
        ("bfloat16", "default", 0.3),
    ):
        with jax.default_matmul_precision(products):
            pairs = zip(results(precision, jax.devices()[0]), expected, strict=True)
        error = np.max([np.linalg.norm(a - b) / np.linalg.norm(b) for a, b in pairs])
        print(f"| {precision} | {products} | {error:.1e} | {allowed:g} |", flush=True)
        passed &= bool(error < allowed)
    return passed


def ours(precision: Precision, repeats: int) -> dict[str, Callable[[], object]]:
    recipe = TrainingRecipe("default", 0, BATCH, 1e-3, 100, 2000, 200, 12, True, 5.0, precision)
    learner = Learner(build_model(ModelConfig(), 12, precision=precision), recipe, weights())
    views, labels = noise_batch()
    layout = BatchLayout.of(BATCH, backend.micro_batch_limit(views[0, ..., 0].size))
    batch = [
        MicroBatch({"views": views[rows]}, np.eye(12, dtype=np.float32)[labels[rows]])
        for rows in layout.local_slots() % BATCH
    ]
    batch = jax.device_put(batch, local_sharding())
    return {
        "train": lambda: jax.block_until_ready([learner.step(batch) for _ in range(repeats)]),
        "infer": lambda: learner.score(batch * repeats),
    }


def speed() -> float:
    """Prints the table, and returns the seconds of a training step in float32."""
    on_cpu = jax.default_backend() == "cpu"
    repeats, builds = 1 if on_cpu else 20, {}
    for precision in PRECISIONS:
        builds["fcm-jax", precision] = ours(precision, repeats)
        if importlib.util.find_spec("torch"):
            from benchmarks import torch_fcm

            builds["PyTorch", precision] = torch_fcm.work(precision == "bfloat16", repeats)
    print("\n| task | build | precision | patches/s | to PyTorch |\n|---|---|---|---|---|")
    for task in ("infer", "train"):
        times = interleaved({key: work[task] for key, work in builds.items()}, rounds=3)
        for (name, precision), seconds in times.items():
            rate, ratio = repeats * BATCH / seconds, times.get(("PyTorch", precision), np.nan)
            print(f"| {task} | {name} | {precision} | {rate:.0f} | {ratio / seconds:.2f} |")
    return times["fcm-jax", "float32"] / repeats


def learning(scratch: Path, steps: int) -> None:
    start = time.perf_counter()
    fcm_jax.train(scratch / "run", data="synthetic", steps=steps, decay_every=steps * 4 // 5 + 1)
    metrics, _ = fcm_jax.evaluate(scratch / "run")
    print(
        f"\n{steps} steps on synthetic scenes took {time.perf_counter() - start:.0f} s with "
        f"rendering and scoring, and label {metrics['accuracy']:.1%} of the test patches."
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=240, help="to spend on training steps")
    budget = parser.parse_args().seconds
    with tempfile.TemporaryDirectory() as scratch:
        os.environ |= {"FCM_CACHE": scratch, "XLA_PYTHON_CLIENT_PREALLOCATE": "false"}
        process.tune_for_training()
        print(f"{jax.device_count()} x {jax.devices()[0].device_kind}, JAX {jax.__version__}\n")
        if not parity():
            raise SystemExit("This backend does not agree with the CPU.")
        learning(Path(scratch), int(np.clip(budget / speed(), 1, 5000)))


if __name__ == "__main__":
    main()
