"""From what the user asked to a run that is settled in every detail. Nothing is written here."""

import dataclasses
import hashlib
import json
import logging
from pathlib import Path
from typing import Any

import jax
import numpy as np

from fcm_jax.data.likeness import find_scenes
from fcm_jax.data.sampling import Sampler, make_sampler
from fcm_jax.data.scenes import SceneSet
from fcm_jax.data.sources import default_source, open_scenes
from fcm_jax.data.splits import Split, make_split, read_split, read_stored_split
from fcm_jax.data.wording import counted, some
from fcm_jax.errors import InputError
from fcm_jax.models.building import build_model, output_names
from fcm_jax.models.config import ModelConfig
from fcm_jax.pretrained.appearance import load_trunk
from fcm_jax.pretrained.weights import Backbone
from fcm_jax.runs.config import DataRecord, Parent, RunConfig
from fcm_jax.runs.folder import SPLIT, RunFolder
from fcm_jax.runs.stored import StoredModel, load_model, names_shipped
from fcm_jax.synthesis.config import SynthesisConfig
from fcm_jax.training.options import TrainOptions
from fcm_jax.training.recipes import choose_recipe

log = logging.getLogger(__name__)

_BACKBONES = {"two-stream": "dinov2-small", "center": "vgg-16", "angular-filter": "vgg-16"}
_ZOOM = 1.3  # materials differ in textures that are finer than the backbone's tokens


@dataclasses.dataclass(frozen=True)
class Plan:
    config: RunConfig
    scenes: SceneSet
    split: Split
    train: Sampler
    validation: Sampler
    backbone: Backbone | None
    start: StoredModel | None
    """The model of `--init-from`, unless the run has checkpoints of its own to go on from."""


@dataclasses.dataclass(frozen=True)
class _Heritage:
    """What `--init-from` hands down."""

    parent: Parent
    config: RunConfig
    split_file: Path
    start: StoredModel | None


def plan_run(options: TrainOptions) -> Plan:
    heritage = _heritage(options)
    model, views = _model(options, heritage.config.model if heritage else None)
    options = _with_inherited_data(options, heritage.config.data) if heritage else options
    data = default_source() if options.data is None else options.data
    log.info(f"Data: {data}" + (" (the default)" if options.data is None else ""))
    scenes = open_scenes(
        data,
        views=views,
        whole_grid=model.whole_grid,
        read=options.read,
        synthesis=options.synthetic,
    )
    log.info(f"Opened {scenes.source.description}")
    model = dataclasses.replace(model, views=scenes.views_per_side)
    if options.emphasis not in (None, 1) and model.views == 1:
        raise InputError("--emphasis acts on differences between views, and this run reads one.")

    split = _split(options, scenes, heritage)
    index = {scene.name: i for i, scene in enumerate(scenes.scenes)}
    train, validation = (
        make_sampler(scenes, [index[name] for name in side], model)
        for side in (split.train, split.validation)
    )
    _check_examples(scenes, train, model)
    recipe, length = choose_recipe(options, model, len(train.grid), train.size)
    if own := _run_under_way(options):  # no option sets this, so a run keeps what it began with
        recipe = dataclasses.replace(recipe, full_rate_inputs=own.recipe.full_rate_inputs)
    backbone = load_trunk(model.backbone) if model.backbone else None
    sides = [sorted(side) for side in vars(split).values()]
    record = DataRecord(
        location=scenes.source.location,
        description=scenes.source.description,
        fingerprint=scenes.source.fingerprint,
        split_digest=hashlib.sha256(json.dumps(sides).encode()).hexdigest(),
        disparity=_disparity([scenes.scenes[index[name]].disparity for name in split.train]),
        read=options.read,
        synthesis=options.synthetic,
    )
    fingerprint = backbone.fingerprint if backbone else None
    parent, start = (heritage.parent, heritage.start) if heritage else (None, None)
    config = RunConfig(model, scenes.classes, recipe, length, record, fingerprint, parent)
    return Plan(config, scenes, split, train, validation, backbone, start)


def _heritage(options: TrainOptions) -> _Heritage | None:
    if options.init_from is None:
        return None
    path, run = options.init_from, RunFolder(options.workdir)
    path = path if names_shipped(path) else path.expanduser().resolve()
    own = run.config()
    if own and own.parent and own.parent.path == str(path) and run.steps():
        # A run under way does not depend on its parent, which may have moved on or been deleted.
        return _Heritage(own.parent, own, run.path / SPLIT, None)
    start = load_model(path)
    if start.is_shipped and (options.data is None or options.task != "segment"):
        raise InputError("the shipped model makes maps. Give --task segment, and --data.")
    split, digests = read_stored_split(start.split_file)
    seen = {digests[name] for name in split.train + split.validation}
    seen.update(start.config.parent.seen if start.config.parent else ())
    weights = hashlib.sha256(b"".join(leaf.tobytes() for leaf in jax.tree.leaves(start.params)))
    parent = Parent(str(path), weights.hexdigest(), tuple(sorted(seen)))
    return _Heritage(parent, start.config, start.split_file, start)


def _with_inherited_data(options: TrainOptions, parents: DataRecord) -> TrainOptions:
    """What the user leaves unsaid about the data is as it was for the parent."""
    data = parents.location if options.data is None else options.data
    synthetic = parents.synthesis if options.synthetic == SynthesisConfig() else options.synthetic
    return dataclasses.replace(
        options, data=data, read=parents.reading(data, options.read), synthetic=synthetic
    )


def _model(options: TrainOptions, inherited: ModelConfig | None) -> tuple[ModelConfig, int | None]:
    """The model, and the views to ask of the data: None for as many as it has, up to 7."""
    asked: dict[str, Any] = {
        "name": options.model,
        "layers": options.layers,
        "patch_size": options.patch_size,
        "backbone": options.backbone,
        "zoom": options.zoom,
        "emphasis": options.emphasis,
        "activation": "relu" if options.preset == "paper" else None,
    }
    asked = {name: value for name, value in asked.items() if value is not None}
    if options.backbone == "none":
        asked["backbone"] = None
    views = options.views
    if inherited:
        # A two-stream model of photographs has no angular stream yet, whose shape is still free.
        photographs = inherited.name == "two-stream" and inherited.views == 1
        free = {"layers", "patch_size", "activation"} if photographs else set()
        for name in asked.keys() - free - {"zoom", "emphasis"}:  # no weight's shape has these two
            if asked[name] != getattr(inherited, name):
                raise InputError(
                    f"--init-from {options.init_from} has {name.replace('_', ' ')} "
                    f"{getattr(inherited, name)}, and this run asks for {asked[name]}. "
                    "Leave that option out."
                )
        if inherited.whole_grid and views not in (None, inherited.views):
            raise InputError("an angular filter keeps its number of views. Leave out --views.")
        asked = vars(inherited) | asked
        if inherited.task == "segment" and options.task == "patch" and options.zoom is None:
            del asked["zoom"]  # the dense task has no use for one, so none is handed down
        if inherited.name == "fcm" and inherited.views == 1 and views is None:
            log.info("The starting model reads the central view only. --views gives it more.")
        views = inherited.views if views is None and not photographs else views
    name = asked.get("name", "fcm")
    if name == "center":
        if views not in (None, 1):
            raise InputError("--model center reads the central view only. Leave out --views.")
        views = 1
    elif options.preset == "paper" and views is None:
        views = 7
    asked |= {"task": options.task, "views": 7 if views is None else views}
    asked.setdefault("backbone", _BACKBONES.get(name))
    model = ModelConfig(**asked)
    if options.zoom is not None and not (model.reads_features and model.task == "patch"):
        raise InputError("--zoom is for the patches of --model two-stream. Leave it out.")
    if model.reads_features and "zoom" not in asked:
        own = _run_under_way(options)
        model = dataclasses.replace(model, zoom=own.model.zoom if own else _ZOOM)
    build_model(model, 2)  # a backbone that does not fit is refused before any scene is read
    return model, views


def _run_under_way(options: TrainOptions) -> RunConfig | None:
    run = RunFolder(options.workdir)
    return run.config() if run.steps() else None


def _split(options: TrainOptions, scenes: SceneSet, heritage: _Heritage | None) -> Split:
    run, fingerprint = RunFolder(options.workdir), scenes.source.fingerprint
    own = _run_under_way(options)
    if options.split:
        split = read_split(options.split, scenes.scenes)
    elif own and own.data.fingerprint == fingerprint:
        # Dealt again it might differ: scenes rendered on another processor have other digests.
        split = read_stored_split(run.path / SPLIT)[0]
    elif heritage and heritage.config.data.fingerprint == fingerprint:
        split = read_stored_split(heritage.split_file)[0]
    else:
        split = make_split(scenes.scenes, options.seed)
    known = _known_to_parent(options, scenes, heritage) if heritage else set()
    if leaked := tuple(name for name in split.test if name in known):
        log.info(f"The starting model has seen these test scenes, so they train: {some(leaked)}.")
        unseen = tuple(name for name in split.test if name not in known)
        return Split(split.train + leaked, split.validation, unseen)
    return split


def _known_to_parent(options: TrainOptions, scenes: SceneSet, heritage: _Heritage) -> set[str]:
    """By content, and by name in the parent's own data, which may have been saved again."""
    seen, record = set(heritage.parent.seen), heritage.config.data
    known = {scenes.scenes[index].name for index in find_scenes(scenes, seen)}
    if (record.location, record.synthesis.seed) == (scenes.source.location, options.synthetic.seed):
        split = read_stored_split(heritage.split_file)[0]
        known.update(split.train + split.validation)
    return known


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
                f"all training patches of {scenes.source.location} are {some(found)}, and a "
                "classifier needs two classes. Add scenes, or try a smaller --patch-size."
            )
        if missing := [name for name in scenes.classes if name not in found]:
            log.warning(f"No training patch for {counted(len(missing), 'class')}: {some(missing)}.")
    elif len(scenes.classes) < 2 and not any(scene.has_mask for scene in scenes.scenes):
        names = some(output_names(model, scenes.classes)[1:])
        raise InputError(
            f"every pixel of {scenes.source.location} is {names}. Add masks or classes."
        )


def _disparity(ranges: list[tuple[float, float] | None]) -> tuple[float, float] | None:
    """The range of nearly all scenes, so that one badly tracked scene does not widen it."""
    if not (measured := [bounds for bounds in ranges if bounds is not None]):
        return None
    lows, highs = np.transpose(measured)
    return float(np.quantile(lows, 0.02)), float(np.quantile(highs, 0.98))
