"""Rebuilds the shipped head from a folder of the light-field dataset's central views.

    python scripts/build_shipped.py CENTRAL_VIEWS --workdir runs/shipped

Folder labels say that a whole picture is one material, and a head that knows the scene's context
would learn to paint it so. Composites, each a piece of one scene pasted on another of the same
side of the split, teach it to believe what it sees in each place as well.
"""

import dataclasses
import json
from pathlib import Path

import cv2
import numpy as np
import scipy.optimize
import scipy.special
import tyro
from PIL import Image

from fcm_jax.cli import process
from fcm_jax.data.scenes import SceneSet
from fcm_jax.data.sources import open_scenes
from fcm_jax.data.splits import Split, make_split
from fcm_jax.inference.cells import label_cells
from fcm_jax.inference.network import Network
from fcm_jax.inference.prediction import Prediction
from fcm_jax.inference.shipped import HEAD, save_head
from fcm_jax.pretrained.cache import ArrayCache
from fcm_jax.reporting.maps import label_image
from fcm_jax.runs.stored import load_model
from fcm_jax.training.options import TrainOptions
from fcm_jax.training.run import train


def blob(rng: np.random.Generator, size: tuple[int, int]) -> np.ndarray:
    """A smooth random region of 10% to 45% of a picture."""
    knots = rng.integers(2, 6)
    field = cv2.resize(
        rng.normal(size=(knots, knots + 1)), size[::-1], interpolation=cv2.INTER_CUBIC
    )
    return field > np.quantile(field[::8, ::8], rng.uniform(0.55, 0.9))


def write_training_folder(folder: Path, scenes: SceneSet, split: Split, copies: int) -> Path:
    """Each scene but the test ones, and `copies` composites of it. Returns the split's file."""
    rng, index = np.random.default_rng(0), {scene.name: i for i, scene in enumerate(scenes.scenes)}
    listed: dict[str, list[str]] = {"train": [], "validation": [], "test": []}
    for side, names in (("train", split.train), ("validation", split.validation)):
        for name in names:
            for copy in range(copies + 1):
                view, labels = (
                    np.array(scenes.views(index[name])[0]),
                    np.array(scenes.labels(index[name])),
                )
                if copy:
                    donor, size = index[rng.choice(names)], labels.shape
                    region, piece = blob(rng, size), cv2.resize(scenes.views(donor)[0], size[::-1])
                    # The middle of a scene is the part most likely to be its folder's material.
                    shift = np.argwhere(region).mean(0) - np.divide(size, 2)
                    moved = cv2.warpAffine(
                        piece,
                        np.c_[np.eye(2), shift[::-1]],
                        size[::-1],
                        None,
                        0,
                        cv2.BORDER_REFLECT,
                    )
                    view[region], labels[region] = moved[region], scenes.labels(donor)[0, 0]
                if copy % 2:
                    view, labels = view[:, ::-1], labels[:, ::-1]
                images = {
                    "image": Image.fromarray(view),
                    "label": label_image(labels, scenes.classes),
                }
                for kind, image in images.items():
                    path = folder / kind / f"{name}-{copy}.png"
                    path.parent.mkdir(parents=True, exist_ok=True)
                    image.save(path, compress_level=1)
                listed[side].append(f"{name}-{copy}")
    (folder / "split.json").write_text(json.dumps(listed))
    return folder / "split.json"


def calibrated(network: Network, scenes: SceneSet, indices: list[int]) -> Network:
    """Scales the logits to the temperature that fits the cells of these scenes best."""
    cells = [label_cells(network, scenes.views(i)).probabilities for i in indices]
    logits = np.log(np.concatenate([c.reshape(-1, c.shape[-1]) for c in cells]) + 1e-30)
    truth = np.repeat([scenes.labels(i)[0, 0] for i in indices], [c[..., 0].size for c in cells])

    def loss(scale: float) -> float:
        return -scipy.special.log_softmax(scale * logits, -1)[np.arange(len(truth)), truth].mean()

    scale = scipy.optimize.minimize_scalar(loss, bounds=(0.1, 5)).x
    print(f"Temperature {1 / scale:.2f}: validation loss {loss(1):.3f} becomes {loss(scale):.3f}.")
    classify = {
        name: weight * np.float32(scale) for name, weight in network.params["classify"].items()
    }
    return dataclasses.replace(network, params=network.params | {"classify": classify})


def describe(network: Network, scenes: SceneSet, indices: list[int]) -> str:
    """Scores against the folders' labels."""
    named, hits, confidences = [], [], []
    for i in indices:
        views, truth = scenes.views(i), scenes.labels(i)[0, 0]
        prediction = Prediction(scenes.classes, views[0], label_cells(network, views))
        named.append(prediction.material == scenes.scenes[i].material)
        hits.append((prediction.labels == truth).mean())
        confidences.append(prediction.probabilities.max(-1).mean())
    return (
        f"main material of {sum(named)} of {len(named)} scenes ({np.mean(named):.1%}); "
        f"{np.mean(hits):.1%} of pixels get the folder's class, at a mean confidence of "
        f"{np.mean(confidences):.1%}"
    )


def main(
    central_views: Path,
    /,
    workdir: Path,
    out: Path = HEAD,
    backbone: str = "dinov2-small",
    composites: int = 1,
    steps: int = 1800,
) -> None:
    """Trains on 60% of the scenes, chooses and calibrates on 10%, and scores the other 30%."""
    process.tune_for_training()
    scenes = open_scenes(central_views, views=1)
    split, data = make_split(scenes.scenes, seed=0), workdir / "data"
    options = TrainOptions(
        workdir / "run",
        str(data),
        split=write_training_folder(data, scenes, split, composites),
        model="two-stream",
        backbone=backbone,
        task="segment",
        batch_size=64,
        steps=steps,
        decay_every=steps * 2 // 3,
        validate_every=steps // 6,
    )
    if train(options).stopped_by:
        raise KeyboardInterrupt

    index = {scene.name: i for i, scene in enumerate(scenes.scenes)}
    validation, test = ([index[name] for name in side] for side in (split.validation, split.test))
    network = Network.of(load_model(options.workdir), ArrayCache("appearance"))
    network = calibrated(network, scenes, validation)
    save_head(network, out)
    print(f"Validation: {describe(network, scenes, validation)}")
    print(f"Test: {describe(network, scenes, test)}")


if __name__ == "__main__":
    tyro.cli(main)
