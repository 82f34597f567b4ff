"""Kills `fcm train` again and again, and compares each finished run with an undisturbed one.

    python -m benchmarks.kills [--kills 50]

Every other kill is aimed at a checkpoint that is being written. The rest fall at random, from the
first import to the last step.
"""

import argparse
import itertools
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import jax
import numpy as np

from benchmarks.fixtures import drifting_texture, seconds
from fcm_jax.runs import checkpoints
from fcm_jax.runs.folder import RunFolder


def command(data: Path, run: Path) -> list[str]:
    options = "--patch-size 16 --batch-size 8 --steps 120 --checkpoint-every 7 --validate-every 25"
    folders = ["--data", str(data), "--workdir", str(run)]
    return [sys.executable, "-m", "fcm_jax", "train", *folders, *options.split()]


def result(run: Path) -> tuple[bytes, bytes]:
    folder = RunFolder(run)
    snapshot = checkpoints.read_snapshot(folder.checkpoint(folder.steps()[0]))
    arrays = jax.tree.leaves((snapshot.params, snapshot.moments))
    return b"".join(array.tobytes() for array in arrays), (run / "metrics.jsonl").read_bytes()


def is_saving(run: Path) -> bool:
    return any((run / "checkpoints").glob(f"{checkpoints.PARTIAL}*"))


def attempt(data: Path, run: Path, wait: float, aim: bool) -> bool:
    """Whether the process was killed before it had finished."""
    with subprocess.Popen(command(data, run), stdout=subprocess.DEVNULL) as process:
        deadline = time.monotonic() + wait
        while process.poll() is None and (
            time.monotonic() < deadline or (aim and not is_saving(run))
        ):
            time.sleep(0.002)
        process.kill()
    if process.returncode > 0:
        sys.exit(f"{run} did not resume")
    return process.returncode < 0


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=50)
    wanted, rng = parser.parse_args().kills, random.Random(0)
    with tempfile.TemporaryDirectory() as name:
        scratch, data = Path(name), Path(name) / "scenes"
        for index in range(16):
            (data / "ab"[index % 2]).mkdir(parents=True, exist_ok=True)
            np.save(data / "ab"[index % 2] / f"{index}.npy", drifting_texture(index, 3, (48, 48)))
        attempt(data, scratch / "undisturbed", np.inf, False)
        duration = seconds(lambda: attempt(data, scratch / "timed", np.inf, False))
        expected, kills, in_saves, equal = result(scratch / "undisturbed"), 0, 0, 0
        for runs in itertools.count(1):
            run = scratch / f"run{runs}"
            while attempt(
                data, run, rng.uniform(0, duration) if kills < wanted else np.inf, kills % 2 == 1
            ):
                kills, in_saves = kills + 1, in_saves + is_saving(run)
            equal += result(run) == expected
            if kills >= wanted:
                break
    print(f"{kills} kills, {in_saves} of which left a checkpoint half written or half deleted.")
    print(f"{equal} of {runs} runs ended with the undisturbed run's weights, moments and log.")
    sys.exit(equal != runs)


if __name__ == "__main__":
    main()
