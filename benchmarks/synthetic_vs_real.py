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

from fcm_jax.pretrained.backbones import siglip2
from fcm_jax.pretrained.weights import load_joined
from fcm_jax.probe import splits, svm
from fcm_jax.probe.datasets import Item, collect
from fcm_jax.probe.options import ProbeOptions
from fcm_jax.probe.pipeline import describe
from fcm_jax.probe.scores import Scores, score
from fcm_jax.probe.variants import ProbeVariant
from fcm_jax.runs.classifier import LinearSvms
from fcm_jax.words.classes import WORD_TEMPERATURE, Candidates, parse_classes


def main(
    synthetic: Path,
    real: Path,
    tests: tuple[Path, ...] = (),
    shots: tuple[int, ...] = (1, 5, 20),
    seeds: int = 5,
    backbone: str = ProbeVariant.backbone,
) -> None:
    """Prints mAP and accuracy in percent, as mean and standard deviation over the seeds."""
    classes, (rendered, photographs, *others) = open_datasets([synthetic, real, *tests])
    shared = {item.label for item in rendered} & {item.label for item in photographs}
    rendered, photographs, *others = (
        [item for item in items if item.label in shared]
        for items in (rendered, photographs, *others)
    )
    study = Study([*rendered, *photographs, *itertools.chain(*others)], backbone)
    by_words = Study([*photographs, *itertools.chain(*others)], siglip2.NAME)

    table: dict[str, dict[str, list[Scores]]] = collections.defaultdict(dict)
    for seed in tqdm(range(seeds), "seeds", disable=None):
        pool, held_out = splits.random_split(photographs, 0.5, seed)
        columns = {items[0].dataset.name: items for items in (held_out, *others)}
        for column, items in columns.items():
            scores = by_words.test_words(items, classes)
            table["nothing: words alone"].setdefault(column, []).append(scores)
        for row, train in _training_sets(rendered, pool, shots, seed):
            for column, scores in study.test(train, columns, [*pool, *rendered], seed):
                table[row].setdefault(column, []).append(scores)

    print(f"{len(rendered)} synthetic pictures; {seeds} seeds; {backbone}.")
    for column, items in columns.items():
        names = (classes[label] for label in sorted({item.label for item in items}))
        print(f"{column}: {', '.join(names)}.")
    _print_table(table)


def open_datasets(folders: Sequence[Path]) -> tuple[tuple[str, ...], list[list[Item]]]:
    """The classes of all the folders, and each folder's pictures."""
    found = collect(ProbeOptions(train=list(folders), out=Path(), alias=[]))
    parts = itertools.groupby(found.train, lambda item: item.dataset)
    return found.classes, [list(items) for _, items in parts]


class Study:
    """The features of every picture, and SVMs on any part of them."""

    def __init__(self, items: Sequence[Item], backbone: str) -> None:
        rows = describe(items, load_joined(backbone), ProbeVariant().testing)
        self._rows = {item.path: row for item, row in zip(items, rows, strict=True)}

    def test(
        self, train: list[Item], columns: dict[str, list[Item]], barred: list[Item], seed: int
    ) -> Iterator[tuple[str, Scores]]:
        """Fits on each column's classes and scores it, less any copies of `barred` pictures."""
        fitted: dict[tuple[int, ...], LinearSvms] = {}
        seen = {item.group for item in barred}
        for column, items in columns.items():
            labels = tuple(sorted({item.label for item in items}))
            if labels not in fitted:
                fitted[labels] = self.fit(renumber(train, labels), seed).linear
            unseen = [item for item in renumber(items, labels) if item.group not in seen]
            truth = np.array([item.label for item in unseen])
            yield column, score(fitted[labels].scores(self._stack(unseen)), truth)

    def fit(self, train: list[Item], seed: int) -> svm.Fit:
        return svm.fit(svm.make_examples(train, self._stack(train), seed))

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
    synthetic: list[Item], real: list[Item], shots: Sequence[int], seed: int
) -> Iterator[tuple[str, list[Item]]]:
    yield "synthetic", synthetic
    amounts = {f"{n} real a class": splits.take_shots(real, n, seed) for n in shots}
    for name, items in (amounts | {"the real half": real}).items():
        yield name, items
        yield f"{name} + synthetic", items + synthetic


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
