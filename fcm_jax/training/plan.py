"""Opens a run's data, splits it and settles every detail of the run. Nothing is written here."""

import dataclasses
import hashlib
import itertools
import json
import logging

import numpy as np

from fcm_jax.data.duplicates import group_copies
from fcm_jax.data.sampling.points import draw_points
from fcm_jax.data.sampling.windows import Sampler, make_sampler
from fcm_jax.data.scenes import SceneSet
from fcm_jax.data.sources import open_scenes
from fcm_jax.data.splits import Split, make_split, read_split, read_stored_split
from fcm_jax.errors import InputError
from fcm_jax.inference.inputs import open_backbone
from fcm_jax.inference.trained import TrainedRun
from fcm_jax.lightfield.types import OTHER_NAME
from fcm_jax.models.building import build_model
from fcm_jax.models.config import ModelConfig
from fcm_jax.pretrained.weights import Backbone
from fcm_jax.runs.config import DataRecord, Parent, RunConfig
from fcm_jax.runs.folder import SPLIT, RunFolder
from fcm_jax.runs.stored import names_shipped, read_model
from fcm_jax.text import format_count, format_list
from fcm_jax.training.options import TrainOptions
from fcm_jax.training.settings import merge_data, merge_model, merge_recipe, shrink_first_run

log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class StoredRun:
    """The run that a folder holds, once it has a checkpoint to go on from."""

    config: RunConfig
    split: Split

    @classmethod
    def find(cls, folder: RunFolder) -> "StoredRun | None":
        config = folder.config() if folder.steps() else None
        return cls(config, read_stored_split(folder.path / SPLIT)[0]) if config else None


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


def plan_run(options: TrainOptions, stored: StoredRun | None = None) -> Plan:
    options = options if stored else shrink_first_run(options)
    parent, parent_record = _open_parent(options, stored)
    earlier = parent.stored.config if parent else None, stored.config if stored else None
    model, views = merge_model(options, *earlier)
    build_model(model, 2)  # a backbone that does not fit is refused before any scene is read
    data, read, synthesis = merge_data(options, *earlier)
    log.info(
        f"Data: {', '.join(data)}" + ("" if options.data or any(earlier) else " (the default)")
    )
    scenes = open_scenes(
        data, views=views, whole_grid=model.whole_grid, read=read, synthesis=synthesis
    )
    log.info(f"Opened {scenes.source.description}")
    log.info(f"Classes: {format_list(scenes.classes, 30)}.")
    model = dataclasses.replace(model, views=scenes.views_per_side)
    if options.emphasis not in (None, 1) and model.views == 1:
        raise InputError("--emphasis acts on differences between views, and this run reads one.")
    has_views = any(scene.grid != (1, 1) for scene in scenes.scenes)
    if parent and has_views and model.views == 1 and options.views is None:
        log.info("The starting model reads the central view only. --views gives it more.")

    split = _split(options, scenes, parent, stored)
    index = {scene.name: i for i, scene in enumerate(scenes.scenes)}
    if model.task == "segment" and not (stored and split == stored.split):
        split = _train_every_class(scenes, split, test_is_fixed=bool(options.split))
    train, validation = (
        _sampler(scenes, [index[name] for name in side], model, training)
        for side, training in ((split.train, True), (split.validation, False))
    )
    _check_examples(scenes, train, model)
    recipe, stop = merge_recipe(options, earlier[1], model, len(train.grid), train.size)
    backbone = open_backbone(model, recipe.precision)
    if backbone and not model.reads_features and not any(earlier):
        model = dataclasses.replace(model, backbone_geometry=backbone.module.geometry)
    sides = [sorted(side) for side in vars(split).values()]
    record = DataRecord(
        locations=scenes.source.locations,
        description=scenes.source.description,
        fingerprint=scenes.source.fingerprint,
        split_digest=hashlib.sha256(json.dumps(sides).encode()).hexdigest(),
        disparity=_disparity([scenes.scenes[index[name]].disparity for name in split.train]),
        read=read,
        synthesis=synthesis,
    )
    fingerprint = backbone.fingerprint if backbone else None
    config = RunConfig(model, scenes.classes, recipe, stop, record, fingerprint, parent_record)
    return Plan(config, scenes, split, train, validation, backbone, parent)


def _open_parent(
    options: TrainOptions, stored: StoredRun | None
) -> tuple[TrainedRun | None, Parent | None]:
    """A stored run does not need its parent, which may have moved on or been deleted."""
    path, recorded = options.init_from, stored.config.parent if stored else None
    if path is not None and not names_shipped(path):
        path = path.expanduser().resolve()
    if path is None or (recorded and recorded.path == str(path)):
        return None, recorded
    parent = TrainedRun(read_model(path))
    if parent.stored.is_shipped and not options.data:
        raise InputError("the shipped model comes with no data. Give --data.")
    return parent, Parent(str(path), parent.stored.digest, tuple(sorted(parent.seen.stored)))


def _split(
    options: TrainOptions, scenes: SceneSet, parent: TrainedRun | None, stored: StoredRun | None
) -> Split:
    source = scenes.source
    if options.split:
        split = read_split(options.split, scenes.scenes)
    elif options.test_share is not None:
        seed = stored.config.recipe.seed if stored and options.seed is None else options.seed
        split = make_split(scenes.scenes, seed or 0, options.test_share)
    elif stored and stored.config.data.fingerprint == source.fingerprint:
        return stored.split
    elif parent and parent.stored.config.data.fingerprint == source.fingerprint:
        split = parent.split
    else:
        split = make_split(scenes.scenes, options.seed or 0)

    if parent:
        seen = {scene.name for scene in scenes.scenes if parent.has_seen(scene, source)}
    elif stored and stored.config.parent:
        seen = set(stored.split.train)  # among them those that were moved when the run began
    else:
        return split
    if leaked := tuple(name for name in split.test if name in seen):
        log.info(
            f"The starting model has seen these test scenes, so they train: {format_list(leaked)}."
        )
    return Split(
        split.train + leaked, split.validation, tuple(n for n in split.test if n not in seen)
    )


def _train_every_class(scenes: SceneSet, split: Split, test_is_fixed: bool) -> Split:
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
                f"{name} trains, since no other training scene has {format_list(sorted(new))}."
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
            f"--patch-size {model.patch_size}. Try a smaller one, and check the masks with "
            "`fcm inspect`."
        )
    if model.task == "patch":
        found = {scenes.classes[label - 1] for label in np.unique(train.grid[:, 3])}
        if len(found) < 2:
            raise InputError(
                f"all training patches of {scenes.source.location} are {format_list(found)}, "
                "and a classifier needs two classes. Add scenes, or try a smaller --patch-size."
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
