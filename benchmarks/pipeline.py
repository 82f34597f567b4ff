"""The input pipeline alone: augmented 7x7x128x128 patches from a warm cache.

python -m benchmarks.pipeline
"""

import itertools
import os
import tempfile
from pathlib import Path

import jax
import numpy as np

from benchmarks.fixtures import interleaved, write_scenes
from fcm_jax.cli import process
from fcm_jax.training.feed import make_feeds
from fcm_jax.training.options import TrainOptions
from fcm_jax.training.resolve import plan_run

BATCHES = 20


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        os.environ["FCM_CACHE"] = str(scratch / "cache")
        process.tune_for_training()
        plan = plan_run(TrainOptions(scratch / "run", (str(write_scenes(scratch / "scenes", 24)),)))
        batches = make_feeds(plan)[0].shuffled(itertools.count(1))
        source, target = np.ones((2, 64, 25, 128, 128, 3), np.uint8)

        def pipeline() -> None:
            for batch in itertools.islice(batches, BATCHES):
                jax.block_until_ready(batch)

        def copy() -> None:
            for _ in range(BATCHES):
                np.copyto(target, source)

        times = interleaved({"pipeline": pipeline, "a plain copy of as many bytes": copy}, rounds=5)
    for name, time in times.items():
        print(f"{name}: {64 * BATCHES / time:.0f} patches/s, {times['pipeline'] / time:.2f}x")


if __name__ == "__main__":
    main()
