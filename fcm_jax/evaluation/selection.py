"""Which scenes are scored, and how their classes line up with a model's."""

import dataclasses
from collections.abc import Iterable, Sequence

import numpy as np
from jaxtyping import UInt8

from fcm_jax.data.duplicates import KnownScenes
from fcm_jax.data.scenes import SceneSet
from fcm_jax.errors import InputError
from fcm_jax.evaluation.options import SplitName
from fcm_jax.inference.trained import TrainedModel, TrainedRun
from fcm_jax.lightfield.types import IGNORE, OTHER, LabelMap
from fcm_jax.text import format_count, format_list, normalize_name


@dataclasses.dataclass(frozen=True)
class Selection:
    scenes: SceneSet
    indices: tuple[int, ...]
    classes: tuple[str, ...]
    """The model's."""
    label_ids: UInt8[np.ndarray, " 256"]
    """The model's id for each id of the data. A class that the model lacks is ignored."""
    seen: tuple[str, ...] = ()
    """Scenes of the data that the model trained or validated on, whether scored or not."""
    notes: tuple[str, ...] = ()

    def as_the_data_names(self, index: int, predicted: LabelMap) -> LabelMap:
        """A scene's map, with "other" for each class of the model that its source lacks."""
        known = self.label_ids[np.flatnonzero(~self.scenes.lacks(index))]
        lacking = np.setdiff1d(np.arange(len(self.classes) + 1), known)
        return np.where(np.isin(predicted, lacking), np.uint8(OTHER), predicted)


def select(model: TrainedModel, scenes: SceneSet, side: SplitName) -> Selection:
    """Scenes are known by their content, so a renamed copy is still a training scene."""
    run = model if isinstance(model, TrainedRun) else None
    own_place = run and run.is_own(scenes.source)
    own_data = run and scenes.source.fingerprint == run.stored.config.data.fingerprint
    seen = {i for i, scene in enumerate(scenes.scenes) if model.has_seen(scene, scenes.source)}
    wanted = set(range(len(scenes.scenes)))
    if run and (side in ("train", "validation") or (side == "test" and own_data)):
        names = set(getattr(run.split, side))
        listed = KnownScenes(key for name in names for key in run.keys[name])
        wanted = {
            i for i, s in enumerate(scenes.scenes) if (own_place and s.name in names) or s in listed
        }
    indices = tuple(sorted(wanted - seen if side == "test" else wanted))
    if not indices:
        why = "" if own_data or side != "test" else ": it has seen every one"
        raise InputError(
            f"{scenes.source.location} has no {side} scenes for this model{why}. "
            "--split all scores every scene, those it trained on too."
        )

    known = tuple(scenes.scenes[index].name for index in sorted(seen))
    notes = ["The data has changed since training."] if own_place and not own_data else []
    if side in ("train", "validation"):
        notes.append(f"These are the run's {side} scenes, so this is no test score.")
    elif known and (side == "all" or not own_data):
        fate = "They are scored, so this is no test score" if side == "all" else "They are left out"
        notes.append(
            f"The model trained or validated on {format_count(len(known), 'scene')} of this data "
            f"({format_list(known)}). {fate}."
        )
    return dataclasses.replace(select_for(model.classes, scenes, indices, notes), seen=known)


def select_for(
    classes: Sequence[str], scenes: SceneSet, indices: Iterable[int], notes: Iterable[str]
) -> Selection:
    """These scenes, for anything that answers with these classes."""
    indices, notes = tuple(indices), list(notes)
    label_ids, unknown = match_classes(scenes.classes, classes)
    if len(unknown) == len(scenes.classes):
        raise InputError(
            f"{scenes.source.location} has the classes {format_list(unknown, 12)}, and the model "
            f"{format_list(classes, 12)}. Rename the folders that mean the same."
        )
    if unknown:
        notes.append(
            f"The model has no such class, so these are left out: {format_list(unknown, 12)}."
        )
    if extra := match_classes(classes, scenes.classes)[1]:
        notes.append(
            f'In maps, classes that the data lacks count as "other": {format_list(extra)}.'
        )
    if bare := sum(not scenes.scenes[i].has_mask for i in indices):
        notes.append(
            f"{format_count(bare, 'scene')} without a mask: the folder's class is the truth."
        )
    if scenes.source.seed is not None:
        which = "These" if scenes.source.kind == "synthetic" else "Some of these"
        notes.append(f"{which} scenes are synthetic. The scores say nothing of real captures.")
    return Selection(scenes, indices, tuple(classes), label_ids, notes=tuple(notes))


def match_classes(
    of_data: Sequence[str], of_model: Sequence[str]
) -> tuple[UInt8[np.ndarray, " 256"], list[str]]:
    """A table from the data's label ids to the model's, and the classes that have no match."""
    ids = {normalize_name(name): label for label, name in enumerate(of_model, 1)}
    table = np.full(256, IGNORE, np.uint8)
    table[: len(of_data) + 1] = [
        OTHER,
        *(ids.get(normalize_name(name), IGNORE) for name in of_data),
    ]
    return table, [name for name in of_data if normalize_name(name) not in ids]
