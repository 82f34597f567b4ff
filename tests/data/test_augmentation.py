import numpy as np
import pytest

from fcm_jax.data.sampling.augmentation import vary_cameras
from fcm_jax.lightfield.geometry import view_positions


@pytest.mark.parametrize("whole_grid", [False, True])
def test_views_move_as_refocusing_moves_them_and_each_has_its_own_gain(whole_grid):
    offsets, (y, x) = view_positions(5, whole_grid) - 2, np.indices((24, 24)) - 11.5
    spot = np.uint8(200 * np.exp(-(y**2 + x**2) / 12))
    windows = np.broadcast_to(spot[..., None], (1, 40, len(offsets), 24, 24, 3))
    varied = np.asarray(vary_cameras(windows, np.arange(40, dtype=np.uint32)[None], 5))[0]
    light = np.maximum(varied.mean(-1) - 5, 0)
    centres = np.stack([(light * axis).sum((2, 3)) / light.sum((2, 3)) for axis in (y, x)], -1)
    focus = centres[:, -1, 0] / 2
    np.testing.assert_allclose(centres, focus[:, None, None] * offsets, atol=0.1)
    assert focus.min() < -1 and focus.max() > 1
    gains = light.sum((2, 3)) / light.sum((2, 3)).mean(1, keepdims=True)
    assert 0.03 < np.abs(gains - 1).max() < 0.1
