"""The optimiser, and the compiled steps over all devices."""

import functools
import math
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, cast

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from jaxtyping import Array, Float

from fcm_jax.models.base import Model, Outputs
from fcm_jax.pretrained.spec import Params
from fcm_jax.runs.config import TrainingRecipe
from fcm_jax.runs.progress import Tally
from fcm_jax.training.losses import Members, Sums, merge_into_other, tally, training_loss

_AXIS = "devices"
# None is below 1: a few validation scenes that are all right are no reason to be surer.
TEMPERATURES = np.arange(10, 31) / 10


class MicroBatch(NamedTuple):
    """Every array's first two axes are this host's devices and the examples of each."""

    inputs: dict[str, Any]
    targets: Any
    """Class shares. An example that only fills up the batch has zeros, and counts for nothing."""
    lacking: Any = None
    """In a mix of sources, the outputs that each example's own source does not know."""


def local_sharding() -> NamedSharding:
    """Spreads an array's first axis over this host's devices, as `jax.pmap` expects it."""
    return NamedSharding(Mesh(np.array(jax.local_devices()), (_AXIS,)), PartitionSpec(_AXIS))


def learning_rate(recipe: TrainingRecipe, step: Any) -> Any:
    """For the update that follows `step` earlier ones: linear warm-up, then step decay."""
    warmup = jnp.minimum(1, (step + 1) / max(recipe.warmup_steps, 1))
    decays = jnp.clip(step // recipe.decay_every, max=recipe.max_lr_decays)
    return recipe.learning_rate * warmup * recipe.decay_factor**decays


def make_optimizer(recipe: TrainingRecipe) -> optax.GradientTransformation:
    adam = optax.adam(functools.partial(learning_rate, recipe), recipe.adam_b1, recipe.adam_b2)
    clip = optax.clip_by_global_norm(recipe.clip_norm) if recipe.clip_norm else optax.identity()
    return optax.chain(clip, adam, _slow_wide_layers(recipe.full_rate_inputs or math.inf))


def _slow_wide_layers(inputs: float) -> optax.GradientTransformation:
    """Adam moves all of a unit's weights by the rate, and after a ReLU all of them the same way.

    With thousands of inputs that saturates the LSTM's gates within a hundred steps, and they then
    pass on nothing of the small differences between views.
    """
    return optax.stateless_with_tree_map(
        lambda change, _: change * min(1, inputs / math.prod(change.shape[:-1]))
    )


def fetch_tallies(sums: Sequence[Sums]) -> list[Tally]:
    """Waits for the devices."""
    rows = (row.tolist() for row in jax.device_get(sums))
    return [Tally(loss, correct, tuple(per_class)) for loss, correct, *per_class in rows]


class Learner:
    """A model's weights and Adam's moments on the devices, and the steps that change them.

    Micro-batches are looped over from the host: XLA's CPU backend is orders of magnitude slower
    at a backbone's gradient inside a compiled loop.
    """

    def __init__(
        self,
        model: Model,
        recipe: TrainingRecipe,
        params: Params,
        moments: Params | None = None,
        step: int = 0,
        members: Members | None = None,
    ) -> None:
        """`members` gives the outputs that each label allows. Unset, each allows its own."""
        optimizer = make_optimizer(recipe)

        members = np.eye(model.outputs, dtype=bool) if members is None else members

        def objective(params: Params, batch: MicroBatch) -> tuple[Array, Sums]:
            variables, q = {"params": params}, recipe.noise_tolerance
            outputs, sown = cast(
                Any, model.apply(variables, **batch.inputs, mutable="auxiliary_logits")
            )
            heads = [outputs.logits, *jax.tree.leaves(sown)]
            heads = [merge_into_other(logits, batch.lacking) for logits in heads]
            loss = jnp.stack([training_loss(x, batch.targets, members, q) for x in heads]).sum()
            return loss, tally(heads[0], batch.targets, members)

        def accumulate(params: Params, totals: Any, batch: MicroBatch) -> Any:
            return optax.tree.add(totals, jax.grad(objective, has_aux=True)(params, batch))

        def update(params: Params, state: Any, totals: Any) -> Any:
            gradients, sums = jax.lax.psum(totals, _AXIS)
            mean = optax.tree.scale(1 / jnp.maximum(sums[2:].sum(), 1e-6), gradients)
            changes, state = optimizer.update(mean, state)
            return optax.apply_updates(params, changes), state, optax.tree.zeros_like(totals), sums

        def score(params: Params, batch: MicroBatch) -> Float[Array, "temperatures 2+labels"]:
            logits = cast(Outputs, model.apply({"params": params}, **batch.inputs)).logits
            temperatures = TEMPERATURES if recipe.calibrate else TEMPERATURES[:1]
            cooled = jax.vmap(lambda t: merge_into_other(logits / t, batch.lacking))(temperatures)
            return jax.lax.psum(jax.vmap(lambda x: tally(x, batch.targets, members))(cooled), _AXIS)

        pmap = functools.partial(jax.pmap, axis_name=_AXIS)
        self._accumulate = pmap(accumulate, in_axes=(None, 0, 0), donate_argnums=1)
        self._update = pmap(
            update,
            in_axes=(None, None, 0),
            out_axes=(None, None, 0, None),
            donate_argnums=(0, 1, 2),
        )
        self._score = pmap(score, in_axes=(None, 0), out_axes=None)
        self._blank_state, self._labels = jax.eval_shape(optimizer.init, params), len(members)
        self.restart(params, moments, step)

    def restart(self, params: Params, moments: Params | None = None, step: int = 0) -> None:
        """Goes on from other weights of the same shapes, with nothing compiled again."""
        state = jax.tree.map(_zeros, self._blank_state)
        state = optax.tree.set(state, count=np.int32(step), **moments or {})
        sums = np.empty(2 + self._labels, np.float32)
        totals = jax.tree.map(lambda x: _zeros(x, jax.local_device_count()), (params, sums))
        spread = local_sharding()
        # Copies, since donation overwrites its input and a CPU device may share NumPy's memory.
        self._params, self._state = jax.device_put(
            jax.tree.map(np.array, (params, state)), NamedSharding(spread.mesh, PartitionSpec())
        )
        self._totals = jax.device_put(totals, spread)

    def step(self, batch: Iterable[MicroBatch]) -> Sums:
        """One update. Returns before the devices have finished."""
        for micro_batch in batch:
            self._totals = self._accumulate(self._params, self._totals, micro_batch)
        self._params, self._state, self._totals, sums = self._update(
            self._params, self._state, self._totals
        )
        return sums

    def score(self, batch: Iterable[MicroBatch]) -> Float[np.ndarray, "temperatures 2+labels"]:
        """The sums at a temperature of 1 and, if the recipe calibrates, at each of the others."""
        sums = [self._score(self._params, micro_batch) for micro_batch in batch]
        return np.array(jax.device_get(sums), np.float64).sum(0)

    def arrays(self) -> tuple[Params, Params]:
        """Host copies of the weights and of Adam's moments."""
        moments = {name: optax.tree.get(self._state, name) for name in ("mu", "nu")}
        return jax.tree.map(np.array, (self._params, moments))


def _zeros(like: Any, *leading: int) -> np.ndarray:
    return np.zeros((*leading, *like.shape), like.dtype)
