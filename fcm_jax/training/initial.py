"""A new run's first weights: random, pretrained, or those of `--init-from`."""

import jax
import numpy as np
from jaxtyping import Float

from fcm_jax.errors import InputError
from fcm_jax.models.base import Model
from fcm_jax.models.building import carry_over, output_names
from fcm_jax.pretrained.spec import Params
from fcm_jax.runs.checkpoints import Snapshot
from fcm_jax.runs.progress import Progress
from fcm_jax.runs.stored import StoredModel, read_model
from fcm_jax.training import cluster
from fcm_jax.training.feed import Feed
from fcm_jax.training.plan import Plan

_POINTS_PER_CLASS = 256
# Compiled once for each model, since `fcm paint` starts anew after every stroke.
_init, _apply = (jax.jit(method, static_argnums=0) for method in (Model.init, Model.apply))


def first_snapshot(plan: Plan, model: Model, feed: Feed) -> Snapshot:
    config = plan.config
    [first, *_] = feed.training_batch(1)
    example = jax.tree.map(lambda x: np.zeros((1, *x.shape[2:]), x.dtype), first.inputs)
    key = jax.random.key(config.recipe.seed)
    params: Params = jax.device_get(_init(model, key, **example)["params"])
    if plan.backbone and "backbone" in params:
        params["backbone"] = model.starting_backbone(jax.device_get(plan.backbone.params))
    if config.parent and cluster.is_leader():
        start = plan.parent.stored if plan.parent else read_model(config.parent.path)
        if start.digest != config.parent.digest:
            raise InputError(f"{config.parent.path} has changed since this run began. Start anew.")
        names, old_names = (output_names(c.model, c.classes) for c in (config, start.config))
        from_points = config.model.learns_from_points and start.config.model.learns_from_points
        likeness = _likeness(plan, model, feed, start) if from_points else None
        params = carry_over(params, start.params, names, old_names, likeness)
    zeros = jax.tree.map(np.zeros_like, params)
    return Snapshot(params, {"mu": zeros, "nu": zeros}, Progress())


def _likeness(
    plan: Plan, model: Model, feed: Feed, parent: StoredModel
) -> Float[np.ndarray, "old new"]:
    """The parent's mean probabilities at the training pixels of each class."""
    old = len(parent.config.classes) + 1
    network, weights = model.clone(outputs=old), {"params": parent.params}
    likeness = np.full((old, model.outputs), 1 / old)
    for label in range(model.outputs):
        if len(ids := np.flatnonzero(plan.train.grid[:, 3] == label)):
            ids = ids[np.linspace(0, len(ids) - 1, _POINTS_PER_CLASS).astype(int)]
            inputs = feed.inputs_of(ids)
            inputs.pop("angular", None)  # which the parent may have no weights for
            logits = _apply(network, weights, **inputs).logits
            likeness[:, label] = jax.nn.softmax(logits).mean((0, 1, 2))
    return likeness
