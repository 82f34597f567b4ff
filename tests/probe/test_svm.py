import numpy as np
import pytest
import scipy.optimize
import scipy.special

from fcm_jax.probe import svm
from tests.probe.items import item


def blobs(counts, width=8, noise=0.3, seed=0):
    labels = np.repeat(np.arange(len(counts)), counts)
    rows = np.eye(width)[labels] + np.random.default_rng(seed).normal(
        0, noise, (len(labels), width)
    )
    return labels, (rows + 3)[:, None].astype(np.float32)


def examples(labels, rows, copies=1, opposes=()):
    items = [item(str(n), label, group=n // copies) for n, label in enumerate(labels)]
    return svm.make_examples(items, rows, 0, [items[n] for n in np.flatnonzero(opposes)])


@pytest.mark.parametrize("width", [8, 80])
def test_each_svm_minimises_the_squared_hinge_loss(width):
    labels, rows = blobs([10, 10, 10], width)
    found = svm.fit(examples(labels, rows), costs=[0.5]).linear.scores(rows)
    x = np.c_[rows[:, 0] - rows.mean(axis=(0, 1), dtype=float), np.ones(30)]

    def loss(w, y):
        slack = (1 - y * (x @ w)).clip(0)
        return w @ w / 2 + 0.5 * slack @ slack, w - (slack * y) @ x

    for label in range(3):
        y = np.where(labels == label, 1, -1)
        best = scipy.optimize.minimize(loss, np.zeros(width + 1), y, "L-BFGS-B", jac=True).x
        np.testing.assert_allclose(found[:, label], x @ best, atol=0.02)


@pytest.mark.parametrize("counts", [[1, 1], [1, 1, 1], [1, 2], [2, 2], [1, 5, 5], [1, 40]])
def test_a_few_pictures_a_class_give_a_working_classifier(counts):
    fit = svm.fit(examples(*blobs(counts, noise=0.1)))
    labels, rows = blobs([10] * len(counts), noise=0.1, seed=1)
    assert (fit.linear.scores(rows).argmax(axis=1) == labels).all()
    assert (fit.validation_map is None) == (sum(count > 1 for count in counts) < 2)


def test_cross_validation_finds_the_c_that_the_data_needs():
    # The classes differ along a direction that strong, shared noise hides from a small C.
    rng, labels = np.random.default_rng(0), np.repeat([0, 1], 40)
    shared = rng.normal(0, 1, (80, 1)) * [1, 0.5]
    rows = (shared + labels[:, None] * [0.1, 0])[:, None]
    assert svm.fit(examples(labels, rows), costs=[0.001, 100]).cost == 100


def test_copies_do_not_flatter_cross_validation():
    rows = np.repeat(np.random.default_rng(0).normal(size=(40, 1, 200)), 3, axis=0)
    labels = np.repeat([0, 1], 60)
    fit = svm.fit(examples(labels, rows, copies=3))
    assert fit.validation_map < 0.75


def test_a_picture_that_is_no_negative_does_not_shape_other_classes():
    labels, rows = blobs([4, 4])
    opposes = np.tile([True, False, False, False], 2)
    moved = rows.copy()
    moved[5:7, 0, 0] += [2, -2]  # The mean, on which rows are centred, stays.
    kernels = [
        svm.fit(examples(labels, r, opposes=opposes), [1]).linear.kernel for r in (rows, moved)
    ]
    np.testing.assert_allclose(kernels[0][:, 0], kernels[1][:, 0], atol=1e-3)
    assert np.abs(kernels[0][:, 1] - kernels[1][:, 1]).max() > 0.05


def test_probabilities_are_as_confident_as_they_are_right():
    linear = svm.fit(examples(*blobs([80] * 3, noise=0.6))).linear
    labels, rows = blobs([500] * 3, noise=0.6, seed=1)
    probabilities = scipy.special.softmax(linear.sharpness * linear.scores(rows), axis=1)
    accuracy = (probabilities.argmax(axis=1) == labels).mean()
    assert probabilities.max(axis=1).mean() == pytest.approx(accuracy, abs=0.05)
