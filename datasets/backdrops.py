"""Finds pictures of a thing before a blank backdrop, and labels the backdrop "other".

    python datasets/backdrops.py OUT SCENE_FOLDER...

Labellers mostly pass over a blank backdrop, so a model that learns from their labels alone gives it
the material of the thing in front. The shipped models train on this folder too.
"""

from pathlib import Path

import cv2
import numpy as np
import tyro
from jaxtyping import Bool
from PIL import Image

from fcm_jax.data.sources import open_scenes
from fcm_jax.lightfield.types import IGNORE, OTHER, OTHER_NAME, DataOptions, LabelMap, Picture

STEEPEST_SHADING = 1.2  # grey levels a pixel
MOST_CHROMA = 22  # in CIELAB; more is often sky
DARKEST = 35  # lightness, of 100
LEAST_AREA = 0.15
LEAST_OF_THE_FRAME = 0.4


def main(out: Path, sources: tuple[str, ...], /) -> None:
    """Writes a scene folder: images/, labels/ and classes.csv."""
    data = open_scenes(sources, views=1, read=DataOptions(unpainted="unknown"))
    for folder in ("images", "labels"):
        (out / folder).mkdir(parents=True, exist_ok=True)
    rows = [f"{label},{name}\n" for label, name in enumerate([OTHER_NAME, *data.classes])]
    (out / "classes.csv").write_text("".join(["value,class\n", *rows, f"{IGNORE},ignore\n"]))
    for index, scene in enumerate(data.scenes):
        [picture], labels = data.views(index), data.labels(index)
        backdrop = find_backdrop(picture, data.labels_with_sets(index))
        if backdrop is not None:
            name = f"{scene.name.replace('/', '_')}.png"
            Image.fromarray(picture).save(out / "images" / name, compress_level=1)
            Image.fromarray(np.where(backdrop, np.uint8(OTHER), labels)).save(out / "labels" / name)


def find_backdrop(picture: Picture, labels: LabelMap) -> Bool[np.ndarray, "H W"] | None:
    """The pale, smooth regions in which no material is labelled, if they run around the frame."""
    colours = cv2.cvtColor(picture.astype(np.float32) / 255, cv2.COLOR_RGB2Lab)
    grey = cv2.GaussianBlur(2.55 * colours[..., 0], (0, 0), 1.5)
    slope = cv2.dilate(np.hypot(*np.gradient(grey)), np.ones((5, 5), np.uint8))
    chroma = np.hypot(colours[..., 1], colours[..., 2])
    blank = (slope < STEEPEST_SHADING) & (chroma < MOST_CHROMA) & (colours[..., 0] > DARKEST)

    _, regions = cv2.connectedComponents(blank.astype(np.uint8))
    areas = np.bincount(regions.ravel()) / regions.size
    named = np.bincount(regions[(labels != IGNORE) & (labels != OTHER)], minlength=len(areas))
    backdrop = blank & ((areas > 0.02) & (named == 0))[regions]
    frame = np.r_[backdrop[4], backdrop[-5], backdrop[:, 4], backdrop[:, -5]]
    return backdrop if backdrop.mean() > LEAST_AREA and frame.mean() > LEAST_OF_THE_FRAME else None


if __name__ == "__main__":
    tyro.cli(main)
