"""Which scenes are scored, and how their classes line up with a model's."""

import dataclasses
from collections.abc import Sequence

import numpy as np
from jaxtyping import UInt8

from fcm_jax.data.folders import fold
from fcm_jax.data.likeness import find_scenes
from fcm_jax.data.scenes import SceneSet
from fcm_jax.data.splits import read_stored_split
from fcm_jax.data.wording import counted, some
from fcm_jax.errors import InputError
from fcm_jax.evaluation.options import SplitName
from fcm_jax.lightfield.types import IGNORE, OTHER
from fcm_jax.runs.stored import StoredModel


@dataclasses.dataclass(frozen=True)
class Selection:
    scenes: SceneSet
    indices: tuple[int, ...]
    label_ids: UInt8[np.ndarray, " 256"]
    """The model's id for each id of the data. A class that the model lacks is ignored."""
    seen: tuple[str, ...] = ()
    """Scenes of the data that the model trained or validated on, whether scored or not."""
    notes: tuple[str, ...] = ()


def select(stored: StoredModel, scenes: SceneSet, side: SplitName) -> Selection:
    """Scenes are known by their content, so a renamed copy is still a training scene.

    In the run's own place they are known by name too: rendering on another processor, or saving a
    folder's files again, changes pixels and makes no scene new.
    """
    split, digests = read_stored_split(stored.split_file)
    record, parent = stored.config.data, stored.config.parent
    own_data = scenes.source.fingerprint == record.fingerprint
    own_place = own_data or scenes.source.location == record.location

    def matching(names: Sequence[str], more_digests: Sequence[str] = ()) -> set[int]:
        by_name = set(names if own_place else ())
        by_digest = {*(digests[name] for name in names), *more_digests}
        named = {index for index, scene in enumerate(scenes.scenes) if scene.name in by_name}
        return named | find_scenes(scenes, by_digest)

    seen = matching(split.train + split.validation, parent.seen if parent else ())
    wanted = set(range(len(scenes.scenes)))
    if side in ("train", "validation") or (side == "test" and own_data):
        wanted = matching(getattr(split, side))
    indices = tuple(sorted(wanted - seen if side == "test" else wanted))
    if not indices:
        why = "" if own_data or side != "test" else ": the run has seen every one"
        raise InputError(
            f"{scenes.source.location} has no {side} scenes for this run{why}. "
            "--split all scores every scene, those it trained on too."
        )

    known = tuple(scenes.scenes[index].name for index in sorted(seen))
    notes = ["The data has changed since training."] if own_place and not own_data else []
    if side in ("train", "validation"):
        notes.append(f"These are the run's {side} scenes, so this is no test score.")
    elif known and (side == "all" or not own_data):
        fate = "They are scored, so this is no test score" if side == "all" else "They are left out"
        notes.append(
            f"The run trained or validated on {counted(len(known), 'scene')} of this data "
            f"({some(known)}). {fate}."
        )
    label_ids, unknown = match_classes(scenes.classes, stored.config.classes)
    if len(unknown) == len(scenes.classes):
        raise InputError(
            f"{scenes.source.location} has the classes {some(unknown, 12)}, and the model "
            f"{some(stored.config.classes, 12)}. Rename the folders that mean the same."
        )
    if unknown:
        notes.append(f"The model has no such class, so these are left out: {some(unknown, 12)}.")
    if bare := sum(not scenes.scenes[i].has_mask for i in indices):
        notes.append(f"{counted(bare, 'scene')} without a mask: the folder's class is the truth.")
    return Selection(scenes, indices, label_ids, known, tuple(notes))


def match_classes(
    of_data: Sequence[str], of_model: Sequence[str]
) -> tuple[UInt8[np.ndarray, " 256"], list[str]]:
    """A table from the data's label ids to the model's, and the classes that have no match."""
    ids = {fold(name): label for label, name in enumerate(of_model, 1)}
    table = np.full(256, IGNORE, np.uint8)
    table[: len(of_data) + 1] = [OTHER, *(ids.get(fold(name), IGNORE) for name in of_data)]
    return table, [name for name in of_data if fold(name) not in ids]
