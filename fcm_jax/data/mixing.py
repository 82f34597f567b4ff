"""Several scene sets as one, with classes matched by name."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from fcm_jax import cache
from fcm_jax.data.labels.class_table import SET_MARK
from fcm_jax.data.labels.labelling import labels_entry
from fcm_jax.data.scenes import Scene, SceneSet, Source
from fcm_jax.errors import InputError
from fcm_jax.lightfield.types import IGNORE, OTHER_NAME
from fcm_jax.text import normalize_name


def mix(parts: Sequence[SceneSet]) -> SceneSet:
    """A scene's name starts with its source's folder, as in `fmd/wood/001`."""
    if len(parts) == 1:
        return parts[0]
    spelling = {normalize_name(name): name for part in parts[::-1] for name in part.classes}
    spelling[OTHER_NAME] = OTHER_NAME

    def respell(label: str) -> str:
        return SET_MARK.join(spelling[normalize_name(name)] for name in label.split(SET_MARK))

    classes = sorted(set(spelling.values()) - {OTHER_NAME}, key=normalize_name)
    sets = sorted({respell(label) for part in parts for label in part.sets})
    ids = {name: label for label, name in enumerate([OTHER_NAME, *classes, *sets])}
    if len(ids) > IGNORE:
        raise InputError(f"together, the sources have over {IGNORE - 1} classes and sets.")

    store, scenes, label_files = cache.Cache(), list[Scene](), list[Path | None]()
    lacking = []
    for number, (part, prefix) in enumerate(zip(parts, _prefixes(parts), strict=True)):
        own = [spelling[normalize_name(name)] for name in (OTHER_NAME, *part.classes)]
        # A source with no class at all, such as blanks, is there to speak against every class.
        lacking.append(frozenset(classes if part.classes else ()).difference(own))
        table = np.full(256, IGNORE, np.uint8)
        table[: len(own) + len(part.sets)] = [ids[n] for n in (*own, *map(respell, part.sets))]
        for index, (scene, file) in enumerate(zip(part.scenes, part.label_files, strict=True)):
            name, material = f"{prefix}/{scene.name}", spelling[normalize_name(scene.material)]
            scenes.append(dataclasses.replace(scene, name=name, material=material, dataset=number))
            entry = labels_entry(cache.digest(file.name, table.tolist())) if file else None
            if entry and not store.holds(entry):
                store.put(entry, table[part.labels_with_sets(index)])
            label_files.append(store.folder / entry if entry else None)

    sources = [part.source for part in parts]
    source = Source(
        kind="mix",
        locations=tuple(source.location for source in sources),
        description="; ".join(source.description for source in sources),
        fingerprint=cache.digest([source.fingerprint for source in sources], _prefixes(parts)),
        is_paper_dataset=False,
        seed=next((source.seed for source in sources if source.seed is not None), None),
    )
    return dataclasses.replace(
        parts[0],
        source=source,
        classes=tuple(classes),
        scenes=tuple(scenes),
        view_files=tuple(file for part in parts for file in part.view_files),
        label_files=tuple(label_files),
        sets=tuple(sets),
        lacking=tuple(lacking),
    )


def _prefixes(parts: Sequence[SceneSet]) -> list[str]:
    """Each source's folder name, numbered where two have the same."""
    names = [Path(part.source.location).name for part in parts]
    return [name if names.count(name) == 1 else f"{name}-{i}" for i, name in enumerate(names, 1)]
