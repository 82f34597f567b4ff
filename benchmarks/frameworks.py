"""The paper's network at batch 64, 7x7x128x128, float32, in four builds that take turns.

    python -m benchmarks.frameworks [--rounds 5] [--avx2]

This project's build reads patches through its input pipeline, as `train.py` and `eval.py` do. The
others are handed one batch that is already in memory. A build that is not installed is left out.
"""

import argparse
import functools
import importlib.util
import itertools
import multiprocessing
import os
import tempfile
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.fixtures import BATCH, interleaved, noise_batch, write_scenes
from fcm_jax.cli import process

# Multiply-adds for one patch: four convolutions and the gates on 25 views, the LSTM, the merge.
CONVOLUTIONS = [(64 >> i) ** 2 * 25 * (4 << i if i else 3) * (8 << i) * 25 for i in range(4)]
FORWARD = sum(CONVOLUTIONS) + 25 * 4096 * 1024 + 56 * 128 * 512 + 1024 * 256
FLOPS = {"infer": 2 * FORWARD, "train": 2 * (3 * FORWARD - CONVOLUTIONS[0])}

AVX2 = {
    "FCM_AVX512": "0",
    "XLA_FLAGS": "--xla_cpu_max_isa=AVX2",
    "ONEDNN_MAX_CPU_ISA": "AVX2",
    "ATEN_CPU_CAPABILITY": "avx2",
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
}

Work = dict[str, Callable[[], object]]


def this_project(scratch: Path) -> Work:
    os.environ["FCM_CACHE"] = str(scratch / "cache")
    process.tune_for_training()
    import jax

    from fcm_jax.inference.network import Network
    from fcm_jax.models.building import build_model
    from fcm_jax.training.feed import make_feeds
    from fcm_jax.training.options import TrainOptions
    from fcm_jax.training.resolve import plan_run
    from fcm_jax.training.steps import Learner

    data = (str(write_scenes(scratch / "scenes", 12)),)
    plan = plan_run(TrainOptions(scratch / "run", data, preset="paper"))  # the peers' network
    model = build_model(plan.config.model, 12)
    params = jax.jit(model.init)(jax.random.key(0), noise_batch()[0][:1])["params"]
    learner = Learner(model, plan.config.recipe, params)
    batches = make_feeds(plan)[0].shuffled(itertools.count(1))
    network = Network(model, params)
    corners = np.random.default_rng(0).integers(0, 248, (BATCH, 2))
    return {
        "train": lambda: learner.step(next(batches)).block_until_ready(),
        "infer": lambda: network.classify(plan.scenes.views(0), corners),
    }


def plain_jax(_scratch: Path) -> Work:
    """The same Flax model with XLA's own convolution, and the whole batch at once."""
    import jax
    import optax

    from fcm_jax.models import backend
    from fcm_jax.models.building import build_model
    from fcm_jax.models.config import ModelConfig

    backend.is_tuned = lambda: False
    model, adam, (views, labels) = build_model(ModelConfig(), 12), optax.adam(1e-3), noise_batch()
    params = jax.jit(model.init)(jax.random.key(0), views[:1])

    @jax.jit
    def step(params: Any, state: Any, views: Any) -> Any:
        def loss(params: Any) -> Any:
            logits = model.apply(params, views).logits
            return optax.softmax_cross_entropy_with_integer_labels(logits, labels).mean()

        changes, state = adam.update(jax.grad(loss)(params), state)
        return optax.apply_updates(params, changes), state

    state, apply = adam.init(params), jax.jit(model.apply)
    return {
        "train": lambda: jax.block_until_ready(step(params, state, views)),
        "infer": lambda: jax.block_until_ready(apply(params, views)),
    }


def keras_on_tensorflow(_scratch: Path) -> Work:
    import keras

    from benchmarks import keras_fcm

    model, (views, labels) = keras_fcm.build(), noise_batch()
    model.compile("adam", keras.losses.SparseCategoricalCrossentropy(from_logits=True))
    views = keras.ops.convert_to_tensor(views, "float32")
    return {
        "train": lambda: model.train_on_batch(views, labels),
        "infer": lambda: model.predict_on_batch(views),
    }


def pytorch(_scratch: Path) -> Work:
    from benchmarks import torch_fcm

    return torch_fcm.work()


def arithmetic_limit(_scratch: Path) -> Work:
    """As many operations as a batch needs, spent on large matrix products."""
    import jax
    import jax.numpy as jnp

    def products(flops: int) -> Callable[[], object]:
        left, right = jnp.ones((BATCH * flops // (16 * 2 * 2048**2), 2048)), jnp.ones((2048, 2048))
        return lambda: jax.block_until_ready([left @ right for _ in range(16)])

    return {task: products(flops) for task, flops in FLOPS.items()}


BUILDS = {
    "fcm-jax": (this_project, "jax"),
    "plain JAX": (plain_jax, "jax"),
    "Keras on TensorFlow": (keras_on_tensorflow, "tensorflow"),
    "PyTorch": (pytorch, "torch"),
    "arithmetic limit": (arithmetic_limit, "jax"),
}


@functools.cache
def _built(name: str, scratch: Path) -> Work:
    process.keep_freed_memory()  # the peers gain from it too
    return BUILDS[name][0](scratch)


def _work(name: str, scratch: Path, task: str) -> None:
    _built(name, scratch)[task]()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--avx2", action="store_true", help="ask every build to leave out AVX-512")
    rounds = (arguments := parser.parse_args()).rounds
    os.environ |= AVX2 if arguments.avx2 else {}
    os.environ["TF_ENABLE_ONEDNN_OPTS"] = "1"  # which TensorFlow leaves off on some processors
    os.environ |= {"TF_CPP_MIN_LOG_LEVEL": "2", "XLA_PYTHON_CLIENT_PREALLOCATE": "false"}
    names = [name for name, (_, needs) in BUILDS.items() if importlib.util.find_spec(needs)]
    # A process for each, so that none inherits another's threads or flags.
    pools = {name: ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) for name in names}

    with tempfile.TemporaryDirectory() as scratch:

        def turn(name: str, task: str) -> None:
            pools[name].submit(_work, name, Path(scratch), task).result()

        print(
            "| task | build | patches/s | to the faster of Keras and PyTorch |\n|---|---|---|---|"
        )
        for task in ("train", "infer"):
            times = interleaved(
                {name: functools.partial(turn, name, task) for name in names}, rounds
            )
            rival = min(times.get(name, np.inf) for name in ("Keras on TensorFlow", "PyTorch"))
            for name, time in times.items():
                print(f"| {task} | {name} | {BATCH / time:.0f} | {rival / time:.2f} |", flush=True)
        for pool in pools.values():
            pool.shutdown()


if __name__ == "__main__":
    main()
