import numpy as np

from fcm_jax.models.segmenter import _smooth


def test_smoothing_is_a_bilateral_filter_over_the_cells():
    rng = np.random.default_rng(0)
    logits, local = rng.normal(size=(2, 3, 5, 4)), rng.normal(0, 0.4, (2, 3, 5, 6))
    expected = np.zeros_like(logits)
    for b, y, x in np.ndindex(2, 3, 5):
        distances = np.square(np.mgrid[:3, :5] - np.array([y, x])[:, None, None]).sum(0)
        weights = np.exp(local[b] @ local[b, y, x] / 6 / 0.12 - distances / 8)
        expected[b, y, x] = np.tensordot(weights / weights.sum(), logits[b], 2)
    np.testing.assert_allclose(_smooth(logits, local), expected, atol=1e-5)
