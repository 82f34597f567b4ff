"""Which pictures train and which test. No picture, and no copy of one, does both."""

import collections
import dataclasses
import hashlib
import logging
import math
from collections.abc import Callable, Hashable, Sequence
from pathlib import Path
from typing import Literal, TypeAlias

import numpy as np
from jaxtyping import Bool

from fcm_jax.errors import InputError
from fcm_jax.probe.datasets import Collection, Item, listed_split
from fcm_jax.text import format_count, format_list

log = logging.getLogger(__name__)

GroupOf: TypeAlias = Callable[[Item], str]
"""Gives the name that a picture shares with its copies."""


@dataclasses.dataclass(frozen=True)
class Protocol:
    """How pictures are split."""

    kind: Literal["stratified", "paper"] = "stratified"
    test_share: float | None = None
    """Unset: a dataset's own lists if it has them, else half."""
    fold: int | None = None
    shots: int | None = None
    seed: int = 0

    def __post_init__(self) -> None:
        if not 0 <= (self.test_share or 0) < 1:
            raise InputError(f"--test-share {self.test_share} must be at least 0 and below 1.")
        if self.shots is not None and self.shots < 1:
            raise InputError(f"--shots {self.shots} must be at least 1.")
        if self.kind == "paper" and (self.fold, self.shots, self.test_share) != (None, None, None):
            raise InputError(
                "--protocol paper fixes the split. Leave out --fold, --shots and --test-share."
            )


@dataclasses.dataclass(frozen=True)
class Split:
    """The pictures of each side."""

    train: list[Item]
    test: list[Item]
    opposes: Bool[np.ndarray, " train"]
    """Which training pictures serve the other classes' SVMs as negatives."""
    left_out: list[tuple[Item, Item]]
    """Each would-be test picture that has a copy on the training side, with that copy."""


def make_split(
    collection: Collection, protocol: Protocol, group: GroupOf, negatives: Sequence[Item] = ()
) -> Split:
    """Splits the collection. `negatives` join the test side."""
    if protocol.kind == "paper":
        train = _first(collection.train, 0.5)
        tested = collection.test or collection.train
        first_half = set(_first(tested, 0.5))
        test = [item for item in tested if item not in first_half]
        opposing = set(_first(collection.train, 0.1))
    else:
        train, test = _stratified(collection, protocol, group)
        train = take_shots(train, protocol.shots, protocol.seed, group) if protocol.shots else train
        opposing = set(train)
    if missing := set(range(len(collection.classes))) - {item.label for item in train}:
        names = format_list(collection.classes[label] for label in sorted(missing))
        raise InputError(f"the split gives {names} no training picture. List some for training.")
    kept, left_out = leave_out_copies(train, [*test, *negatives], group)
    if left_out:
        pairs = format_list(f"{item.name} = {copy.name}" for item, copy in left_out)
        log.info(
            f"Left out {format_count(len(left_out), 'test picture')} that training has too: "
            f"{pairs}."
        )
    if test and not set(test) & set(kept):
        raise InputError(
            f"{test[0].folder}: all its test pictures are among the training pictures. "
            "Leave out --test to split one folder."
        )
    return Split(train, kept if test else [], np.array([i in opposing for i in train]), left_out)


def random_split(
    items: Sequence[Item], test_share: float, seed: int, group: GroupOf
) -> tuple[list[Item], list[Item]]:
    """Training and test pictures, class by class. A class's last picture trains."""
    tested = set()
    for groups in shuffled_groups(items, seed, group):
        tested.update(groups[: min(math.ceil(test_share * len(groups) - 0.5), len(groups) - 1)])
    return [i for i in items if group(i) not in tested], [i for i in items if group(i) in tested]


def take_shots(items: Sequence[Item], shots: int, seed: int, group: GroupOf) -> list[Item]:
    """At most `shots` distinct pictures of each class from each dataset."""
    chosen: set[Item] = set()
    for members in _by(items, _stratum):
        distinct = {group(item): item for item in members}
        order = sorted(distinct, key=lambda name: _shuffle_key("shots", seed, name))
        chosen.update(distinct[name] for name in order[:shots])
    return [item for item in items if item in chosen]


def leave_out_copies(
    train: Sequence[Item], test: Sequence[Item], group: GroupOf
) -> tuple[list[Item], list[tuple[Item, Item]]]:
    """The test pictures that training has not seen; and the others, each with its copy."""
    seen = {group(item): item for item in train}
    pairs = [(item, seen[group(item)]) for item in test if group(item) in seen]
    return [item for item in test if group(item) not in seen], pairs


def shuffled_groups(items: Sequence[Item], seed: int, group: GroupOf) -> list[list[str]]:
    """For each class of each dataset, its groups of copies in an order set by seed and content.

    A group that is filed under two classes is in no list: it has no true answer to test against.
    """
    owners = [
        members[0] for members in _by(items, group) if len({item.label for item in members}) == 1
    ]
    return [
        sorted(map(group, members), key=lambda name: _shuffle_key(seed, name))
        for members in _by(owners, _stratum)
    ]


def _stratified(
    collection: Collection, protocol: Protocol, group: GroupOf
) -> tuple[list[Item], list[Item]]:
    """A dataset's own lists split it when --fold asks, and by default if it is the one tested."""
    number = protocol.fold
    across = not set(collection.test) <= set(collection.train)
    if number is None and not across and protocol.test_share is None:
        number = 1
    datasets = {
        items[0].folder: items for items in _by(collection.test + collection.train, _folder)
    }
    lists = {
        folder: sides
        for folder, items in datasets.items()
        if number is not None and (sides := listed_split(list(dict.fromkeys(items)), number))
    }
    if protocol.fold is not None and not lists:
        raise InputError(f"--fold needs a dataset with lists, such as labels/train{number}.txt.")
    folders = dict.fromkeys(map(_folder, collection.train))
    train = [item for folder in folders if folder in lists for item in lists[folder][0]]
    unlisted = [item for item in collection.train if item.folder not in lists]
    if collection.test:
        sides = lists.get(collection.test[0].folder)
        return train + unlisted, sides[1] if sides else collection.test
    share = 0.5 if protocol.test_share is None else protocol.test_share
    more_train, test = random_split(unlisted, share, protocol.seed, group)
    return train + more_train, [item for _, side in lists.values() for item in side] + test


def _first(items: Sequence[Item], share: float) -> list[Item]:
    """The first pictures of each class in name order, rounding up."""
    strata = _by(items, _stratum)
    return [i for members in strata for i in members[: math.ceil(round(share * len(members), 6))]]


def _by(items: Sequence[Item], key: Callable[[Item], Hashable]) -> list[list[Item]]:
    found = collections.defaultdict(list)
    for item in items:
        found[key(item)].append(item)
    return list(found.values())


def _stratum(item: Item) -> tuple[Path, int]:
    return item.folder, item.label


def _folder(item: Item) -> Path:
    return item.folder


def _shuffle_key(*parts: str | int) -> str:
    """A seed's split follows from these keys, so they must never change."""
    text = "".join(f"value:{len(repr(part))}:{part!r}" for part in parts)
    return hashlib.sha256(text.encode()).hexdigest()
