"""Does synthetic training data generalise better than real photographs, and does mixing help?

    fcm synth --assets $FCM_REAL_DATA/pbr --views 1 --size 224 --scenes 40 --out runs/rendered
    python benchmarks/synthetic_vs_real.py --synthetic runs/rendered --real $FCM_REAL_DATA/fmd \\
        --tests $FCM_REAL_DATA/trashnet $FCM_REAL_DATA/central_views

For each seed the real dataset is split in half. SVMs are fitted, as by `fcm probe`, on the
synthetic pictures, on a few or all real pictures of one half, and on both. Each is tested on the
other half and on the whole of every other test set. A column uses the classes that the synthetic,
the real and its own dataset all have, so every row in it solves the same task. One row
trains on nothing, and compares each picture's SigLIP 2 embedding with the classes' words.
"""

import collections
import dataclasses
import itertools
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import scipy.special
import tyro
from tqdm import tqdm

from fcm_jax.lightfield.types import ReadOptions
from fcm_jax.pretrained.backbones import siglip2
from fcm_jax.pretrained.weights import load_joined
from fcm_jax.probe import splits, svm
from fcm_jax.probe.datasets import Item, collect
from fcm_jax.probe.pictures import Pictures
from fcm_jax.probe.recipes import Recipe
from fcm_jax.probe.scores import Scores, score
from fcm_jax.runs.classifier import Linear
from fcm_jax.words.classes import WORD_TEMPERATURE, Candidates, parse_classes


def main(
    synthetic: Path,
    real: Path,
    tests: tuple[Path, ...] = (),
    shots: tuple[int, ...] = (1, 5, 20),
    seeds: int = 5,
    backbone: str = Recipe.backbone,
) -> None:
    """Prints mAP and accuracy in percent, as mean and standard deviation over the seeds."""
    shared = collect([real], synthetic)
    others = {folder.name: relabel(folder, real, shared.classes) for folder in tests}
    everything = [*shared.train, *shared.test, *(i for items in others.values() for i in items)]
    study = Study(everything, backbone)
    by_words = Study([*shared.train, *itertools.chain(*others.values())], siglip2.NAME)

    table: dict[str, dict[str, list[Scores]]] = collections.defaultdict(dict)
    for seed in tqdm(range(seeds), "seeds", disable=None):
        pool, held_out = splits.random_split(shared.train, 0.5, seed, study.pictures.group)
        columns = {real.name: held_out, **others}
        for column, items in columns.items():
            scores = by_words.test_words(items, shared.classes)
            table["nothing: words alone"].setdefault(column, []).append(scores)
        for row, train in _training_sets(shared.test, pool, shots, seed, study.pictures):
            for column, scores in study.test(train, columns, [*pool, *shared.test], seed):
                table[row].setdefault(column, []).append(scores)

    print(f"{len(shared.test)} synthetic pictures; {seeds} seeds; {backbone}.")
    for column, items in columns.items():
        names = (shared.classes[label] for label in sorted({item.label for item in items}))
        print(f"{column}: {', '.join(names)}.")
    _print_table(table)


class Study:
    """The features of every picture, and SVMs on any part of them."""

    def __init__(self, items: Sequence[Item], backbone: str) -> None:
        self.pictures = Pictures(items, ReadOptions())
        rows = self.pictures.features(items, load_joined(backbone), Recipe().testing)
        self._rows = {item.path: row for item, row in zip(items, rows, strict=True)}

    def test(
        self, train: list[Item], columns: dict[str, list[Item]], barred: list[Item], seed: int
    ) -> Iterator[tuple[str, Scores]]:
        """Fits on each column's classes and scores it, less any copies of `barred` pictures."""
        fitted: dict[tuple[int, ...], Linear] = {}
        for column, items in columns.items():
            labels = tuple(sorted({item.label for item in items}))
            if labels not in fitted:
                fitted[labels] = self.fit(renumber(train, labels), seed).linear
            unseen, _ = splits.leave_out_copies(
                barred, renumber(items, labels), self.pictures.group
            )
            truth = np.array([item.label for item in unseen])
            yield column, score(fitted[labels].scores(self._stack(unseen)), truth)

    def fit(self, train: list[Item], seed: int) -> svm.Fit:
        return svm.fit(svm.make_examples(train, self._stack(train), self.pictures.group, seed))

    def test_words(self, items: list[Item], classes: Sequence[str]) -> Scores:
        """With no training: the share of SigLIP 2's probability that each class's words get."""
        labels = tuple(sorted({item.label for item in items}))
        words = Candidates.of(parse_classes([classes[label] for label in labels]))
        logits = self._stack(items)[:, 0] @ words.embeddings.T / WORD_TEMPERATURE
        own = scipy.special.softmax(logits.astype(float), 1) @ words.weights[:, : len(labels)]
        truth = np.array([item.label for item in renumber(items, labels)])
        return score(own / own.sum(1, keepdims=True), truth)

    def _stack(self, items: Sequence[Item]) -> np.ndarray:
        return np.stack([self._rows[item.path] for item in items])


def _training_sets(
    synthetic: list[Item], real: list[Item], shots: Sequence[int], seed: int, pictures: Pictures
) -> Iterator[tuple[str, list[Item]]]:
    yield "synthetic", synthetic
    amounts = {f"{n} real a class": splits.take_shots(real, n, seed, pictures.group) for n in shots}
    for name, items in (amounts | {"the real half": real}).items():
        yield name, items
        yield f"{name} + synthetic", items + synthetic


def relabel(folder: Path, real: Path, classes: tuple[str, ...]) -> list[Item]:
    """A test set's pictures of `classes`, which are spelled as the real dataset has them."""
    found = collect([real], folder)
    return [
        dataclasses.replace(item, label=classes.index(found.classes[item.label]))
        for item in found.test
        if found.classes[item.label] in classes
    ]


def renumber(items: Sequence[Item], labels: tuple[int, ...]) -> list[Item]:
    return [dataclasses.replace(i, label=labels.index(i.label)) for i in items if i.label in labels]


def _print_table(table: dict[str, dict[str, list[Scores]]]) -> None:
    columns = list(table["synthetic"])
    measures = {"mAP": "map", "accuracy": "accuracy"}
    header = [f"{column} {name}" for name in measures for column in columns]
    print(f"\n| trained on | {' | '.join(header)} |\n|{'---|' * (len(header) + 1)}")
    for row, results in table.items():
        cells = (
            100 * np.array([getattr(scores, measure) for scores in results[column]])
            for measure in measures.values()
            for column in columns
        )
        print(f"| {row} | {' | '.join(f'{c.mean():.1f} ± {c.std():.1f}' for c in cells)} |")


if __name__ == "__main__":
    tyro.cli(main)
