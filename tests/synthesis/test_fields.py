import numpy as np
import pytest

from fcm_jax.synthesis.fields import axes, cells, noise


@pytest.mark.parametrize("size", [67, 128, 250])
def test_noise_has_unit_variance_and_the_same_scale_at_any_size(size):
    fields = np.array([noise(np.random.default_rng(seed), size, 3) for seed in range(8)])
    assert fields.var() == pytest.approx(1, rel=0.1)
    # White noise blurred by s has the autocorrelation exp(-d^2 / 4 s^2).
    correlation = (fields[:, 4:] * fields[:, :-4]).mean() / fields.var()
    assert correlation == pytest.approx(np.exp(-16 / 36), abs=0.04)


def test_stretched_noise_varies_slowly_along_its_angle():
    field = noise(np.random.default_rng(0), 128, 2, stretch=4, angle=np.pi / 2)
    along, across = (np.diff(field, axis=axis).std() for axis in (0, 1))
    assert across / along == pytest.approx(4, rel=0.1)


def test_cells_meet_where_their_border_distance_is_zero():
    u, v = axes(128)
    pattern = cells(np.random.default_rng(0), u / 20, v / 20)
    changes = pattern.piece[:, 1:] != pattern.piece[:, :-1]
    assert changes.any()
    assert pattern.border[:, 1:][changes].max() <= 2 / 20
