import jax.numpy as jnp
import numpy as np
import pytest
import scipy.special

from fcm_jax.training.losses import merge_into_other, tally, training_loss

# Other, Fabric and Leather; then Fabric|Leather and Fabric|other.
MEMBERS = np.vstack([np.eye(3), [[0, 1, 1], [1, 1, 0]]]).astype(bool)
LOGITS = np.random.default_rng(0).normal(0, 2, (40, 3)).astype(np.float32)
P = scipy.special.softmax(LOGITS, -1)


def targets(label):
    return np.tile(np.eye(5, dtype=np.float32)[label], (len(LOGITS), 1))


@pytest.mark.parametrize(
    ("label", "probability"),
    [(2, P[:, 2]), (3, P[:, 1] + P[:, 2]), (4, 0.6 * P[:, 0] + P[:, 1])],
)
@pytest.mark.parametrize("q", [0, 0.4])
def test_a_sets_probability_is_the_sum_of_its_members(label, probability, q):
    expected = (1 - probability**q) / q if q else -np.log(probability)
    found = training_loss(LOGITS, targets(label), MEMBERS, q)
    assert found == pytest.approx(expected.sum(), rel=1e-4)


def test_any_member_of_a_set_is_correct_and_an_unknown_pixel_counts_for_nothing():
    known = targets(3) * (np.arange(40) < 30)[:, None]
    loss, correct, *shares = tally(LOGITS, known, MEMBERS)
    assert loss == pytest.approx(-np.log(1 - P[:30, 0]).sum(), rel=1e-4)
    assert correct == (P[:30].argmax(1) != 0).sum()
    assert shares == [0, 0, 0, 30, 0]


def test_other_allows_the_classes_that_an_examples_source_lacks():
    lacks_leather = np.arange(40) % 2 == 0
    lacking = np.outer(lacks_leather, [False, False, True])
    merged = merge_into_other(jnp.asarray(LOGITS), jnp.asarray(lacking))
    expected = -np.log(P[:, 0] + lacks_leather * P[:, 2]).sum()
    assert training_loss(merged, targets(0), MEMBERS, 0) == pytest.approx(expected, rel=1e-4)
    # A class that the source does know is as hard to please as before.
    expected = -np.log(P[:, 1]).sum()
    assert training_loss(merged, targets(1), MEMBERS, 0) == pytest.approx(expected, rel=1e-4)
