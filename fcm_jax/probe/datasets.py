"""The labelled pictures of several folders, under one set of class names."""

import dataclasses
import logging
from collections.abc import Sequence
from pathlib import Path, PurePosixPath

from fcm_jax.data.folders.listing import SceneEntry, find_pictures, find_scenes
from fcm_jax.data.tables import read_text
from fcm_jax.errors import InputError
from fcm_jax.lightfield.types import ReadOptions
from fcm_jax.text import format_count, format_list, normalize_name

log = logging.getLogger(__name__)

NO_CLASS = -1
"""The label of a picture that shows none of the classes."""


@dataclasses.dataclass(frozen=True)
class Item:
    """A picture, or a light field that stands for its central view."""

    path: Path
    name: str
    label: int
    folder: Path
    """The dataset that it came from."""


@dataclasses.dataclass(frozen=True)
class Collection:
    """The pictures of the classes that are kept, each dataset's in name order."""

    classes: tuple[str, ...]
    train: list[Item]
    test: list[Item]
    dropped: dict[str, list[str]]
    """By dataset, its classes that the other side lacks."""


def collect(
    train: Sequence[Path], test: Path | None = None, aliases: Sequence[str] = ()
) -> Collection:
    """Keeps the classes of any training folder that the test folder, if there is one, has too.

    Names match whatever their case. An alias `rock=stone` renames a class in every folder.
    """
    train = list(dict.fromkeys(folder.expanduser().resolve() for folder in train))
    tested = [test.expanduser().resolve()] if test else []
    scenes = {folder: find_scenes(folder) for folder in dict.fromkeys([*train, *tested])}
    found = {folder: {entry.material: 0 for entry in scenes[folder]} for folder in scenes}
    renamed = _class_names([name for names in found.values() for name in names], aliases)

    offered = {renamed[name] for folder in train for name in found[folder]}
    wanted = {renamed[name] for folder in tested for name in found[folder]} or offered
    classes = tuple(sorted(offered & wanted, key=normalize_name))
    if len(classes) < 2:
        raise InputError(_too_few_classes(train[0], offered, test, wanted))
    log.info(f"Classes kept: {', '.join(classes)}.")
    dropped = {str(f): [name for name in found[f] if renamed[name] not in classes] for f in found}
    dropped = {folder: names for folder, names in dropped.items() if names}
    for folder, names in dropped.items():
        log.info(f"Classes dropped from {folder}: {', '.join(names)}.")

    labels = {old: classes.index(new) for old, new in renamed.items() if new in classes}
    return Collection(
        classes, _items(train, scenes, labels), _items(tested, scenes, labels), dropped
    )


def find_negatives(folder: Path) -> list[Item]:
    """Every picture in or below a folder."""
    folder = folder.expanduser().resolve()
    if not folder.is_dir() or not (paths := find_pictures(folder, ReadOptions())):
        raise InputError(f"{folder}: --negatives needs a folder that holds pictures.")
    return [Item(path, str(path.relative_to(folder)), NO_CLASS, folder) for path in paths]


def listed_split(items: Sequence[Item], number: int) -> tuple[list[Item], list[Item]] | None:
    """One dataset's training and test pictures by MINC-2500's lists, or None if it has none.

    Validation pictures train, since C is chosen by cross-validation.
    """
    root = _list_root(items[0])
    if root is None:
        return None
    train, validate, test = (
        root / "labels" / f"{side}{number}.txt" for side in ("train", "validate", "test")
    )
    if not (train.is_file() and test.is_file()):
        raise InputError(f"{train.parent}: it lacks {train.name} or {test.name}. Check --fold.")
    trained = _read_list(train) | (_read_list(validate) if validate.is_file() else set())
    tested = _read_list(test)
    keys = {item: _key(str(item.path)) for item in items}
    sides = [[item for item in items if keys[item] in names] for names in (trained, tested)]
    for path, side in zip((train, test), sides, strict=True):
        if not side:
            example = items[0].path.relative_to(root).as_posix()
            raise InputError(f"{path}: it names none of the pictures. A line reads like {example}.")
    log.info(f"{root} is split by its lists {train.name} and {test.name}.")
    _note_mismatches(train.parent, set(keys.values()), trained | tested)
    return sides[0], sides[1]


def _note_mismatches(lists: Path, present: set[str], listed: set[str]) -> None:
    kept = {key.split("/")[0] for key in present}
    if absent := sorted(key for key in listed - present if key.split("/")[0] in kept):
        log.info(
            f"{lists} names {format_count(len(absent), 'missing file')}: {format_list(absent)}."
        )
    if unlisted := sorted(present - listed):
        log.info(
            f"{lists} leaves out {format_count(len(unlisted), 'picture')}: {format_list(unlisted)}."
        )


def _items(
    folders: Sequence[Path], scenes: dict[Path, list[SceneEntry]], labels: dict[str, int]
) -> list[Item]:
    return [
        Item(entry.path, entry.name, labels[entry.material], folder)
        for folder in folders
        for entry in scenes[folder]
        if entry.material in labels
    ]


def _class_names(names: Sequence[str], aliases: Sequence[str]) -> dict[str, str]:
    """Each folder's name after aliases, in the spelling that comes first."""
    spelling = {normalize_name(name): name for name in reversed(names)}
    targets: dict[str, str] = {}
    for alias in aliases:
        old, _, new = (part.strip() for part in alias.partition("="))
        if not (old and new) or "=" in new:
            raise InputError(f"--alias {alias} is not OLD=NEW, such as rock=stone.")
        if normalize_name(old) not in map(normalize_name, names):
            known = format_list(dict.fromkeys(names), 30)
            raise InputError(f"--alias {alias}: no class is named {old}. There are {known}.")
        if targets.setdefault(normalize_name(old), normalize_name(new)) != normalize_name(new):
            raise InputError(f"--alias {alias}: {old} has another alias already. Keep one.")
        spelling.setdefault(normalize_name(new), new)
    for old, new in targets.items():
        if targets.get(new, new) != new:
            raise InputError(
                f"--alias {old}={new}: {new} is renamed too. Give each its final name."
            )
    return {
        name: spelling[targets.get(normalize_name(name), normalize_name(name))] for name in names
    }


def _too_few_classes(train: Path, offered: set[str], test: Path | None, wanted: set[str]) -> str:
    if test is None or len(offered) < 2:
        return f"{train}: it has one class, {format_list(offered)}. Add a folder for a second one."
    return (
        f"{test} shares fewer than two classes with the training data: it has "
        f"{format_list(sorted(wanted), 12)}, against {format_list(sorted(offered), 12)}. "
        "Match names with --alias OLD=NEW."
    )


def _list_root(item: Item) -> Path | None:
    """The folder with lists such as `labels/train1.txt`, within the one that the user named."""
    inside = (folder for folder in item.path.parents if folder.is_relative_to(item.folder))
    return next((folder for folder in inside if any(folder.glob("labels/train[0-9].txt"))), None)


def _read_list(path: Path) -> set[str]:
    return {_key(line) for line in read_text(path).splitlines() if line.strip()}


def _key(path: str) -> str:
    """`class/file`, however the path is spelled."""
    return normalize_name("/".join(PurePosixPath(path.strip().replace("\\", "/")).parts[-2:]))
