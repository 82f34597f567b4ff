import numpy as np
import pytest
import scipy.sparse
import sklearn.metrics
from hypothesis import given, settings
from hypothesis import strategies as st

from fcm_jax.reporting import metrics


@settings(derandomize=True, deadline=None, max_examples=25)
@given(seed=st.integers(0, 999), classes=st.integers(3, 40))
def test_scores_match_scikit_learn(seed, classes):
    rng = np.random.default_rng(seed)
    truth = rng.choice([*range(classes - 1), 255], 300).astype(np.uint8)
    guess = np.where(rng.random(300) < 0.5, truth % 255, rng.integers(0, classes, 300)).astype("u1")
    counts = metrics.confusion(truth, guess, classes)

    truth, guess = truth[truth != 255], guess[truth != 255]
    macro = {"labels": np.unique(truth), "average": "macro"}
    assert metrics.accuracy(counts) == pytest.approx(sklearn.metrics.accuracy_score(truth, guess))
    recall = sklearn.metrics.recall_score(truth, guess, **macro)
    assert metrics.mean_class_accuracy(counts) == pytest.approx(recall)
    assert metrics.mean_iou(counts) == pytest.approx(
        sklearn.metrics.jaccard_score(truth, guess, **macro)
    )
    assert metrics.pixel_accuracy(counts) == pytest.approx((truth == guess)[truth > 0].mean())


def test_intervals_are_as_wide_as_scenes_make_them():
    """100 scenes, each wholly right or wholly wrong, are 100 coin tosses however large they are."""
    per_scene = np.array([[[500, 0], [0, 0]], [[0, 500], [0, 0]]] * 50)
    totals = metrics.resample_scenes(scipy.sparse.csr_array(per_scene.reshape(len(per_scene), -1)))
    low, high = metrics.interval(metrics.accuracy(np.concatenate(list(totals))))
    assert (low, high) == pytest.approx((0.5 - 1.96 * 0.05, 0.5 + 1.96 * 0.05), abs=0.015)
