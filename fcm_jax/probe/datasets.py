"""The labelled pictures of several datasets, under one set of class names."""

import dataclasses
import functools
import logging
from collections.abc import Callable, Sequence
from pathlib import Path

from fcm_jax.data import synthetic
from fcm_jax.data.duplicates import group_copies
from fcm_jax.data.folders.entries import SceneEntry, find_pictures
from fcm_jax.data.folders.listing import find_scenes
from fcm_jax.data.scenes import Scene
from fcm_jax.data.sources import open_pictures, open_scenes
from fcm_jax.data.tfds import built
from fcm_jax.errors import InputError
from fcm_jax.lightfield.types import ReadOptions, Views
from fcm_jax.probe.options import ProbeOptions
from fcm_jax.text import format_list, normalize_name

log = logging.getLogger(__name__)

NO_CLASS = -1
"""The label of a picture that shows none of the classes."""


@dataclasses.dataclass(eq=False)
class Item:
    """A scene's central view, with its label in this probe."""

    scene: Scene
    label: int
    dataset: Path
    path: Path
    views: Callable[[], Views]
    group: str = ""
    """A digest that it shares with its copies alone."""


@dataclasses.dataclass(frozen=True)
class Collection:
    """The pictures of the classes that are kept, each dataset's in name order."""

    classes: tuple[str, ...]
    train: list[Item]
    test: list[Item]
    negatives: list[Item]
    dropped: dict[str, list[str]]
    """By dataset, its classes that the other side lacks."""


def collect(options: ProbeOptions) -> Collection:
    """Reads the classes of any training set that the test set, if there is one, has too."""
    train = list(dict.fromkeys(map(_locate, options.train)))
    test = _locate(options.test) if options.test else None
    found = {path: _list(path, options.read) for path in ([*train, test] if test else train)}
    renamed = _class_names([e.material for path in found for e in found[path]], options.alias)
    offered = {renamed[entry.material] for path in train for entry in found[path]}
    wanted = {renamed[entry.material] for entry in found[test]} if test else offered
    if len(offered) < 2:
        raise InputError(f"{train[0]}: it has one class, {min(offered)}. Add a folder of another.")
    if len(offered & wanted) < 2:
        raise InputError(
            f"{test} shares fewer than two classes with the training data: it has "
            f"{format_list(sorted(wanted), 12)}, against {format_list(sorted(offered), 12)}. "
            "Match names with --alias OLD=NEW."
        )
    classes = tuple(sorted(offered & wanted, key=normalize_name))
    labels = {old: classes.index(new) for old, new in renamed.items() if new in classes}
    log.info(f"Classes kept: {', '.join(classes)}.")
    dropped = {}
    for path, entries in found.items():
        if unshared := sorted({entry.material for entry in entries} - labels.keys()):
            log.info(f"Classes dropped from {path}: {', '.join(unshared)}.")
            dropped[str(path)] = unshared

    items = {path: _read(path, found[path], labels, options.read) for path in found}
    negatives = _read_negatives(options.negatives, options.read) if options.negatives else []
    everything = [item for part in (*items.values(), negatives) for item in part]
    for item, first in zip(everything, group_copies([i.scene for i in everything]), strict=True):
        item.group = everything[first].scene.digest
    trained = [item for path in train for item in items[path]]
    return Collection(classes, trained, items[test] if test else [], negatives, dropped)


def _locate(dataset: Path) -> Path:
    """A folder's absolute path, or the bare name of a dataset that is no folder."""
    is_name = str(dataset) in (synthetic.NAME, built.NAME) and not dataset.is_dir()
    return dataset if is_name else dataset.expanduser().resolve()


def _list(dataset: Path, read: ReadOptions) -> list[SceneEntry]:
    if dataset.is_absolute():
        return find_scenes(dataset)
    scenes = open_scenes(str(dataset), views=1, read=read).scenes
    return [SceneEntry(scene.name, scene.material, dataset / scene.name, None) for scene in scenes]


def _read(
    dataset: Path, entries: list[SceneEntry], labels: dict[str, int], read: ReadOptions
) -> list[Item]:
    """Of a folder, neither the masks nor the classes that are dropped are decoded."""
    if dataset.is_absolute():
        entries = [entry for entry in entries if entry.material in labels]
        data = open_pictures(entries, read)
    else:
        data = open_scenes(str(dataset), views=1, read=read)
    return [
        Item(scene, labels[scene.material], dataset, entry.path, functools.partial(data.views, i))
        for i, (scene, entry) in enumerate(zip(data.scenes, entries, strict=True))
        if scene.material in labels
    ]


def _read_negatives(folder: Path, read: ReadOptions) -> list[Item]:
    folder = folder.expanduser().resolve()
    if not folder.is_dir() or not (paths := find_pictures(folder, read)):
        raise InputError(f"{folder}: --negatives needs a folder that holds pictures.")
    entries = [SceneEntry(str(path.relative_to(folder)), "", path, None) for path in paths]
    return _read(folder, entries, {"": NO_CLASS}, read)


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
