"""Rebuilds the shipped head from a folder of the light-field dataset's central views.

python -m scripts.build_shipped CENTRAL_VIEWS [--out DIR]
"""

import dataclasses
from collections.abc import Iterable, Sequence
from pathlib import Path

import cv2
import numpy as np
import tyro
from tqdm import tqdm

from fcm_jax.cli import process
from fcm_jax.data import cache
from fcm_jax.data.likeness import likeness
from fcm_jax.data.scenes import SceneSet
from fcm_jax.data.sources import open_scenes
from fcm_jax.data.splits import Split, make_split, write_split
from fcm_jax.inference.cells import label_cells
from fcm_jax.inference.network import Network
from fcm_jax.inference.prediction import Prediction
from fcm_jax.lightfield.types import LabelMap, Picture, ReadOptions
from fcm_jax.models.building import output_names
from fcm_jax.models.config import ModelConfig
from fcm_jax.pretrained.appearance import Appearance, load_trunk
from fcm_jax.pretrained.cache import ArrayCache
from fcm_jax.runs import shipped
from fcm_jax.runs.config import DataRecord, Length, Recipe, RunConfig
from fcm_jax.runs.folder import CONFIG, SPLIT
from fcm_jax.synthesis.config import SynthesisConfig
from scripts import fitting
from scripts.composites import composites

_CONFIDENCE_BINS = 10


def describe(
    network: Network, pictures: Iterable[tuple[Picture, LabelMap]], count: int
) -> fitting.Examples:
    """Frozen features, and each cell's share of each class."""
    assert network.appearance
    rows = []
    for view, labels in tqdm(pictures, "Backbone features", count, leave=False, disable=None):
        context, local = network.appearance.of_scene(view)
        planes = (np.float32(labels == label) for label in range(len(network.names)))
        shares = [cv2.resize(p, local.shape[1::-1], interpolation=cv2.INTER_AREA) for p in planes]
        rows.append((context, *(np.concatenate(a) for a in (local, np.dstack(shares)))))
    return fitting.Examples(*map(np.stack, zip(*rows, strict=True)))


def score(network: Network, scenes: SceneSet, indices: Sequence[int]) -> str:
    """Against the folders' labels, with the maps that `fcm predict` makes."""
    named, hits, confidences = [], [], []
    for index in indices:
        views = scenes.views(index)
        prediction = Prediction(scenes.classes, views[0], label_cells(network, views))
        named.append(prediction.material == scenes.scenes[index].material)
        hits.append((prediction.labels == scenes.labels(index))[::8, ::8])
        confidences.append(prediction.probabilities[::8, ::8].max(-1))
    hit, confidence = np.ravel(hits), np.ravel(confidences)
    gaps = np.bincount((confidence * _CONFIDENCE_BINS).astype(int), confidence - hit)
    return (
        f"the main material of {sum(named)} of {len(named)} scenes ({np.mean(named):.1%}); "
        f"{hit.mean():.1%} of pixels get the folder's class, at a mean confidence of "
        f"{confidence.mean():.1%} (expected calibration error {np.abs(gaps).sum() / hit.size:.1%})"
    )


def score_pasted(network: Network, scenes: SceneSet, indices: Sequence[int]) -> str:
    hits = []
    for view, labels in composites(scenes, indices, len(indices)):
        found = Prediction(scenes.classes, view, label_cells(network, [view])).labels
        hits.append((found == labels)[labels != np.bincount(labels.ravel()).argmax()])
    return f"{np.concatenate(hits).mean():.1%} of the pasted pixels get their own class"


def save(out: Path, network: Network, scenes: SceneSet, split: Split) -> None:
    """With a run's records, so that `eval` and `--init-from` know which scenes it has seen."""
    assert network.appearance
    steps, description = fitting.STEPS, f"{len(scenes.scenes)} real central views"
    recipe = Recipe(
        preset="default",
        seed=0,
        batch_size=fitting.PICTURES,
        learning_rate=fitting.LEARNING_RATE,
        warmup_steps=fitting.WARMUP_STEPS,
        decay_every=steps,
        validate_every=steps,
        patience=1,
        augment=False,
        clip_norm=None,
        precision="float32",
    )
    digests = scenes.source.fingerprint, cache.digest(dataclasses.asdict(split))
    data = DataRecord(
        "central_views", description, *digests, None, ReadOptions(), SynthesisConfig()
    )
    length, fingerprint = Length(steps, False, steps), network.appearance.backbone.fingerprint
    config = RunConfig(network.config, scenes.classes, recipe, length, data, fingerprint)
    out.mkdir(parents=True, exist_ok=True)
    (out / CONFIG).write_text(config.to_json())
    known = [
        dataclasses.replace(scene, digest=likeness(scenes.views(index)[0]))
        for index, scene in enumerate(scenes.scenes)
    ]
    write_split(out / SPLIT, split, known)
    shipped.write_head(out, network.params)


def main(
    central_views: Path,
    /,
    out: Path = shipped.FOLDER,
    backbone: str = "dinov2-base",
    pasted: int = 400,
) -> None:
    """Scores a head that has not seen the test scenes, then fits and saves one that has.

    Args:
        central_views: Pictures of one size, in a folder for each class.
        out: Gets the head and its records. `--checkpoint` takes it.
        backbone: The frozen network.
        pasted: Composites to make from the training scenes.
    """
    process.keep_freed_memory()
    scenes = open_scenes(central_views, views=1)
    split = make_split(scenes.scenes, seed=0)
    index = {scene.name: i for i, scene in enumerate(scenes.scenes)}
    train, validation, test = (sorted(map(index.__getitem__, s)) for s in vars(split).values())

    model = ModelConfig("two-stream", "segment", views=1, backbone=backbone)
    appearance = Appearance(load_trunk(backbone), ArrayCache("appearance"))
    blank = Network(model, output_names(model, scenes.classes), {}, appearance)

    def plain(indices: Sequence[int]) -> fitting.Examples:
        pictures = ((scenes.views(i)[0], scenes.labels(i)) for i in indices)
        return describe(blank, pictures, len(indices))

    mixed, held = describe(blank, composites(scenes, train, pasted), pasted), plain(validation)

    def fitted(indices: Sequence[int]) -> Network:
        network = dataclasses.replace(blank, params=fitting.fit(plain(indices), mixed))
        logits = np.asarray(network(context=held.context, local=held.local[:, None]).logits)[:, 0]
        params = fitting.calibrate(network.params, logits, held.targets)
        return dataclasses.replace(network, params=params)

    print(f"Fitted to {len(train)} scenes, on test scenes: {score(fitted(train), scenes, test)}")
    network = fitted(train + test)
    print(f"Fitted to {len(train + test)}, on validation: {score(network, scenes, validation)}")
    print(f"In composites of those: {score_pasted(network, scenes, validation)}")
    save(out, network, scenes, Split(split.train + split.test, split.validation, ()))


if __name__ == "__main__":
    tyro.cli(main)
