"""Turns the options of a run into its `Plan`. Nothing below this file sees an option.

Each setting comes from the last of these that has it: the defaults, the small first run, the
model's spec, the parent run, the stored run, and the flags that were given.
"""

import dataclasses
import logging
import math
from typing import Any

import jax

from fcm_jax.data import synthetic
from fcm_jax.data.decoding import DEFAULT_VIEWS
from fcm_jax.data.duplicates import list_copies
from fcm_jax.data.scenes import SceneSet
from fcm_jax.data.sources import default_source, open_scenes, open_views_or_centres
from fcm_jax.data.splits import Split, make_split, read_split
from fcm_jax.errors import InputError
from fcm_jax.inference.inputs import open_backbone
from fcm_jax.inference.trained import TrainedRun
from fcm_jax.lightfield.types import DataOptions
from fcm_jax.models.building import build_model
from fcm_jax.models.config import MAX_LAYERS, ModelConfig
from fcm_jax.models.spec import find_model, load_plugins
from fcm_jax.options import given, override
from fcm_jax.runs import shipped
from fcm_jax.runs.config import Parent, RunConfig, StopRule, TrainingRecipe
from fcm_jax.runs.stored import names_shipped, read_model
from fcm_jax.synthesis.config import SynthesisConfig
from fcm_jax.text import format_list
from fcm_jax.training import cluster, defaults
from fcm_jax.training.options import TrainOptions
from fcm_jax.training.plan import (
    Plan,
    has_only_scribbles,
    make_samplers,
    record_data,
    train_every_class,
)
from fcm_jax.training.run import StoredRun, TrainingOutcome, open_run, run_plan

log = logging.getLogger(__name__)


def train(options: TrainOptions) -> TrainingOutcome:
    """Trains in `options.workdir`, or goes on with the run that is there."""
    load_plugins(options.plugin)
    with open_run(options.workdir) as (folder, stored):
        with cluster.fail_on_all_hosts():
            plan = plan_run(options, stored)
        return run_plan(folder, plan)


def plan_run(options: TrainOptions, stored: StoredRun | None = None) -> Plan:
    """Opens the data, splits it and settles every detail of the run. Nothing is written."""
    parent, parent_record = open_parent(options, stored)
    of_parent = parent.stored.config if parent else None
    of_stored = stored.config if stored else None
    is_fresh = not (parent or stored)
    small = is_fresh and is_small_run(options)
    if small:
        log.info(
            "With no dataset and no GPU, this is a small model on synthetic scenes. For the "
            "paper's size, add --data synthetic and use another --workdir."
        )
    model, views = merge_model(options, of_parent, of_stored, small)
    build_model(model, 2)  # a backbone that does not fit is refused before any scene is read

    data, read, synthesis = merge_data(options, of_parent, of_stored, small)
    log.info(f"Data: {', '.join(data)}{' (the default)' if is_fresh and not options.data else ''}")
    views_are_optional = model.angular_stream and not (options.views or stored)
    opener = open_views_or_centres if views_are_optional else open_scenes
    scenes = opener(data, views=views, whole_grid=model.whole_grid, read=read, synthesis=synthesis)
    log.info(f"Opened {scenes.source.description}")
    log.info(f"Classes: {format_list(scenes.classes, 30)}.")
    model = _fit_to_data(model, scenes, options, stored)
    has_views = any(scene.grid != (1, 1) for scene in scenes.scenes)
    if parent and has_views and views == 1 and options.views is None:
        log.info("The starting model reads the central view only. --views gives it more.")

    split = _split(options, scenes, parent, stored)
    if model.task == "segment" and not (stored and split == stored.split):
        is_given = bool(options.split) or any(scene.side for scene in scenes.scenes)
        split = train_every_class(scenes, split, test_is_fixed=is_given)
    training, validation = make_samplers(scenes, split, model)
    recipe, stop = merge_recipe(options, of_stored, model, len(training.grid), training.size, small)

    backbone = open_backbone(model, recipe.precision)
    if backbone and not model.reads_features and is_fresh:
        model = dataclasses.replace(model, backbone_geometry=backbone.module.geometry)
    record = record_data(scenes, split, read, synthesis)
    fingerprint = backbone.fingerprint if backbone else None
    config = RunConfig(model, scenes.classes, recipe, stop, record, fingerprint, parent_record)
    return Plan(config, scenes, split, training, validation, backbone, parent)


def is_small_run(options: TrainOptions) -> bool:
    """Whether there is neither data nor an accelerator. The paper's preset states its own size."""
    has_data = bool(options.data) or default_source() != synthetic.NAME
    return not has_data and jax.default_backend() == "cpu" and options.preset != "paper"


def merge_data(
    options: TrainOptions, parent: RunConfig | None, stored: RunConfig | None, small: bool = False
) -> tuple[tuple[str, ...], DataOptions, SynthesisConfig]:
    """Where the scenes are, how their files are read, and what is rendered."""
    if (earlier := stored or parent) is None:
        synthesis = SynthesisConfig(**defaults.SMALL_SCENES) if small else SynthesisConfig()
        if small and options.patch_size and options.patch_size > synthesis.size:
            synthesis = dataclasses.replace(synthesis, size=options.patch_size)
        data = options.data or (default_source(),)
        return data, options.read, override(synthesis, options.synthetic)
    record = earlier.data
    data = options.data or record.locations
    # A stored run's data is the same wherever it has moved. A parent's may be other files.
    read = override(record.read, options.read) if stored else record.reading(data, options.read)
    return data, read, override(record.synthesis, options.synthetic)


def merge_model(
    options: TrainOptions, parent: RunConfig | None, stored: RunConfig | None, small: bool = False
) -> tuple[ModelConfig, int | None]:
    """The model, and the views to ask of the data: None for as many as it has, up to 7."""
    flags = _model_flags(options)
    inherited = _inherited(parent.model, flags) if parent else {}
    resumed = vars(stored.model) if stored else {}
    chosen = inherited | resumed | flags
    spec = find_model(chosen.get("name", defaults.MODEL["name"]))

    usual = dict(defaults.MODEL)
    if small:
        usual.update(defaults.SMALL_MODEL)
        layers = min(options.layers or 0, MAX_LAYERS)
        usual["patch_size"] = max(usual["patch_size"], 2**layers)  # each layer halves the patch
    if options.preset == "paper":
        usual["views"] = defaults.PAPER_VIEWS
    if spec.views == "center":
        usual["views"] = 1
    usual.update(spec.defaults)
    if options.preset == "paper" or options.emphasis:
        usual["encoder"] = "views"

    for name in {"zoom", "emphasis", "encoder"} & flags.keys() - spec.defaults.keys():
        raise InputError(f"--{name} is for another model than {spec.name}. Leave it out.")
    settings = usual | chosen
    views = settings.pop("views")
    model = ModelConfig(**settings, views=DEFAULT_VIEWS if views is None else views)
    if options.preset == "paper" and options.encoder not in (None, "views"):
        raise InputError("--preset paper is the paper's network. Leave out --encoder.")
    if "zoom" in flags and not (model.reads_features and model.task == "patch"):
        raise InputError("--zoom is for the patches that a frozen backbone sees. Leave it out.")
    earlier = stored or parent
    trains_a_stream = "encoder" in flags or (earlier and earlier.model.reads_pixels)
    if spec.name == "segmenter" and model.views > 1 and not trains_a_stream:
        return with_angular_stream(model), 3
    return dataclasses.replace(model, angular_stream=None), views


def with_angular_stream(model: ModelConfig) -> ModelConfig:
    """A segmenter that reads 3x3 views through the stream that it has, or else the newest."""
    digest = model.angular_stream or read_model(shipped.ANGULAR).digest
    return dataclasses.replace(model, views=3, angular_stream=digest)


def merge_recipe(
    options: TrainOptions,
    stored: RunConfig | None,
    model: ModelConfig,
    examples: int,
    window: int,
    small: bool = False,
) -> tuple[TrainingRecipe, StopRule]:
    """For an epoch of `examples` windows, each `window` pixels wide."""
    small = small and (model.name, model.task) == ("fcm", "patch")  # what its recipe was tuned for
    resumed = vars(stored.recipe) if stored else {}
    flags = given(options, *(field.name for field in dataclasses.fields(TrainingRecipe)))
    chosen = (defaults.SMALL_RECIPE if small else resumed) | flags
    preset = chosen.get("preset", defaults.RECIPE["preset"])
    batch_size = chosen.get("batch_size") or defaults.batch_size(model, window)
    epoch = math.ceil(examples / batch_size)

    settings = defaults.RECIPE | defaults.schedule(model, preset, epoch)
    most_steps = settings.pop("steps")
    if preset == "paper":
        settings.update(defaults.PAPER_RECIPE)
    settings.update(model.spec.recipe(model))
    if options.init_from:
        settings.update(model.spec.fine_tuning)
    settings.update(chosen, batch_size=batch_size)
    patience = defaults.patience(settings["decay_every"], settings["validate_every"])
    settings.setdefault("patience", patience)
    recipe = TrainingRecipe(**settings)

    stop = stored.stop if stored else StopRule(most_steps, True, recipe.validate_every)
    if options.epochs:
        stop = dataclasses.replace(stop, steps=options.epochs * epoch, stop_early=True)
    elif options.steps or small:
        steps = options.steps or defaults.SMALL_STEPS
        stop = dataclasses.replace(stop, steps=steps, stop_early=False)
    return recipe, dataclasses.replace(stop, **given(options, "checkpoint_every"))


def _model_flags(options: TrainOptions) -> dict[str, Any]:
    """The settings of `ModelConfig` that the user has asked for."""
    flags = given(options, *(field.name for field in dataclasses.fields(ModelConfig)))
    if options.model is not None:
        flags["name"] = options.model
    if options.backbone == "none":
        flags["backbone"] = None
    if options.preset == "paper":
        flags["activation"] = "relu"
    return flags


def _fit_to_data(
    model: ModelConfig, scenes: SceneSet, options: TrainOptions, stored: StoredRun | None
) -> ModelConfig:
    """Settles the views and the task, and refuses flags that then have no effect."""
    model = dataclasses.replace(model, views=scenes.views_per_side)
    if model.views == 1:
        model = dataclasses.replace(model, angular_stream=None)
    if options.emphasis not in (None, 1) and model.views == 1:
        raise InputError("--emphasis acts on differences between views, and this run reads one.")
    has_cnn = model.reads_pixels and model.spec.backbone != "fine-tuned"
    if options.layers is not None and not has_cnn and not stored:
        raise InputError("--layers is the depth of FCM's CNN, and this run has none. Leave it out.")
    may_map = model.task == "patch" and model.spec.dense and not (options.task or stored)
    if may_map and has_only_scribbles(scenes, model.patch_size):
        log.info("The masks are scribbles, too thin for patches, so this run is --task segment.")
        return dataclasses.replace(model, task="segment")
    return model


def _inherited(parent: ModelConfig, flags: dict[str, Any]) -> dict[str, Any]:
    """What `--init-from` hands down. Refuses flags that its weights would not fit."""
    inherited, fixed = dict(vars(parent)), ["name", "backbone"]
    del inherited["task"]
    if parent.task == "segment":
        del inherited["zoom"]  # the dense task has no use for one
    if parent.reads_pixels:
        fixed += ["layers", "patch_size", "activation"]
        fixed += ["views"] if parent.spec.backbone == "fine-tuned" else []
        fixed += ["encoder"] if parent.views > 1 else []
    else:
        # It has no angular stream yet, whose shape is still free.
        del inherited["views"], inherited["encoder"]
    for name in fixed:
        if flags.get(name, inherited[name]) != inherited[name]:
            raise InputError(
                f"--init-from has {name.replace('_', ' ')} {inherited[name]}, and this run asks "
                f"for {flags[name]}. Leave that option out."
            )
    return inherited


def open_parent(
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
    has_same_data = stored is not None and stored.config.data.fingerprint == source.fingerprint
    asks_for_split = options.split or options.test_share is not None
    if stored and has_same_data and not asks_for_split:
        return stored.split
    # Each release finds more copies, so the options that began a run may now give another split.
    if stored and has_same_data and list_copies(scenes.scenes):
        log.info("The run keeps the split that it began with.")
        return stored.split
    if options.split:
        split = read_split(options.split, scenes.scenes)
    elif options.test_share is not None:
        seed = stored.config.recipe.seed if stored and options.seed is None else options.seed
        split = make_split(scenes.scenes, seed or 0, options.test_share)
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
