import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.metrics import average_precision_score

from fcm_jax.probe.datasets import NO_CLASS
from fcm_jax.probe.scores import score

# For class 0 the ranking is hit, miss, miss, hit, hit: precisions 1, 2/4 and 3/5.
DECISIONS = np.array([[5, 0], [4, 9], [3, 9], [2, 0], [1, 2]], float)
LABELS = np.array([0, 1, 1, 0, 0])


def test_both_definitions_on_a_ranking_worked_by_hand():
    scores = score(DECISIONS, LABELS)
    assert scores.ap == pytest.approx({0: (1 + 2 / 4 + 3 / 5) / 3, 1: 1})
    assert (scores.map, scores.accuracy) == pytest.approx((0.85, 0.8))
    assert score(DECISIONS, LABELS, "11-point").ap[0] == pytest.approx((4 * 1 + 7 * 0.6) / 11)


def test_negatives_replace_the_other_classes_and_do_not_count_for_accuracy():
    scores = score(np.r_[DECISIONS, [[1.5, 0]]], np.r_[LABELS, NO_CLASS])
    assert scores.ap[0] == pytest.approx((1 + 1 + 3 / 4) / 3)
    assert scores.accuracy == 0.8


def test_a_class_with_nothing_to_rank_has_no_ap():
    assert score(np.c_[DECISIONS, np.zeros(5)], LABELS).ap.keys() == {0, 1}
    assert score(DECISIONS, np.zeros(5, int)).map is None


@settings(derandomize=True, deadline=None, max_examples=30)
@given(st.lists(st.tuples(st.integers(0, 1), st.integers(0, 4)), max_size=20))
def test_ap_agrees_with_scikit_learn_where_scores_tie(pairs):
    labels, values = np.array([(0, 1), (1, 2), *pairs]).T
    found = score(np.c_[-values, values], labels).ap[1]
    assert found == pytest.approx(average_precision_score(labels, values))
