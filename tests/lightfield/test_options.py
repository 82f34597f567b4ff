import pytest

from fcm_jax import InputError
from fcm_jax.lightfield.options import combine_view_axes, parse_grid, parse_view_axes


@pytest.mark.parametrize(
    ("grid", "expected"),
    [(7, (7, 7)), ("14", (14, 14)), ("5X9", (5, 9)), ((3, 4), (3, 4)), (None, None)],
)
def test_grids(grid, expected):
    assert parse_grid(grid) == expected


@pytest.mark.parametrize("grid", [0, -7, 2.5, "", "7x", "7x0", "seven", (1, 2, 3)])
def test_bad_grids(grid):
    with pytest.raises(InputError, match="ROWSxCOLUMNS"):
        parse_grid(grid)


def test_corrections_apply_from_left_to_right():
    assert combine_view_axes("flip-rows", "swap") == "swap,flip-columns"
    assert combine_view_axes("swap", "swap") == "none"
    assert combine_view_axes(None, "flip-rows") == "flip-rows"
    with pytest.raises(InputError, match="swap, flip-rows or flip-columns"):
        parse_view_axes("mirror")
