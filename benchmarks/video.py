"""Peak memory, time and flicker of `fcm predict` on a short and a long video. Linux only.

    python -m benchmarks.video

The camera pans over a photograph in one video of each length, so the model runs on every frame.
In a third it stands still, and only the sensor's noise changes.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import tyro
from PIL import Image
from sklearn.datasets import load_sample_image

from fcm_jax.files.video import Frame, writing_video

HEIGHT, WIDTH = 240, 320


def write_clip(path: Path, frames: int, pixels_a_frame: int) -> Path:
    photograph, rng = load_sample_image("china.jpg"), np.random.default_rng(0)
    with writing_video(path) as add:
        for number in range(frames):
            left = abs(number * pixels_a_frame % 600 - 300)
            noisy = photograph[150:, left:][:HEIGHT, :WIDTH] + rng.normal(0, 4, (HEIGHT, WIDTH, 3))
            add(Frame(noisy.clip(0, 255).astype(np.uint8), number / 30))
    return path


def measure(clip: Path, options: tuple[str, ...]) -> tuple[float, float, float]:
    """Seconds, peak resident GB, and the share of pixels whose label changes between frames."""
    command = [sys.executable, "-m", "fcm_jax", "predict", clip, "--out", clip.parent, *options]
    start = time.perf_counter()
    _, status, usage = os.wait4(subprocess.Popen(command, stdout=subprocess.DEVNULL).pid, 0)
    seconds = time.perf_counter() - start
    if status:
        sys.exit("predict failed")
    maps = np.array([Image.open(file) for file in sorted(clip.with_suffix(".frames").iterdir())])
    return seconds, usage.ru_maxrss * 1024 / 1e9, (maps[1:] != maps[:-1]).mean()


def main(detail: int | None = None) -> None:
    options = ("--detail", str(detail)) if detail else ()
    with tempfile.TemporaryDirectory() as scratch:
        measure(write_clip(Path(scratch, "warm-up.mp4"), 2, 4), options)
        print("| camera | frames | seconds | peak GB | changed a frame |\n|---|---|---|---|---|")
        for camera, frames, speed in (("pans", 30, 4), ("pans", 300, 4), ("still", 300, 0)):
            clip = write_clip(Path(scratch, f"{camera}-{frames}.mp4"), frames, speed)
            seconds, peak, changed = measure(clip, options)
            print(f"| {camera} | {frames} | {seconds:.1f} | {peak:.2f} | {changed:.2%} |")


if __name__ == "__main__":
    tyro.cli(main)
