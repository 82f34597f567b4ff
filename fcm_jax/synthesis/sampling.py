"""Reading maps between their pixels, in JAX."""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float


def pixel_grid(size: int) -> Float[Array, "2 size size"]:
    """The row and column of every pixel."""
    return jnp.indices((size, size), jnp.float32)


def shifted(padded: Float[Array, "H W"], offset: Float[Array, "2"], margin: int) -> Array:
    """The map inside a margin, read `offset` (rows, columns) further on. Needs no gather."""
    whole = jnp.floor(offset)
    down, right = offset - whole
    top, left = whole.astype(jnp.int32) + margin
    shape = (len(padded) - 2 * margin,) * 2
    # Four slices vectorise on CPU; one slice, cut again into its four neighbours, does not.
    a, b, c, d = (
        jax.lax.dynamic_slice(padded, (top + i, left + j), shape, allow_negative_indices=False)
        for i, j in ((0, 0), (0, 1), (1, 0), (1, 1))
    )
    return (1 - down) * (a + right * (b - a)) + down * (c + right * (d - c))


def bilinear(planes: Float[Array, "C rows columns"], y: Array, x: Array) -> Float[Array, "C H W"]:
    """Linear interpolation, clamped at the edges."""
    rows, columns = planes.shape[1:]
    y, x = jnp.clip(y, 0, rows - 1), jnp.clip(x, 0, columns - 1)
    top, left = jnp.minimum(jnp.floor(y), rows - 2), jnp.minimum(jnp.floor(x), columns - 2)
    down, right = y - top, x - left
    return _filtered(planes, top, left, [1 - down, down], [1 - right, right])


def spline(planes: Float[Array, "C rows columns"], y: Array, x: Array) -> Float[Array, "C H W"]:
    """A quadratic B-spline, read at least a pixel and a half inside the edges.

    Its blur has the same variance wherever it is read. Linear interpolation would leave the
    central view, and whatever is in focus, sharper than the rest.
    """
    row, column = jnp.round(y), jnp.round(x)
    down, right = (
        [(0.5 - t) ** 2 / 2, 0.75 - t**2, (0.5 + t) ** 2 / 2] for t in (y - row, x - column)
    )
    return _filtered(planes, row - 1, column - 1, down, right)


def blur_matrix(size: int, sigma: float) -> Float[np.ndarray, "size size"]:
    """Multiplying by it blurs one axis with a Gaussian."""
    distance = np.subtract.outer(np.arange(size), np.arange(size)) / sigma
    weights = np.exp(-0.5 * distance**2) * (np.abs(distance) < 4)
    return (weights / weights.sum(axis=1, keepdims=True)).astype(np.float32)


def _filtered(
    planes: Array, top: Array, left: Array, down: list[Array], right: list[Array]
) -> Array:
    columns = planes.shape[2]
    corner = top.astype(jnp.int32) * columns + left.astype(jnp.int32)
    flat = planes.reshape(len(planes), -1)
    taps = [
        row_weight * column_weight * _take(flat, corner + i * columns + j)
        for i, row_weight in enumerate(down)
        for j, column_weight in enumerate(right)
    ]
    return sum(taps[1:], taps[0])


def _take(flat: Array, index: Array) -> Array:
    return jnp.stack([jnp.take(plane, index, mode="clip") for plane in flat])
