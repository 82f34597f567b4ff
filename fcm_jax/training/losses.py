"""Losses as sums, so that micro-batches, devices and hosts add up exactly.

A label allows one output, or a set of them. Its probability is the sum of theirs.
"""

from typing import TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float

from fcm_jax.lightfield.types import OTHER

Members: TypeAlias = Bool[np.ndarray, "labels outputs"]
"""The outputs that each label allows. Single labels come first, in the order of the outputs."""
Logits: TypeAlias = Float[Array, "B ... outputs"]
Targets: TypeAlias = Float[Array, "B ... labels"]
Sums: TypeAlias = Float[Array, " 2+labels"]
"""Loss, correct answers and each label's share of the targets: a `Tally` as one array."""

# At full worth, "other" would be the easy answer for every vehicle and road whose set allows it.
OTHER_IN_A_SET = 0.6
_IMPOSSIBLE = -1e4  # a finite logit, since it is multiplied by a target of zero


def merge_into_other(logits: Logits, lacking: Bool[Array, "B outputs"] | None) -> Logits:
    """Gives "other" the probability of the classes that each example's source does not know."""
    if lacking is None:
        return logits
    lacking = jnp.expand_dims(lacking, range(1, logits.ndim - 1))
    other = jax.nn.logsumexp(logits, -1, where=lacking.at[..., OTHER].set(True))
    return jnp.where(lacking, _IMPOSSIBLE, logits).at[..., OTHER].set(other)


def training_loss(logits: Logits, targets: Targets, members: Members, q: float) -> Float[Array, ""]:
    """Generalised cross-entropy, (1 - p^q) / q, which bounds what a wrong label can cost.

    At q = 0 it is cross-entropy.
    """
    worth = members.astype(np.float32)
    worth[members.sum(1) > 1, OTHER] *= OTHER_IN_A_SET
    log_p = _log_probabilities(logits, worth)
    return -(targets * (jnp.expm1(q * log_p) / q if q else log_p)).sum()


def tally(logits: Logits, targets: Targets, members: Members) -> Sums:
    """The loss here is plain cross-entropy, whatever is minimised."""
    logits, targets = (array.reshape(-1, array.shape[-1]) for array in (logits, targets))
    loss = -(targets * _log_probabilities(logits, members.astype(np.float32))).sum()
    correct = (targets * jnp.asarray(members.T, targets.dtype)[logits.argmax(-1)]).sum()
    return jnp.concatenate([jnp.stack([loss, correct]), targets.sum(0)])


def _log_probabilities(logits: Logits, worth: Float[np.ndarray, "labels outputs"]) -> Targets:
    singles, sets = jax.nn.log_softmax(logits), worth[logits.shape[-1] :]
    if not len(sets):
        return singles
    log_worth = np.log(sets, out=np.full_like(sets, -np.inf), where=sets > 0)
    terms = singles[..., None, :] + jnp.broadcast_to(log_worth, (*logits.shape[:-1], *sets.shape))
    return jnp.concatenate([singles, jax.nn.logsumexp(terms, -1)], -1)
