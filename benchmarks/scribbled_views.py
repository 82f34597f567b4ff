"""What the views give a segmenter that is taught by strokes, and what they cost.

python -m benchmarks.scribbled_views                    on rendered look-alikes
python -m benchmarks.scribbled_views CAPTURE [...]      on real light fields, model-labelled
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
from fcm_jax.lightfield.geometry import crop_grid
from fcm_jax.lightfield.types import IGNORE
from fcm_jax.synthesis.config import SynthesisConfig

SCENES, SCRIBBLED = 8, 3  # of each look-alike class


def write_scene(
    folder: Path, name: str, views: np.ndarray, labels: np.ndarray, classes: tuple[str, ...]
) -> None:
    for part in ("images", "labels"):
        (folder / part).mkdir(parents=True, exist_ok=True)
    np.save(folder / f"images/{name}.npy", views)
    Image.fromarray(labels).save(folder / f"labels/{name}.png")
    rows = (f"{k},my {name}" for k, name in enumerate(classes, 1))
    (folder / "classes.csv").write_text("\n".join(["0,other", *rows]))


def scribble(labels: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Keeps the labels under straight strokes that cover a twentieth of the picture."""
    drawn, side = np.zeros_like(labels), max(labels.shape)
    while drawn.mean() < 0.05:
        start = rng.uniform(0, labels.shape[::-1])
        ends = (start, start + rng.normal(0, side / 5, 2))
        cv2.line(drawn, *(end.astype(int).tolist() for end in ends), 1, max(1, side // 100))
    return np.where(drawn, labels, np.uint8(IGNORE))


def write_look_alikes(out: Path, seed: int, count: int = SCENES) -> None:
    """Scenes of one number share their stage, so each number is on one side."""
    config = SynthesisConfig(look_alikes=True, scenes=count, size=64, seed=seed)
    scenes, rng = open_scenes("synthetic", views=3, synthesis=config), np.random.default_rng(0)
    for index in range(len(scenes.scenes)):
        views, labels = scenes.views(index).reshape(3, 3, 64, 64, 3), scenes.labels(index)
        if index % count < SCRIBBLED:
            write_scene(out / "train", str(index), views, scribble(labels, rng), scenes.classes)
        else:
            write_scene(out / "test", str(index), views, np.array(labels), scenes.classes)


def write_captures(out: Path, captures: list[Path], start: str) -> None:
    """The starting model's map is the truth. Every other capture is scribbled on."""
    predictor, rng = fcm_jax.Predictor.load(start), np.random.default_rng(0)
    for number, path in enumerate(captures):
        views = crop_grid(fcm_jax.read_light_field(path), 3)
        labels = predictor.predict(views, center_only=True).labels
        if number % 2:
            write_scene(out / "test", path.stem, views, labels, predictor.classes)
            continue
        strokes = scribble(labels, rng)
        write_scene(out / "train", path.stem, views, strokes, predictor.classes)
        rest = np.where(strokes == IGNORE, labels, np.uint8(IGNORE))
        write_scene(out / "between strokes", path.stem, views, rest, predictor.classes)


def compare(folder: Path, start: str) -> None:
    """Each training begins with an empty cache, so its time includes every feature."""
    (split := folder / "split.csv").write_text(
        "".join(f"{path.stem},train\n" for path in sorted(folder.glob("train/images/*")))
    )
    for views in (3, 1):  # The views go first, so that they pay for all that is compiled once.
        os.environ["FCM_CACHE"] = str(folder / f"cache{views}")
        run, began, used = folder / f"run{views}", time.perf_counter(), time.process_time()
        fcm_jax.train(run, data=folder / "train", init_from=start, views=views, split=split)
        wall, processor = time.perf_counter() - began, time.process_time() - used
        print(f"{views}x{views} views: trained in {wall:.0f} s ({processor:.0f} s of one core)")
        os.environ["FCM_CACHE"] = str(folder / "cache3")
        for data in filter(Path.exists, (folder / "test", folder / "between strokes")):
            for center_only in (False, True)[: 1 + (views > 1)]:
                scores, _ = fcm_jax.evaluate(run, data=data, split="all", center_only=center_only)
                how = ", centre only" if center_only else ""
                print(f"  {data.name}{how}: {scores['pixel_accuracy_with_other']:.1%} of pixels")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("captures", nargs="*", type=Path)
    parser.add_argument("--init-from", default="shipped-small")
    parser.add_argument("--seed", type=int, default=8, help="of the look-alikes")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        if options.captures:
            write_captures(Path(name), options.captures, options.init_from)
        else:
            write_look_alikes(Path(name), options.seed)
        compare(Path(name), options.init_from)


if __name__ == "__main__":
    main()
