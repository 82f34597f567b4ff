"""Learns new class names from strokes on 5% of the pixels of 30 pictures, and scores the maps.

python -m benchmarks.scribbles TRAIN_FOLDER TEST_FOLDER
"""

import argparse
import os
import tempfile
import time
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

import fcm_jax
from fcm_jax.data.sources import open_scenes
from fcm_jax.lightfield.types import IGNORE


def strokes(size: tuple[int, int], rng: np.random.Generator, share: float) -> np.ndarray:
    drawn = np.zeros(size, np.uint8)
    while drawn.mean() < share:
        start = rng.uniform(0, size[::-1])
        ends = (start, start + rng.normal(0, 60, 2))
        cv2.line(drawn, *(end.astype(int).tolist() for end in ends), 1, 5)
    return drawn > 0


def renamed_copy(source: Path, out: Path, pictures: int | None = None) -> Path:
    """With names that no model knows. With `pictures`, only strokes on that many are labelled."""
    data, rng = open_scenes(source, views=1), np.random.default_rng(0)
    for folder in ("images", "labels"):
        (out / folder).mkdir(parents=True)
    for index in rng.permutation(len(data.scenes))[:pictures]:
        labels = data.labels(index)
        if pictures:
            labels = np.where(strokes(labels.shape, rng, 0.05), labels, np.uint8(IGNORE))
        Image.fromarray(data.views(index)[0]).save(out / f"images/{index}.png")
        Image.fromarray(labels).save(out / f"labels/{index}.png")
    rows = (f"{k},my {name[::-1]}" for k, name in enumerate(data.classes, 1))
    (out / "classes.csv").write_text("\n".join(["0,other", *rows]))
    return out


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs=2, type=Path)
    train, test = parser.parse_args().folders
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        os.environ["FCM_CACHE"] = str(scratch / "cache")
        train, test = renamed_copy(train, scratch / "a", 30), renamed_copy(test, scratch / "b")
        for number, flags in enumerate([{"init_from": "shipped"}, {"model": "segmenter"}]):
            start = time.perf_counter()
            fcm_jax.train(scratch / f"run{number}", data=train, task="segment", **flags)
            seconds = time.perf_counter() - start
            metrics, _ = fcm_jax.evaluate(scratch / f"run{number}", data=test)
            print(
                f"{flags}: {seconds:.0f} s; {metrics['pixel_accuracy_with_other']:.1%} of pixels, "
                f"mean IoU {metrics['mean_iou']:.1%}"
            )


if __name__ == "__main__":
    main()
