"""Batches as a pure function of the step, so that any host at any time builds the same ones."""

import collections
import functools
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, Protocol

import jax
import numpy as np
from jaxtyping import Float, Int, Int32

from fcm_jax.data.sampling import Sampler
from fcm_jax.models.backend import micro_batch_limit
from fcm_jax.pretrained.appearance import Appearance
from fcm_jax.pretrained.cache import ArrayCache
from fcm_jax.training.cluster import Layout
from fcm_jax.training.inputs import CellFeatures, PatchFeatures, Pixels
from fcm_jax.training.planning import Plan
from fcm_jax.training.steps import MicroBatch, local_sharding

_AHEAD = 3  # batches in the making


class Input(Protocol):
    def at(self, ids: Int[np.ndarray, "D B"], places: Int32[np.ndarray, "D B 4"]) -> dict[str, Any]:
        """Keyword arguments of the model, for examples that a sampler has placed."""


class Feed:
    """This host's share of each batch of one split."""

    def __init__(self, plan: Plan, sampler: Sampler, inputs: Sequence[Input]) -> None:
        self._recipe, self._sampler, self._inputs = plan.config.recipe, sampler, inputs
        model = plan.config.model
        pixels = model.view_count * sampler.size**2 if model.reads_pixels else 1
        self._slots = Layout.of(self._recipe.batch_size, micro_batch_limit(pixels)).local_slots()
        self._sharding = local_sharding()

    def __len__(self) -> int:
        return len(self._sampler.grid)

    def shuffled(self, steps: Iterable[int]) -> Iterator[list[MicroBatch]]:
        """The training batch of each step, counted from 1. Epochs follow on without a gap."""
        return _prefetched(self.training_batch, steps)

    def in_order(self) -> Iterator[list[MicroBatch]]:
        """Every example once, unmoved."""
        ids, size = np.arange(len(self)), self._recipe.batch_size
        return _prefetched(
            lambda at: self._batch(ids[at : at + size], None), range(0, len(ids), size)
        )

    def training_batch(self, step: int) -> list[MicroBatch]:
        size, seed = self._recipe.batch_size, self._recipe.seed
        epochs, offsets = np.divmod(np.arange((step - 1) * size, step * size), len(self))
        ids = [_order(seed, int(e), len(self))[o] for e, o in zip(epochs, offsets, strict=True)]
        dice = np.random.default_rng([seed, 1, step]).random((size, 3))
        return self._batch(np.array(ids), dice if self._recipe.augment else None)

    def _batch(
        self, ids: Int[np.ndarray, " B"], dice: Float[np.ndarray, "B 3"] | None
    ) -> list[MicroBatch]:
        micro_batches = []
        for slots in self._slots:
            real = slots < len(ids)
            rows = np.where(real, slots, 0).ravel()
            places, targets = self._sampler.draw(ids[rows], None if dice is None else dice[rows])
            targets[~real.ravel()] = 0
            inputs: dict[str, Any] = {}
            for source in self._inputs:
                inputs |= source.at(ids[rows].reshape(slots.shape), places.reshape(*slots.shape, 4))
            targets = targets.reshape(*slots.shape, *targets.shape[1:])
            micro_batches.append(jax.device_put(MicroBatch(inputs, targets), self._sharding))
        return micro_batches


def make_feeds(plan: Plan) -> tuple[Feed, Feed]:
    """For training and for validation."""
    model, samplers = plan.config.model, (plan.train, plan.validation)
    pixels: list[Input] = [Pixels(plan.scenes, samplers)] if model.reads_pixels else []

    def features(sampler: Sampler) -> list[Input]:
        if not model.reads_features or plan.backbone is None:
            return []
        appearance = Appearance(plan.backbone, ArrayCache("appearance"))
        source = CellFeatures if model.task == "segment" else PatchFeatures
        return [source(appearance, plan.scenes, sampler, model)]

    train, validation = (Feed(plan, sampler, pixels + features(sampler)) for sampler in samplers)
    return train, validation


@functools.lru_cache(4)
def _order(seed: int, epoch: int, examples: int) -> Int[np.ndarray, " examples"]:
    return np.random.default_rng([seed, 0, epoch]).permutation(examples)


def _prefetched(make: Callable[[int], Any], keys: Iterable[int]) -> Iterator[Any]:
    """`map(make, keys)`, a few ahead. Copying pixels releases the interpreter's lock."""
    waiting: collections.deque[Future] = collections.deque()
    pool = ThreadPoolExecutor(2)
    try:
        for key in keys:
            waiting.append(pool.submit(make, key))
            if len(waiting) > _AHEAD:
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)
