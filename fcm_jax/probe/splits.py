"""Which pictures train and which test. No picture, and no copy of one, does both."""

import collections
import dataclasses
import itertools
import logging
import math
from collections.abc import Sequence
from pathlib import Path

from fcm_jax import cache
from fcm_jax.data.splits import find_scene, make_split, scenes_by_name
from fcm_jax.data.tables import read_text
from fcm_jax.errors import InputError
from fcm_jax.probe.datasets import Collection, Item
from fcm_jax.probe.options import ProbeOptions
from fcm_jax.text import format_count, format_list

log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class Sides:
    train: list[Item]
    test: list[Item]
    opposing: list[Item]
    """The training pictures that serve the other classes' SVMs as negatives."""
    left_out: list[tuple[Item, Item]]
    """Each would-be test picture that has a copy on the training side, with that copy."""


def choose_sides(collection: Collection, options: ProbeOptions) -> Sides:
    """Splits each dataset by itself. The negatives join the test side."""
    trained, tested = _by_dataset(collection.train), _by_dataset(collection.test)
    if options.fold is not None and not any(map(_lists_folder, (trained | tested).values())):
        raise InputError("--fold needs a dataset with lists, such as labels/train1.txt.")
    across = not tested.keys() <= trained.keys()
    parts = {path: _split(items, options, across) for path, items in (trained | tested).items()}
    train = [item for path in trained for item in parts[path][0]]
    test = [item for path in tested or trained for item in parts[path][1]]
    if options.shots:
        train = take_shots(train, options.shots, options.seed)
    if missing := set(range(len(collection.classes))) - {item.label for item in train}:
        names = format_list(collection.classes[label] for label in sorted(missing))
        raise InputError(f"the split gives {names} no training picture. List some for training.")

    seen = {item.group: item for item in train}
    if test and all(item.group in seen for item in test):
        raise InputError(
            f"{test[0].dataset}: all its test pictures are among the training pictures. "
            "Leave out --test to split one folder."
        )
    test += collection.negatives if test else []
    if left_out := [(item, seen[item.group]) for item in test if item.group in seen]:
        pairs = format_list(f"{item.scene.name} = {copy.scene.name}" for item, copy in left_out)
        count = format_count(len(left_out), "test picture")
        log.info(f"Left out {count} that training has too: {pairs}.")
    opposing = _first(collection.train, 0.1) if options.protocol == "paper" else train
    return Sides(train, [item for item in test if item.group not in seen], opposing, left_out)


def random_split(items: list[Item], test_share: float, seed: int) -> tuple[list[Item], list[Item]]:
    """One dataset's training and test pictures. Validation is by folds, so its scenes train."""
    scenes = [item.scene for item in items]
    split = make_split(scenes, seed, test_share)
    tests_on_validation = not split.test and any(scene.side == "validation" for scene in scenes)
    tested = set(split.validation if tests_on_validation else split.test)
    train = [item for item in items if item.scene.name not in tested]
    return train, [item for item in items if item.scene.name in tested]


def take_shots(items: Sequence[Item], shots: int, seed: int) -> list[Item]:
    """At most `shots` distinct pictures of each class from each dataset."""
    chosen: list[Item] = []
    for members in by_class(items):
        distinct = {item.group: item for item in members}.values()
        chosen += sorted(distinct, key=lambda item: cache.digest("shots", seed, item.group))[:shots]
    return chosen


def by_class(items: Sequence[Item]) -> list[list[Item]]:
    """The pictures of each class of each dataset."""
    classes = collections.defaultdict(list)
    for item in items:
        classes[item.dataset, item.label].append(item)
    return list(classes.values())


def _by_dataset(items: Sequence[Item]) -> dict[Path, list[Item]]:
    return {path: list(part) for path, part in itertools.groupby(items, lambda i: i.dataset)}


def _split(items: list[Item], options: ProbeOptions, across: bool) -> tuple[list[Item], list[Item]]:
    """What one dataset offers for training and for testing. `across`: another one is tested."""
    if options.protocol == "paper":
        first_half = set(train := _first(items, 0.5))
        return train, [item for item in items if item not in first_half]
    follows_lists = options.fold is not None or (not across and options.test_share is None)
    if follows_lists and (lists := _lists_folder(items)):
        return _listed_split(items, lists, 1 if options.fold is None else options.fold)
    if options.test or options.test_share == 0:
        return items, items if options.test else []
    return random_split(items, options.test_share or 0.5, options.seed)


def _first(items: Sequence[Item], share: float) -> list[Item]:
    """The first pictures of each class in name order, rounding up."""
    return [i for part in by_class(items) for i in part[: math.ceil(round(share * len(part), 6))]]


def _lists_folder(items: list[Item]) -> Path | None:
    """MINC-2500's `labels/`, anywhere between a picture and the folder that the user named."""
    inside = (f / "labels" for f in items[0].path.parents if f.is_relative_to(items[0].dataset))
    return next((folder for folder in inside if any(folder.glob("train[0-9].txt"))), None)


def _listed_split(items: list[Item], lists: Path, fold: int) -> tuple[list[Item], list[Item]]:
    """Unlike `read_split`, allows lists that name classes which were dropped."""
    known = scenes_by_name([item.scene for item in items])

    def listed(*sides: str) -> list[Item]:
        files = [lists / f"{side}{fold}.txt" for side in sides]
        lines = [line for file in files if file.is_file() for line in read_text(file).splitlines()]
        names = {find_scene(line.strip(), known) for line in lines}
        if not any(names):
            raise InputError(f"{files[0]} is missing, or names none of the pictures. Check --fold.")
        return [item for item in items if item.scene.name in names]

    train, test = listed("train", "validate"), listed("test")
    log.info(f"Fold {fold} of {lists} names {len(train + test):,} of {len(items):,} pictures.")
    return train, test
