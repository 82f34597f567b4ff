"""Batches as a pure function of the step, so that any host at any time builds the same ones."""

import dataclasses
import functools
import logging
from collections.abc import Iterable, Iterator
from typing import Any

import jax
import numpy as np
from jaxtyping import Float, Int, UInt32

from fcm_jax import cache
from fcm_jax.data.sampling.augmentation import vary_cameras
from fcm_jax.data.sampling.resident import ResidentScenes, can_address, resident_bytes
from fcm_jax.data.sampling.windows import Sampler
from fcm_jax.errors import InputError
from fcm_jax.inference.inputs import Inputs, make_extractor
from fcm_jax.inference.network import angular_features
from fcm_jax.models.backend import micro_batch_limit
from fcm_jax.models.config import fixed_detail
from fcm_jax.training.cluster import BatchLayout
from fcm_jax.training.plan import Plan
from fcm_jax.training.steps import MicroBatch, local_sharding
from fcm_jax.workers import prefetch, with_progress

log = logging.getLogger(__name__)

_RESIDENT_SHARE = 0.5  # of an accelerator's memory; the rest is for the model


class Feed:
    """This host's share of each batch of one split."""

    def __init__(self, plan: Plan, sampler: Sampler, inputs: Inputs) -> None:
        self._recipe, self._sampler, self._inputs = plan.config.recipe, sampler, inputs
        self._model = model = plan.config.model
        memory = model.memory(sampler.size) if model.reads_pixels else 1
        self._slots = BatchLayout.of(
            self._recipe.batch_size, micro_batch_limit(memory)
        ).local_slots()
        self._sharding, self._lacking = local_sharding(), None
        if model.task == "segment" and any(plan.scenes.lacking):
            self._lacking = np.array([plan.scenes.lacks(i) for i in range(len(plan.scenes.scenes))])

    def __len__(self) -> int:
        return len(self._sampler.grid)

    def shuffled(self, steps: Iterable[int]) -> Iterator[list[MicroBatch]]:
        """The training batch of each step, counted from 1. Epochs follow on without a gap."""
        return prefetch(self.training_batch, steps)

    def in_order(self) -> Iterator[list[MicroBatch]]:
        """Every example once, unmoved."""
        ids, size = np.arange(len(self)), self._recipe.batch_size
        return prefetch(lambda at: self._batch(ids[at : at + size], None), range(0, len(ids), size))

    def inputs_of(self, ids: Int[np.ndarray, " B"]) -> dict[str, Any]:
        """These examples, unmoved and all on this host."""
        return self._inputs.at(self._sampler.draw(ids, None)[0])

    def training_batch(self, step: int) -> list[MicroBatch]:
        size, seed = self._recipe.batch_size, self._recipe.seed
        epochs, offsets = np.divmod(np.arange((step - 1) * size, step * size), len(self))
        ids = np.concatenate(
            [_order(seed, int(e), len(self))[offsets[epochs == e]] for e in np.unique(epochs)]
        )
        rng = np.random.default_rng([seed, 1, step])
        uniforms, seeds = rng.random((size, 3)), rng.integers(2**31, size=size, dtype=np.uint32)
        return self._batch(ids, uniforms if self._recipe.augment else None, seeds)

    def _batch(
        self,
        ids: Int[np.ndarray, " B"],
        uniforms: Float[np.ndarray, "B 3"] | None,
        seeds: UInt32[np.ndarray, " B"] | None = None,
    ) -> list[MicroBatch]:
        micro_batches = []
        for slots in self._slots:
            real = slots < len(ids)
            rows = np.where(real, slots, 0).ravel()
            places, targets = self._sampler.draw(
                ids[rows], None if uniforms is None else uniforms[rows]
            )
            targets[~real.ravel()] = 0
            inputs = self._inputs.at(places.reshape(*slots.shape, 4))
            if seeds is not None:
                inputs |= self._random_inputs(inputs, seeds[rows].reshape(slots.shape))
            targets = targets.reshape(*slots.shape, *targets.shape[1:])
            scenes = places[:, 0].reshape(slots.shape)
            lacking = None if self._lacking is None else self._lacking[scenes]
            micro_batches.append(MicroBatch(inputs, targets, lacking))
        return jax.device_put(micro_batches, self._sharding)

    def _random_inputs(
        self, inputs: dict[str, Any], seeds: UInt32[np.ndarray, "D B"]
    ) -> dict[str, Any]:
        """What training adds to the inputs, or replaces in them."""
        changed: dict[str, Any] = {"dropout_seeds": seeds} if self._recipe.dropout else {}
        if self._recipe.vary_camera and "views" in inputs and self._model.views > 1:
            views, seeds = jax.device_put((inputs["views"], seeds), self._sharding)
            changed["views"] = vary_cameras(views, seeds, self._model.views)
        return changed


def make_feeds(plan: Plan) -> tuple[Feed, Feed]:
    """For training and for validation."""
    extractor = (
        make_extractor(plan.config.model, plan.backbone, cache.Cache()) if plan.backbone else None
    )
    if (cells := plan.config.recipe.detail) is not None:
        if not (extractor and plan.config.model.learns_from_points):
            raise InputError("--detail is for training the segmenter. Leave it out.")
        extractor = dataclasses.replace(extractor, detail=fixed_detail(cells))
    windows = np.concatenate([plan.train.grid, plan.validation.grid])
    inputs = Inputs(plan.config.model, extractor, plan.scenes.views, windows, plan.train.size)
    indices = np.unique(windows[:, 0]).tolist()
    if extractor and (digest := plan.config.model.angular_stream):
        for index in with_progress(indices, "Angular features"):
            inputs.angular[index] = angular_features(digest, extractor, plan.scenes.views(index))
    needed = resident_bytes(plan.scenes, indices)
    memory = (jax.local_devices()[0].memory_stats() or {}).get("bytes_limit", 0)
    fits = needed < _RESIDENT_SHARE * memory and can_address(plan.scenes, indices)
    if jax.default_backend() != "cpu" and plan.config.model.reads_pixels and fits:
        log.info(f"Keeping {needed / 1e9:.1f} GB of scenes on each device.")
        resident = ResidentScenes(plan.scenes, indices, local_sharding())
        inputs.cut_views = functools.partial(resident.cut, size=plan.train.size)
    return Feed(plan, plan.train, inputs), Feed(plan, plan.validation, inputs)


@functools.lru_cache(4)
def _order(seed: int, epoch: int, examples: int) -> Int[np.ndarray, " examples"]:
    return np.random.default_rng([seed, 0, epoch]).permutation(examples)
