"""Which backbone should be the probe's default? Cross-validation within and across datasets.

    python -m benchmarks.probe_backbones $FCM_REAL_DATA/{fmd,central_views,trashnet}

Only the half of each dataset that trains under seed 0 is used, on the first dataset's classes.
Within a dataset the score is that of the probe's own folds.
"""

import itertools
from pathlib import Path

import numpy as np
import tyro

from benchmarks.synthetic_vs_real import Study, open_datasets, renumber
from fcm_jax.probe import splits

BACKBONES = ("dinov2-base", "siglip2-base", "dinov2-base+siglip2-base")


def main(
    datasets: tyro.conf.Positional[tuple[Path, ...]], backbones: tuple[str, ...] = BACKBONES
) -> None:
    """Prints mAP in percent."""
    _, parts = open_datasets(datasets)
    kept = {item.label for item in parts[0]}
    pictures = {part[0].dataset.name: [i for i in part if i.label in kept] for part in parts}
    halves = {name: splits.random_split(items, 0.5, 0)[0] for name, items in pictures.items()}
    pairs = list(itertools.product(pictures, repeat=2))
    print(f"| backbone | {' | '.join(f'{a} to {b}' for a, b in pairs)} | within | across |")
    for backbone in backbones:
        study = Study([item for items in halves.values() for item in items], backbone)
        scores = []
        for source, target in pairs:
            train, labels = halves[source], {item.label for item in halves[source]}
            if source == target:
                scores.append(study.fit(renumber(train, tuple(sorted(labels))), 0).validation_map)
            else:
                shared = {target: [item for item in halves[target] if item.label in labels]}
                scores += [found.map for _, found in study.test(train, shared, train, 0)]
        within = np.array([source == target for source, target in pairs])
        means = [np.compress(which, scores).mean() for which in (within, ~within) if which.any()]
        print(f"| {backbone} | {' | '.join(f'{100 * score:.1f}' for score in (*scores, *means))} |")


if __name__ == "__main__":
    tyro.cli(main)
