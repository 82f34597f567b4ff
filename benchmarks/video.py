"""Speed, peak memory and flicker of `fcm predict` on video of 640x480. Linux only.

    python -m benchmarks.video
    python -m benchmarks.video --checkpoint shipped --detail 32 --frames 40

The camera pans over a photograph in a short and a long clip, so the model runs on every frame. In
a third it stands still, and only the sensor's noise changes. The last line is the CPU time of all
that is not the model: reading, refining, drawing and writing.
"""

import itertools
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import cv2
import numpy as np
import tyro
from PIL import Image
from sklearn.datasets import load_sample_image

from fcm_jax import Predictor
from fcm_jax.files.video import Frame, read_frames, writing_video
from fcm_jax.inference.files import Job
from fcm_jax.inference.video.outputs import map_video

HEIGHT, WIDTH, SHORT = 480, 640, 10


def write_clip(path: Path, frames: int, pixels_a_frame: int) -> Path:
    photograph = cv2.resize(load_sample_image("china.jpg"), (960, 640))
    rng = np.random.default_rng(0)
    with writing_video(path) as add:
        for number in range(frames):
            left = abs(number * pixels_a_frame % 600 - 300)
            noise = 4 * rng.standard_normal((HEIGHT, WIDTH, 3), np.float32)
            noisy = photograph[150:, left:][:HEIGHT, :WIDTH] + noise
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
    files = sorted(clip.with_suffix(".frames").glob("*.png"))
    maps = np.array([Image.open(file) for file in files])
    return seconds, usage.ru_maxrss * 1024 / 1e9, (maps[1:] != maps[:-1]).mean()


def milliseconds_without_the_model(clip: Path, checkpoint: str, detail: int) -> float:
    """Of CPU time a frame, with the model's answers worked out beforehand."""
    predictor = Predictor.load(checkpoint, detail=detail)
    answers = [predictor.model.cells([frame.picture]) for frame in read_frames(clip)]
    replayed, job = itertools.cycle(answers), Job(clip, clip.parent, "replayed")
    predictor.model.cells = lambda views: next(replayed)
    for _ in range(2):  # the first pass loads fonts and codecs
        start = time.process_time()
        map_video(job, predictor, refine=True, probabilities=False, features=False)
    return 1000 * (time.process_time() - start) / len(answers)


def main(checkpoint: str = "shipped-small", detail: int = 16, frames: int = 150) -> None:
    options, times = ("--checkpoint", checkpoint, "--detail", str(detail)), []
    with tempfile.TemporaryDirectory() as scratch:
        measure(write_clip(Path(scratch, "warm-up.mp4"), 2, 4), options)
        print("| camera | frames | seconds | peak GB | changed a frame |\n|---|---|---|---|---|")
        for camera, count, speed in (("pans", SHORT, 4), ("pans", frames, 4), ("still", frames, 0)):
            clip = write_clip(Path(scratch, f"{camera}-{count}.mp4"), count, speed)
            seconds, peak, changed = measure(clip, options)
            times.append(seconds)
            print(f"| {camera} | {count} | {seconds:.1f} | {peak:.2f} | {changed:.2%} |")
        print(f"Once started: {(frames - SHORT) / (times[1] - times[0]):.1f} frames a second")
        clip = write_clip(Path(scratch, "short.mp4"), 30, 4)
        rest = milliseconds_without_the_model(clip, checkpoint, detail)
        print(f"All but the model: {rest:.0f} ms of one core a frame")


if __name__ == "__main__":
    tyro.cli(main)
