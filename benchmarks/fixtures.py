"""Data and timing that the benchmarks share."""

import statistics
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import cv2
import numpy as np

LYTRO = (376, 541)
BATCH = 64


def noise_batch() -> tuple[np.ndarray, np.ndarray]:
    """Views and labels of the paper's size."""
    rng = np.random.default_rng(0)
    return rng.integers(0, 256, (BATCH, 25, 128, 128, 3), np.uint8), rng.integers(0, 12, BATCH)


def drifting_texture(seed: int, views: int, size: tuple[int, int] = LYTRO) -> np.ndarray:
    """A light field of coloured noise at one pixel of disparity per view."""
    height, width = size
    coarse = np.random.default_rng(seed).integers(0, 256, (height // 4, width // 4, 3), np.uint8)
    texture = cv2.resize(coarse, (width + views, height + views))
    windows = np.lib.stride_tricks.sliding_window_view(texture, size, axis=(0, 1))
    return np.moveaxis(windows[views:0:-1, views:0:-1], 2, -1)


def write_scenes(folder: Path, scenes: int, classes: int = 12) -> Path:
    """A scene folder of 7x7 light fields of a Lytro's size."""
    for index in range(scenes):
        path = folder / f"class{index % classes:02}" / f"{index:03}.npy"
        path.parent.mkdir(parents=True, exist_ok=True)
        np.save(path, drifting_texture(index, 7))
    return folder


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def interleaved(works: dict[Any, Callable[[], object]], rounds: int) -> dict[Any, float]:
    """Median seconds of each, after a warm-up. Taking turns shares out the machine's moods."""
    times = [{name: seconds(work) for name, work in works.items()} for _ in range(rounds + 1)]
    return {name: statistics.median(row[name] for row in times[1:]) for name in works}
