import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view


class Plain:
    """Layers on one [H, W, C] picture in NumPy, for forward passes that share no code with Flax."""

    @staticmethod
    def windows(x, size, step, pad, fill=0.0):
        x = np.pad(x, [pad[:2], pad[2:], (0, 0)], constant_values=fill)
        return sliding_window_view(x, (size, size), axis=(0, 1))[::step, ::step]

    def conv(self, x, kernel, step, pad):
        """`kernel` is [height, width, in, out]."""
        return np.tensordot(self.windows(x, len(kernel), step, pad), kernel, ([3, 4, 2], [0, 1, 2]))

    def pool(self, x, size, step, pad):
        return self.windows(x, size, step, pad, -np.inf).max(axis=(3, 4))


@pytest.fixture
def plain():
    return Plain()
