"""Whether a model reads relief and reflectance, or only the focus.

    python -m benchmarks.focus runs/twins runs/look-alikes --captures $D/captures

Each run is scored on its own synthetic test scenes, refocused by several amounts. A run on twins
also tells the real captures from simulated prints of them.
"""

import argparse
from pathlib import Path
from typing import TypeAlias

import cv2
import numpy as np
from jaxtyping import Int
from numpy.random import Generator

import fcm_jax
from fcm_jax.data.patches import grid_patches
from fcm_jax.data.synthetic import open_synthetic
from fcm_jax.inference.trained import TrainedRun
from fcm_jax.lightfield.geometry import centre_of, most_views, select_views, view_positions
from fcm_jax.lightfield.types import Picture, Views
from fcm_jax.lightfield.windows import to_grey

Offsets: TypeAlias = Int[np.ndarray, "views 2"]
Corners: TypeAlias = Int[np.ndarray, "P 2"]

REFOCUS = (-1, -0.5, 0, 0.5, 1)  # pixels per view
FLAT = "flat_chart"
LEAST_SLOPE = 3  # grey levels per pixel, the RMS of a textured patch
MOST_PATCHES = 32  # of one capture


def moved(
    views: Views | list[Picture], offsets: Offsets, disparity: float | np.ndarray
) -> list[Picture]:
    """Each view, shifted by its offset times a disparity or a map of them."""
    y, x = np.indices(views[0].shape[:2])
    places = (np.float32([x - disparity * column, y - disparity * row]) for row, column in offsets)
    return [
        cv2.remap(view, *place, cv2.INTER_LANCZOS4, borderMode=cv2.BORDER_REFLECT)
        for view, place in zip(views, places, strict=True)
    ]


def simulated_print(
    picture: Picture, offsets: Offsets, focus: float, rng: Generator
) -> list[Picture]:
    """The picture on a slanted plane, with a decoder's errors, saved as JPEG views."""
    height, width = picture.shape[:2]
    y, x = np.mgrid[-0.5 : 0.5 : height * 1j, -0.5 : 0.5 : width * 1j]
    error = cv2.resize(rng.normal(0, 0.03, (height // 48, width // 48)), (width, height))
    plane = focus + rng.uniform(-0.4, 0.4) * x + rng.uniform(-0.4, 0.4) * y + error
    views = []
    for view in moved([picture] * len(offsets), offsets, plane):
        blurred = cv2.GaussianBlur(view.astype(np.float32), (0, 0), rng.uniform(0.2, 0.5))
        noisy = rng.uniform(0.95, 1.05) * blurred + rng.standard_normal(view.shape, np.float32)
        _, file = cv2.imencode(".jpg", np.clip(noisy + 0.5, 0, 255).astype(np.uint8))
        views.append(cv2.imdecode(file, cv2.IMREAD_COLOR))
    return views


def textured_corners(picture: Picture, size: int, rng: Generator) -> Corners:
    """Patches that do not overlap, away from the picture's edge."""
    energy = np.square(np.gradient(cv2.GaussianBlur(np.float32(to_grey(picture)), (0, 0), 1)))
    tops, lefts = (range(8, side - size - 8, size) for side in picture.shape[:2])
    corners = [
        (y, x)
        for y in tops
        for x in lefts
        if energy[:, y : y + size, x : x + size].sum(0).mean() > LEAST_SLOPE**2
    ]
    return rng.permutation(corners)[:MOST_PATCHES]


def answers(
    model: TrainedRun, views: Views | list[Picture], corners: Corners
) -> Int[np.ndarray, " P"]:
    return model.network.classify(views, corners).probabilities.argmax(-1)


def score_test_scenes(model: TrainedRun, offsets: Offsets) -> None:
    config = model.stored.config
    scenes = open_synthetic(config.data.synthesis, model.views, model.whole_grid)
    test = [i for i, scene in enumerate(scenes.scenes) if scene.name in model.split.test]
    patches, size = grid_patches(scenes, test, config.model.patch_size), scenes.scenes[0].size[0]
    print(f"  {len(patches)} patches of {len(test)} synthetic test scenes")
    for focus in REFOCUS:
        right = []
        # Several scenes go side by side, since a scene has too few patches to fill a batch.
        for group in np.array_split(test, -(-len(test) // 32)):
            views = np.concatenate([moved(scenes.views(i), offsets, focus) for i in group], 2)
            rows = patches[np.isin(patches[:, 0], group)]
            corners = np.c_[rows[:, 1], rows[:, 2] + size * np.searchsorted(group, rows[:, 0])]
            right.extend(answers(model, views, corners) == rows[:, 3] - 1)
        print(f"  refocused by {focus:4}: {np.mean(right):.1%}")


def score_captures(model: TrainedRun, offsets: Offsets, folder: Path) -> None:
    """The share of patches that are called Solid, of each capture and of its print."""
    solid, right = model.classes.index("Solid"), []
    print(f"  called Solid, refocused by {REFOCUS}:")
    for path in sorted(path for path in folder.iterdir() if path.is_dir()):
        light_field = fcm_jax.read_light_field(path, view_axes="auto")
        if most_views(light_field.shape[:2]) < model.views:
            continue
        views, rng = (
            select_views(light_field, model.views, model.whole_grid),
            np.random.default_rng(0),
        )
        corners = textured_corners(centre_of(views), model.module.config.patch_size, rng)
        if not len(corners):
            continue
        real, printed = [], []
        for focus in REFOCUS:
            real.append(answers(model, moved(views, offsets, focus), corners) == solid)
            flat = simulated_print(centre_of(views), offsets, focus, rng)
            printed.append(answers(model, flat, corners) == solid)
        shares = (" ".join(f"{row.mean():4.0%}" for row in rows) for rows in (real, printed))
        print("  {:11} {:2} patches   real {}   print {}".format(path.name, len(corners), *shares))
        if path.name != FLAT:
            right.append(np.array([real, np.logical_not(printed)]))
    shares = np.concatenate(right, -1).mean(-1)
    print(f"  without {FLAT}, {sum(part.shape[-1] for part in right)} patches:")
    for focus, (real, printed) in zip(REFOCUS, shares.T, strict=True):
        both = (real + printed) / 2
        print(f"  refocused by {focus:4}: {both:.1%} (real {real:.1%}, prints {printed:.1%})")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runs", nargs="+", type=Path, help="patch models of synthetic scenes")
    parser.add_argument("--captures", type=Path, help="a folder of real light fields")
    arguments = parser.parse_args()
    for run in arguments.runs:
        model = fcm_jax.load(run)
        offsets = view_positions(model.views, model.whole_grid) - model.views // 2
        print(f"{run}: {model.module.config.describe()}")
        score_test_scenes(model, offsets)
        if arguments.captures and "Solid" in model.classes:
            score_captures(model, offsets, arguments.captures)


if __name__ == "__main__":
    main()
