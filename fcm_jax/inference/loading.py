"""Opens any kind of trained model."""

import os
from pathlib import Path

from fcm_jax import cache
from fcm_jax.errors import InputError
from fcm_jax.inference.network import NO_DETAIL
from fcm_jax.inference.options import ModelOptions
from fcm_jax.inference.probe_model import ProbeModel
from fcm_jax.inference.trained import TrainedModel, TrainedRun
from fcm_jax.inference.word_model import WordModel
from fcm_jax.models.spec import load_plugins
from fcm_jax.pretrained.options import BackbonePrecision
from fcm_jax.runs import shipped
from fcm_jax.runs.classifier import is_classifier
from fcm_jax.runs.stored import read_model
from fcm_jax.words.classes import Classes


def load(
    checkpoint: str | os.PathLike[str] | None = None,
    *,
    classes: Classes | None = None,
    detail: int | None = None,
    precision: BackbonePrecision | None = None,
    store: cache.Cache | None = None,
) -> TrainedModel:
    """Opens a run folder, one of its steps, the output of `fcm probe`, or the shipped model.

    `classes` names materials in words instead, such as `["brick", "moss"]`.
    `detail` is the number of cells along a picture's longer side, for a model that lets it vary.
    `precision` is that of a frozen backbone. Unset, it is the one that the model was trained with.
    `store` keeps a frozen backbone's features of scenes.
    """
    if classes is not None:
        if checkpoint is not None:
            raise InputError(
                "a trained model has its own classes. Leave out --classes or --checkpoint."
            )
        return WordModel(classes, store, detail, precision)
    path = shipped.FOLDER / shipped.DEFAULT if checkpoint is None else Path(checkpoint)
    if not is_classifier(path):
        return TrainedRun(read_model(path), store, detail, precision)
    if detail is not None:
        raise InputError(NO_DETAIL)
    return ProbeModel(path, precision)


def open_model(options: ModelOptions, store: cache.Cache | None = None) -> TrainedModel:
    """The model that a command's options name."""
    load_plugins(options.plugin)
    settings = {name: getattr(options, name) for name in ("classes", "detail", "precision")}
    return load(options.checkpoint, **settings, store=store)
