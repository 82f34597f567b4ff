"""What the other views give a map, and what they cost. docs/views.md has the results.

python -m benchmarks.views disparity [--out FOLDER]   needs $FCM_REAL_DATA
python -m benchmarks.views noise [--out FOLDER]       needs $FCM_REAL_DATA
python -m benchmarks.views edges [--checkpoint RUN]
python -m benchmarks.views cost [--light-field FILE]
python -m benchmarks.views picture --checkpoint RUN --out FOLDER
"""

import argparse
import dataclasses
import multiprocessing
import os
import resource
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import cv2
import numpy as np
from matplotlib.figure import Figure

from benchmarks.fixtures import drifting_texture, interleaved
from fcm_jax import Prediction, Predictor, estimate_disparity, read_light_field
from fcm_jax.inference.prediction import Cells
from fcm_jax.lightfield.geometry import central_view, view_offsets
from fcm_jax.lightfield.palette import MATERIALS, display_palette
from fcm_jax.lightfield.windows import shrink
from fcm_jax.reporting.maps import disparity_image
from fcm_jax.synthesis.scenes import SynthesisConfig, render_scene

PHOTONS, READ_NOISE = 30, 1.5
SCENES = SynthesisConfig(size=320, seed=101)  # no choice was made on this seed


def real(name: str) -> Path:
    return Path(os.environ["FCM_REAL_DATA"], name)


def dimmed(light_field: np.ndarray) -> np.ndarray:
    """As if white were `PHOTONS`, with noise drawn anew for each view."""
    rng, dim = np.random.default_rng(0), np.empty_like(light_field)
    for place in np.ndindex(light_field.shape[:2]):
        light = PHOTONS * (light_field[place] / 255) ** 2.2
        counted = rng.poisson(light) + rng.normal(0, READ_NOISE, light.shape)
        dim[place] = np.rint(255 * np.clip(counted / PHOTONS, 0, 1) ** (1 / 2.2))
    return dim


def rendered(material: str, index: int) -> tuple[np.ndarray, np.ndarray]:
    """5x5 views, and the central one's labels."""
    scene = render_scene(SCENES, material, index, view_offsets((5, 5)).reshape(-1, 2))
    return scene.views.reshape(5, 5, *scene.views.shape[1:]), scene.labels


def tinted(found: Prediction) -> np.ndarray:
    return cv2.addWeighted(found.view, 0.4, display_palette(found.classes)[found.labels], 0.6, 0)


def save_row(folder: Path | None, name: str, pictures: list[np.ndarray]) -> None:
    if folder:
        folder.mkdir(parents=True, exist_ok=True)
        cv2.imwrite(str(folder / f"{name}.png"), np.hstack(pictures)[..., ::-1])


def disparity(arguments: argparse.Namespace) -> None:
    """Against the truth of one rendered scene. `--out` also gets pictures of the real captures."""
    [truth] = np.load(real("true_disparity/antinous_disparity.npz")).values()
    found = estimate_disparity(read_light_field(real("true_disparity/antinous")))
    inner = np.s_[15:-15, 15:-15]
    wrong, confidence = np.abs(found.disparity - truth)[inner] > 0.07, found.confidence[inner]
    surer = confidence > np.median(confidence)
    print(f"Off by over 0.07 px: {wrong.mean():.1%}")
    print(f"In the more confident half {wrong[surer].mean():.1%}, else {wrong[~surer].mean():.1%}")
    for path in sorted(real("captures").glob("*/")) if arguments.out else ():
        found = estimate_disparity(light_field := read_light_field(path))
        drawn = np.asarray(disparity_image(found.disparity))
        others = central_view(light_field), np.dstack([np.uint8(255 * found.confidence)] * 3)
        padding = (0, len(drawn) - len(others[0])), (0, 0), (0, 0)
        save_row(arguments.out, path.name, [drawn, *(np.pad(one, padding) for one in others)])


def noise(arguments: argparse.Namespace) -> None:
    """The share of the clean central view's map that is kept. The captures are real."""
    predictor, rows = Predictor.load(arguments.checkpoint), []
    print("capture: all views undimmed, the centre dimmed, all views dimmed")
    for path in sorted(real("captures").glob("*/")):
        dim = dimmed(clean := read_light_field(path))
        inputs = (clean, True), (clean, False), (dim, True), (dim, False)
        maps = [predictor.predict(views, center_only=alone) for views, alone in inputs]
        rows.append([100 * np.mean(found.labels == maps[0].labels) for found in maps[1:]])
        print(path.name, np.round(rows[-1], 1), maps[1].views_used, "|", maps[3].views_used)
        save_row(arguments.out, path.name, [maps[0].view, *map(tinted, maps)])
    print("mean", np.mean(rows, axis=0).round(1))


def edges(arguments: argparse.Namespace) -> None:
    """Wrong pixels within 4 of a boundary, of a model's cells and of cells that hold the truth."""
    predictor, disc = (
        Predictor.load(arguments.checkpoint),
        cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (9, 9)),
    )
    names = np.array(["other", *MATERIALS])
    wrong, pixels = np.zeros((2, 3)), 0
    for material, index in np.ndindex(len(MATERIALS), 2):
        light_field, truth = rendered(MATERIALS[material], index)
        near = cv2.morphologyEx(truth, cv2.MORPH_GRADIENT, disc) > 0
        found = predictor.predict(light_field)
        grid = found.cells.probabilities.shape[:2]
        shares = np.dstack([shrink(np.uint8(truth == label), *grid) for label in range(len(names))])
        perfect = dataclasses.replace(
            found, classes=MATERIALS, cells=Cells.over(found.view, shares)
        )
        # A flat scene keeps the wider window that goes with depth, and takes away depth itself.
        flat = found.alignment.geometry._replace(disparity=np.zeros_like(found.disparity))
        alignments = None, dataclasses.replace(found.alignment, geometry=flat), found.alignment
        for row, column in np.ndindex(wrong.shape):
            one = dataclasses.replace((found, perfect)[row], alignment=alignments[column])
            answers = np.array(["other", *one.classes])[one.labels[near]]
            wrong[row, column] += np.sum(answers != names[truth[near]])
        pixels += near.sum()
    print("% wrong with colour, with colour in the wider window, and with colour and depth")
    for name, row in zip(("the model's cells", "true cells"), wrong, strict=True):
        print(name, (100 * row / pixels).round(1), f"{1 - row[2] / row[0]:.0%} fewer")


def peak_memory(checkpoint: str | None, center_only: bool) -> float:
    light_field = np.ascontiguousarray(drifting_texture(0, 9, (1189, 1711)))
    for view in light_field.reshape(-1, 1189, 1711, 3):  # with noise, so that views are merged
        cv2.add(view, cv2.randu(np.empty_like(view), (0,) * 3, (40,) * 3), view)
    Predictor.load(checkpoint).predict(light_field, center_only=center_only).labels  # noqa: B018
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9


def cost(arguments: argparse.Namespace) -> None:
    """The time of a Lytro scene, and the memory of a large array, with and without the views."""
    for center_only in (True, False):
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as fresh:
            peak = fresh.submit(peak_memory, arguments.checkpoint, center_only).result()
        print(f"9x9 views of 1711x1189, center_only={center_only}: {peak:.2f} GB at the peak")
    path, predictor = arguments.light_field, Predictor.load(arguments.checkpoint)
    clean = read_light_field(path) if path else np.ascontiguousarray(drifting_texture(0, 7))
    dim = dimmed(clean)
    works = {
        "the centre only": lambda: predictor.predict(clean, center_only=True).labels,
        "all views": lambda: predictor.predict(clean).labels,
        "all views, dimmed": lambda: predictor.predict(dim).labels,
    }
    times = interleaved(works, rounds=3)
    for name, time in times.items():
        print(f"{name}: {time:.2f} s, {time / times['the centre only']:.2f}x")


def picture(arguments: argparse.Namespace) -> None:
    """Draws docs/images/views.jpg, of a rendered scene."""
    predictor = Predictor.load(arguments.checkpoint)
    dim = dimmed(clean := rendered(arguments.material, 0)[0])
    bright, alone, merged = (
        predictor.predict(views, center_only=only)
        for views, only in ((clean, False), (dim, True), (dim, False))
    )
    columns = {
        "Bright light": (bright.view, tinted(bright)),
        "Dim light, one view": (alone.view, tinted(alone)),
        "Dim light, 25 views": (merged.view, tinted(merged)),
        "Disparity, in bright and dim light": (bright.disparity, merged.disparity),
    }
    figure = Figure((12, 6.3), layout="constrained")
    low, high = np.percentile(bright.disparity, [1, 99])
    for pair, (title, pictures) in zip(figure.subplots(2, 4).T, columns.items(), strict=True):
        pair[0].set_title(title)
        for axes, shown in zip(pair, pictures, strict=True):
            axes.imshow(shown, **({"vmin": low, "vmax": high} if shown.ndim == 2 else {}))
            axes.set_axis_off()
    for axes, found in zip(figure.axes[4:], (bright, alone, merged), strict=False):
        for name in (name for name, share in found.shares.items() if share > 0.03):
            region = np.pad(found.labels == ["other", *found.classes].index(name), 1)
            depth = cv2.distanceTransform(np.uint8(region), cv2.DIST_L2, 3)
            y, x = np.unravel_index(depth.argmax(), depth.shape)
            axes.text(x, y, name, ha="center", va="center", bbox={"color": "white", "pad": 1})
    figure.savefig(arguments.out / "views.jpg", pil_kwargs={"quality": 85})


def main() -> None:
    parts = {part.__name__: part for part in (disparity, noise, edges, cost, picture)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts)
    parser.add_argument("--checkpoint", help="unset, the shipped model")
    parser.add_argument("--out", type=Path, help="a folder for pictures")
    parser.add_argument("--light-field", help="7x7 views; unset, noise of a Lytro's size")
    parser.add_argument("--material", default="Leather", help="of the picture's scene")
    arguments = parser.parse_args()
    parts[arguments.part](arguments)


if __name__ == "__main__":
    main()
