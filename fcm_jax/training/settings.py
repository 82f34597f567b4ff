"""A run's settings, as one merge: defaults < the parent run < the stored run < explicit flags."""

import dataclasses
import logging
import math
from typing import Any

import jax

from fcm_jax.data import synthetic
from fcm_jax.data.decoding import DEFAULT_VIEWS
from fcm_jax.data.sources import default_source
from fcm_jax.errors import InputError
from fcm_jax.lightfield.types import DataOptions
from fcm_jax.models.config import ModelConfig
from fcm_jax.models.spec import find_model
from fcm_jax.options import given, override
from fcm_jax.runs.config import RunConfig, StopRule, TrainingRecipe
from fcm_jax.synthesis.config import SynthesisConfig
from fcm_jax.training.options import SynthesisOptions, TrainOptions
from fcm_jax.training.recipes import FULL_RATE_INPUTS, default_batch_size, default_recipe

log = logging.getLogger(__name__)

_MODEL_FLAGS = ("task", "views", "layers", "patch_size", "backbone", "zoom", "emphasis", "encoder")
_RECIPE_FLAGS = (
    "preset",
    "seed",
    "batch_size",
    "learning_rate",
    "decay_every",
    "validate_every",
    "precision",
)
_SMALL_RUN: dict[str, Any] = {
    "synthetic": SynthesisOptions(scenes=48, size=128),
    "views": 3,
    "patch_size": 32,
    "batch_size": 32,
    "learning_rate": 0.004,
    "steps": 3600,
    "decay_every": 2900,
}


def shrink_first_run(options: TrainOptions) -> TrainOptions:
    """With no dataset, no accelerator and no flags, the paper's size would take hours."""
    bare = type(options)(options.workdir, seed=options.seed)
    if options != bare or jax.default_backend() != "cpu" or default_source() != synthetic.NAME:
        return options
    log.info(
        "With no dataset and no GPU, this is a small model on synthetic scenes, done in minutes. "
        "For the paper's size, add --data synthetic and use another --workdir."
    )
    return dataclasses.replace(options, **_SMALL_RUN)


def merge_data(
    options: TrainOptions, parent: RunConfig | None, stored: RunConfig | None
) -> tuple[tuple[str, ...], DataOptions, SynthesisConfig]:
    """Where the scenes are, how their files are read, and what is rendered."""
    if (earlier := stored or parent) is None:
        data = options.data or (default_source(),)
        return data, options.read, override(SynthesisConfig(), options.synthetic)
    record = earlier.data
    data = options.data or record.locations
    # A stored run's data is the same wherever it has moved. A parent's may be other files.
    read = override(record.read, options.read) if stored else record.reading(data, options.read)
    return data, read, override(record.synthesis, options.synthetic)


def merge_model(
    options: TrainOptions, parent: RunConfig | None, stored: RunConfig | None
) -> tuple[ModelConfig, int | None]:
    """The model, and the views to ask of the data: None for as many as it has, up to 7."""
    flags = given(options, *_MODEL_FLAGS)
    flags |= {"name": options.model} if options.model is not None else {}
    flags |= {"backbone": None} if options.backbone == "none" else {}
    flags |= {"activation": "relu"} if options.preset == "paper" else {}
    inherited = _inherited(parent.model, flags) if parent else {}
    implied = {"encoder": "views"} if options.preset == "paper" or options.emphasis else {}
    chosen: dict[str, Any] = implied | inherited | (vars(stored.model) if stored else {}) | flags

    spec = find_model(chosen.get("name", ModelConfig.name))
    views = 1 if spec.views == "center" else DEFAULT_VIEWS if options.preset == "paper" else None
    settings = {"views": views, **spec.defaults} | chosen
    for name in {"zoom", "emphasis", "encoder"} & flags.keys() - spec.defaults.keys():
        raise InputError(f"--{name} is for another model than {spec.name}. Leave it out.")
    views = settings.pop("views")
    model = ModelConfig(**settings, views=DEFAULT_VIEWS if views is None else views)
    if options.preset == "paper" and options.encoder == "differences":
        raise InputError("--preset paper is the paper's network. Leave out --encoder.")
    if "zoom" in flags and not (model.reads_features and model.task == "patch"):
        raise InputError("--zoom is for the patches that a frozen backbone sees. Leave it out.")
    return model, views


def merge_recipe(
    options: TrainOptions, stored: RunConfig | None, model: ModelConfig, examples: int, window: int
) -> tuple[TrainingRecipe, StopRule]:
    """For an epoch of `examples` windows, each `window` pixels wide."""
    chosen = (vars(stored.recipe) if stored else {}) | given(options, *_RECIPE_FLAGS)
    batch_size = chosen.get("batch_size") or default_batch_size(model, window)
    epoch = math.ceil(examples / batch_size)
    defaults, steps = default_recipe(model, chosen.get("preset", "default"), batch_size, epoch)
    if options.init_from and model.learns_from_points:
        defaults["full_rate_inputs"] = FULL_RATE_INPUTS  # a few scribbles must not undo the parent
    settings = defaults | chosen
    # Long enough for a decay of the learning rate to show what it brings.
    settings.setdefault(
        "patience", math.ceil(settings["decay_every"] / settings["validate_every"]) + 2
    )
    recipe = TrainingRecipe(**settings)

    flags = given(options, "checkpoint_every")
    flags |= {"steps": options.steps, "stop_early": False} if options.steps else {}
    flags |= {"steps": options.epochs * epoch, "stop_early": True} if options.epochs else {}
    stop = stored.stop if stored else StopRule(steps, True, recipe.validate_every)
    return recipe, dataclasses.replace(stop, **flags)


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
