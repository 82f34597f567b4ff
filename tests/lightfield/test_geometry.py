import numpy as np
import pytest

from fcm_jax import InputError
from fcm_jax.lightfield import geometry


def render(n, depth_order):
    """Dots that move by their own disparity: the ground truth for any flip or turn of a scene."""
    field = np.zeros((n, n, 31, 31, 3), np.uint8)
    for row, column in np.ndindex(n, n):
        for (y, x), disparity in depth_order:
            place = y + disparity * (row - n // 2), x + disparity * (column - n // 2)
            field[row, column, *place] = 100 + 30 * disparity
    return field


@pytest.mark.parametrize("whole_grid", [False, True])
@pytest.mark.parametrize("symmetry", range(geometry.SYMMETRIES))
def test_a_transformed_light_field_is_that_of_the_transformed_scene(symmetry, whole_grid):
    dots = [((8, 11), -2), ((20, 9), 1), ((13, 22), 3)]

    def moved(y, x):
        y, x = 30 - y if symmetry & 2 else y, 30 - x if symmetry & 1 else x
        return (x, y) if symmetry & 4 else (y, x)

    truth = render(5, [(moved(*place), disparity) for place, disparity in dots])
    views = geometry.select_views(render(5, dots), 5, whole_grid)
    order = geometry.view_order(5, symmetry, whole_grid)
    transformed = [geometry.transform_plane(view, symmetry) for view in views[order]]
    np.testing.assert_array_equal(transformed, geometry.select_views(truth, 5, whole_grid))


@pytest.mark.parametrize("n", [1, 3, 7, 9])
def test_slices_are_the_middle_row_the_middle_column_and_the_diagonals(n):
    grid = np.arange(n * n).reshape(n, n)
    views = geometry.select_views(grid, n)
    expected = [grid[n // 2], grid.diagonal(), grid[:, n // 2], np.fliplr(grid).diagonal()]
    np.testing.assert_array_equal(views[geometry.slice_indices(n)], expected)
    assert len(views) == 4 * n - 3
    assert views[len(views) // 2] == geometry.central_view(grid)


@pytest.mark.parametrize(("shape", "most"), [((14, 14), 13), ((7, 10), 7), ((2, 2), 1)])
def test_a_crop_keeps_the_central_view_in_the_middle(shape, most):
    grid = np.arange(np.prod(shape)).reshape(shape)
    assert geometry.most_views(shape) == most
    crop = geometry.crop_grid(grid, most)
    assert crop.shape == (most, most)
    assert crop[most // 2, most // 2] == geometry.central_view(grid)
    with pytest.raises(InputError, match="are needed"):
        geometry.crop_grid(grid, most + 2)
