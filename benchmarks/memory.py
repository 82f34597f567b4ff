"""Peak memory of the commands on a very large photograph and on very many classes.

python -m benchmarks.memory
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import cv2
import numpy as np
from PIL import Image
from sklearn.datasets import load_sample_image

from benchmarks.fixtures import drifting_texture


def measure(*arguments: object) -> tuple[float, float]:
    """Runs one command, and returns its peak resident gigabytes and its CPU seconds."""
    command = [sys.executable, "-m", "fcm_jax", *map(str, arguments)]
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"fcm {arguments[0]} failed.")
    return usage.ru_maxrss * 1024 / 1e9, usage.ru_utime + usage.ru_stime


def photograph(folder: Path, width: int) -> tuple[float, float]:
    picture = cv2.resize(load_sample_image("china.jpg"), (width, 3 * width // 4))
    cv2.imwrite(str(path := folder / f"{width}.jpg"), picture[..., ::-1])
    return measure("predict", path, "--out", folder / "maps")


def evaluation(folder: Path, scenes: int, classes: int = 200) -> tuple[float, float]:
    data, run = folder / f"data-{scenes}", folder / f"run-{scenes}"
    for index in range(scenes):
        (path := data / f"class{index % classes:03}/{index}.png").parent.mkdir(
            exist_ok=True, parents=True
        )
        Image.fromarray(np.array(drifting_texture(index, 1, (16, 16))[0, 0])).save(path)
    tiny = ["--patch-size", 16, "--layers", 2, "--steps", 1]
    measure("train", "--workdir", run, "--data", data, *tiny)
    return measure("eval", "--checkpoint", run, "--split", "all")


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["FCM_CACHE"] = f"{scratch}/cache"
        for title, work, sizes in (
            ("predict, a 4:3 photograph {} px wide", photograph, (1000, 8000)),
            ("eval, {} scenes of 200 classes", evaluation, (200, 2000)),
        ):
            results = {size: work(Path(scratch), size) for size in sizes}
            for size, (peak, cpu) in results.items():
                ratio = peak / results[sizes[0]][0]
                print(f"{title.format(size)}: {peak:.2f} GB ({ratio:.2f}x), {cpu:.0f} CPU-seconds")


if __name__ == "__main__":
    main()
