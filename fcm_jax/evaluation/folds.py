"""Whether the views help on a few labelled scenes: cross-validation with and without them."""

import collections
import itertools
import json
import logging
from collections.abc import Callable
from pathlib import Path

import numpy as np
import scipy.stats

from fcm_jax import storage
from fcm_jax.data.duplicates import group_copies
from fcm_jax.data.scenes import SceneSet
from fcm_jax.data.splits import Split, write_split
from fcm_jax.errors import InputError
from fcm_jax.evaluation.scoring import predicted_maps
from fcm_jax.evaluation.selection import select_for
from fcm_jax.inference.trained import TrainedRun
from fcm_jax.lightfield.types import OTHER_NAME
from fcm_jax.reporting import metrics
from fcm_jax.text import format_list

log = logging.getLogger(__name__)

RECORD = "folds.json"
_FEWEST = 3


def deal_folds(scenes: SceneSet, start: TrainedRun, folds: int) -> list[list[list[int]]]:
    """The groups of copies that each fold holds out. A class is spread over the folds."""
    listed, groups = scenes.scenes, collections.defaultdict(list)
    for index, first in enumerate(group_copies(listed)):
        groups[listed[first].split_key or listed[first].digest].append(index)
    unseen = []
    for key in sorted(groups, key=lambda key: (listed[groups[key][0]].material, key)):
        if any(start.has_seen(listed[index], scenes.source) for index in groups[key]):
            log.info(f"The starting model has seen {listed[groups[key][0]].name}: it only trains.")
        else:
            unseen.append(groups[key])
    if len(unseen) < max(folds, _FEWEST):
        remedy = f"Use --folds {len(unseen)}." if len(unseen) >= _FEWEST else "Label three or more."
        raise InputError(
            f"only {len(unseen)} of the scenes of {scenes.source.location} can be held out, not "
            f"counting copies or what the starting model has seen. {remedy}"
        )
    return [unseen[fold::folds] for fold in range(folds)]


def compare_views(
    workdir: Path,
    scenes: SceneSet,
    folds: list[list[list[int]]],
    train: Callable[[Path, Path, int], TrainedRun],
) -> Path:
    """`train` takes a run's folder, its split file and its views. Returns the record's path."""
    names, classes = [scene.name for scene in scenes.scenes], (OTHER_NAME, *scenes.classes)
    shown = np.array([scenes.label_counts(i)[: len(classes)] > 0 for i in range(len(names))])
    tests = [list(itertools.chain(*groups)) for groups in folds]
    # A class that only one fold shows is never both learnt and held out.
    scored = np.all([np.delete(shown, test, 0).any(0) for test in tests], 0)
    left_out = list(itertools.compress(classes, shown.any(0) & ~scored))
    groups = [group for group in itertools.chain(*folds) if shown[group][:, scored].any()]
    if scored.sum() < 2 or len(groups) < _FEWEST:
        raise InputError(
            f"too few scenes of {scenes.source.location} share their classes. Label two classes "
            "that each appear in several scenes, in three scenes or more."
        )

    counts: dict[int, list[metrics.Confusion]] = collections.defaultdict(list)
    for fold, test in enumerate(tests, 1):
        held_out = tuple(names[index] for index in test)
        split = Split(tuple(name for name in names if name not in held_out), (), held_out)
        (folder := workdir / f"fold-{fold}-of-{len(folds)}").mkdir(parents=True, exist_ok=True)
        write_split(split_file := folder / "split.json", split, scenes.scenes)
        for name, views in (("one-view", 1), ("views", scenes.views_per_side)):
            log.info(f"\n== Fold {fold} of {len(folds)}, {name}")
            run = train(folder / name, split_file, views)
            selection = select_for(run.classes, scenes, test, ())
            mapper = predicted_maps(run.cells, run.classes, selection, center_only=views == 1)
            for index in test:
                matrix = metrics.confusion(scenes.labels(index), mapper(index)[0], len(classes))
                counts[index].append(matrix * scored[:, None])
    totals = {names[group[0]]: np.sum([counts[index] for index in group], 0) for group in groups}
    pairs = {name: metrics.accuracy(both) for name, both in totals.items()}
    return _report(workdir / RECORD, scenes.source.description, pairs, left_out)


def _report(path: Path, data: str, pairs: dict[str, np.ndarray], left_out: list[str]) -> Path:
    """The interval is Student's, since a bootstrap of a few scenes is far too narrow."""
    one_view, views = np.transpose(list(pairs.values()))
    gain, error = np.mean(views - one_view), scipy.stats.sem(views - one_view)
    reach = error * scipy.stats.t.ppf(0.975, len(pairs) - 1)
    low, high = max(gain - reach, -1), min(gain + reach, 1)
    verdict = "They help" if low > 0 else "They harm" if high < 0 else "That settles nothing"
    log.info(
        f"\nLabelled pixels right, as a mean over {len(pairs)} held-out scenes: "
        f"{one_view.mean():.1%} from one view, {views.mean():.1%} with the views.\nThe views gain "
        f"{100 * gain:+.1f} points (95% interval {100 * low:+.1f} to {100 * high:+.1f}). {verdict}."
    )
    if left_out:
        log.info(f"Not scored, as only one fold shows each: {format_list(left_out, 12)}.")
    per_scene = {name: {"one_view": one, "views": many} for name, (one, many) in pairs.items()}
    record = {"data": data, "one_view": one_view.mean(), "views": views.mean(), "gain": gain}
    record |= {"interval": [low, high], "classes_left_out": left_out, "per_scene": per_scene}
    storage.write_text(path, json.dumps(record, indent=1) + "\n")
    return path
