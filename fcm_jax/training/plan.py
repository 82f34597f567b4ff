"""A resolved config with what it names opened: all that training needs, and no option."""

import dataclasses
import hashlib
import itertools
import json
import logging
import math

import numpy as np

from fcm_jax.data.duplicates import group_copies
from fcm_jax.data.patches import grid_patches
from fcm_jax.data.sampling.points import draw_points
from fcm_jax.data.sampling.windows import Sampler, make_sampler
from fcm_jax.data.scenes import SceneSet
from fcm_jax.data.splits import Split
from fcm_jax.errors import InputError
from fcm_jax.inference.inputs import open_backbone
from fcm_jax.inference.trained import TrainedRun
from fcm_jax.lightfield.types import OTHER_NAME, DataOptions
from fcm_jax.models.config import ModelConfig
from fcm_jax.pretrained.weights import Backbone
from fcm_jax.runs.config import DataRecord, RunConfig
from fcm_jax.synthesis.config import SynthesisConfig
from fcm_jax.text import format_count, format_list

log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class Plan:
    config: RunConfig
    scenes: SceneSet
    split: Split
    train: Sampler
    validation: Sampler
    backbone: Backbone | None
    parent: TrainedRun | None
    """The model of `--init-from`, unless the run has checkpoints of its own to go on from."""

    @classmethod
    def of(
        cls, config: RunConfig, scenes: SceneSet, split: Split, parent: TrainedRun | None = None
    ) -> "Plan":
        """A config's model and recipe, on these scenes and this split in place of its own."""
        data = record_data(scenes, split, config.data.read, config.data.synthesis)
        config = dataclasses.replace(config, classes=scenes.classes, data=data)
        backbone = open_backbone(config.model, config.recipe.precision)
        train, validation = make_samplers(scenes, split, config.model)
        return cls(config, scenes, split, train, validation, backbone, parent)


def make_samplers(scenes: SceneSet, split: Split, model: ModelConfig) -> tuple[Sampler, Sampler]:
    """For training and for validation."""
    index = {scene.name: i for i, scene in enumerate(scenes.scenes)}
    train = _sampler(scenes, [index[name] for name in split.train], model, training=True)
    _check_examples(scenes, train, model)
    return train, _sampler(scenes, [index[name] for name in split.validation], model, False)


def record_data(
    scenes: SceneSet, split: Split, read: DataOptions, synthesis: SynthesisConfig
) -> DataRecord:
    sides, trained = [sorted(side) for side in vars(split).values()], set(split.train)
    return DataRecord(
        locations=scenes.source.locations,
        description=scenes.source.description,
        fingerprint=scenes.source.fingerprint,
        split_digest=hashlib.sha256(json.dumps(sides).encode()).hexdigest(),
        disparity=_disparity([scene.disparity for scene in scenes.scenes if scene.name in trained]),
        read=read,
        synthesis=synthesis,
    )


def has_only_scribbles(scenes: SceneSet, patch_size: int) -> bool:
    """Whether most of every scene is unknown, so that fewer than two classes have a patch."""
    for index, scene in enumerate(scenes.scenes):
        if 2 * scenes.label_counts(index).sum() > math.prod(scene.size):
            return False
    patches = grid_patches(scenes, range(len(scenes.scenes)), patch_size)
    return len(np.unique(patches[:, 3])) < 2


def train_every_class(scenes: SceneSet, split: Split, test_is_fixed: bool) -> Split:
    """Moves a scene to training if it shows a class, or "other", that no training scene does."""
    names, index = (OTHER_NAME, *scenes.classes), {s.name: i for i, s in enumerate(scenes.scenes)}
    groups = dict(zip(index, group_copies(scenes.scenes), strict=True))

    def shown(name: str) -> set[str]:
        return set(itertools.compress(names, scenes.label_counts(index[name])))

    trained, moved = set[str]().union(*map(shown, split.train)), set()
    spare = split.validation + (() if test_is_fixed else split.test)
    for name in spare:
        if new := shown(name) - trained:
            log.info(
                f"Moved {name} to the training set, because no other training scene has "
                f"{format_list(sorted(new))}."
            )
            trained |= new
            moved |= {other for other in spare if groups[other] == groups[name]}
    if len(trained) == 1 and not scenes.sets:
        raise InputError(
            f"all labelled pixels of {scenes.source.location} are {format_list(trained)}. Label a "
            'second class, or some of the rest as "other".'
        )
    if untrained := [name for name in scenes.classes if name not in trained]:
        log.warning(f"No training pixel has only the class {format_list(untrained, 12)}.")
    validation, test = (
        tuple(n for n in side if n not in moved) for side in (split.validation, split.test)
    )
    return Split(split.train + tuple(sorted(moved)), validation, test)


def _sampler(scenes: SceneSet, indices: list[int], model: ModelConfig, training: bool) -> Sampler:
    if model.learns_from_points:
        return draw_points(scenes, indices, training)
    return make_sampler(scenes, indices, model, training)


def _check_examples(scenes: SceneSet, train: Sampler, model: ModelConfig) -> None:
    if not len(train.grid):
        raise InputError(
            f"the training scenes of {scenes.source.location} give no labelled examples at "
            f"--patch-size {model.patch_size}. Try a smaller one, or --task segment for scribbles, "
            "and check the masks with `fcm inspect`."
        )
    if model.task == "patch":
        found = {scenes.classes[label - 1] for label in np.unique(train.grid[:, 3])}
        if len(found) < 2:
            raise InputError(
                f"all training patches of {scenes.source.location} are {format_list(found)}, "
                "and a classifier needs two classes. Add scenes, or try a smaller --patch-size, "
                "or --task segment for scribbles."
            )
        if missing := [name for name in scenes.classes if name not in found]:
            log.warning(
                f"No training patch for {format_count(len(missing), 'class')}: "
                f"{format_list(missing)}."
            )


def _disparity(ranges: list[tuple[float, float] | None]) -> tuple[float, float] | None:
    """The range of nearly all scenes, so that one badly tracked scene does not widen it."""
    if not (measured := [bounds for bounds in ranges if bounds is not None]):
        return None
    lows, highs = np.transpose(measured)
    return float(np.quantile(lows, 0.02)), float(np.quantile(highs, 0.98))
