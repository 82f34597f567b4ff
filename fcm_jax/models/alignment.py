"""What the views of a light field show beyond its focus: relief, and changes of reflected light.

The picture is cut into blocks. In each, the views are shifted onto the central one, and least
squares remove what the camera could explain: the rest of that shift, and a view's gain and blur.
All steps are small matrix products, which run inside a network and are exported with it.
"""

import functools

import einops
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, UInt8

from fcm_jax.lightfield.geometry import slice_indices, view_positions
from fcm_jax.models.convolution import GREY

_BLOCK = 16
_BORDER = 8  # pixels around a block that its shifted views may read
_MOST_SHIFT = _BORDER - 2  # the rest is for the blur
_SEARCH_STEP = 0.5  # pixels per view
_FAINT_SLOPE, _STEEP_SLOPE = 1.0, 8.0  # grey levels per pixel
_RELIEF_GAIN = 30  # makes relief, in pixels per view, as large as changes in grey levels
_PICTURE_GAIN = 32
_SAMPLES = np.arange(0.5, _BLOCK, 2, dtype=np.float32)
"""Where a block is read along each axis: between every two pixels."""


def aligned_changes(views: UInt8[Array, "B views H W 3"]) -> UInt8[Array, "B views h w 3"]:
    """A picture of half the size for each view of the slices. A flat, matte surface is grey in it.

    Its channels are the view's change of brightness, its change of chroma, and the relief.
    """
    _, count, height, width, _ = views.shape
    n = (count + 3) // 4
    offsets = (view_positions(n) - n // 2).astype(np.float32)
    red, green, blue = (views[..., channel].astype(jnp.float32) for channel in range(3))
    grey = _cut_blocks((red + green + blue) / 3)
    chroma = _cut_blocks((jnp.abs(red - green) + jnp.abs(green - blue) + jnp.abs(blue - red)) / 2)
    disparity = _best_disparity(grey, n)[..., None, None]
    down, across = (_gaussian(_SAMPLES + disparity * offset[:, None]) for offset in offsets.T)
    aligned = jnp.stack([down @ blocks @ across.mT for blocks in (grey, chroma)])

    # Near the picture's edge, a view that has moved is out of sight, or its blur is.
    shift = (n // 2) * jnp.abs(disparity)
    seen = jnp.clip(_distance_to_edge(height, width) - shift - jnp.minimum(2 * shift, 1.5), 0, 1)
    brightness, slopes, curvature = _derivatives(grey[..., count // 2, :, :])
    causes = [jnp.ones_like(brightness), brightness, *slopes, curvature]
    changes = _unexplained(aligned - aligned.mean(-3, keepdims=True), causes, seen)

    pictures = jnp.stack([_to_levels(x) for x in _channels(changes, slopes, offsets)], -1)
    pictures = einops.rearrange(pictures, "b i j v y x c -> b v (i y) (j x) c")
    return pictures[:, :, : height // 2, : width // 2]


def _channels(
    changes: Float[Array, "2 ... views 8 8"], slopes: tuple[Array, Array], offsets: np.ndarray
) -> list[Array]:
    """Chroma and relief are faint, so they come from a line through all views at each pixel."""
    fit = offsets / (offsets**2).sum(0)
    grey_per_step, chroma_per_step = jnp.einsum("va,c...vyx->ca...yx", fit, changes)
    chroma = jnp.einsum("va,a...yx->...vyx", offsets, chroma_per_step)
    contrast = _smooth(slopes[0] ** 2 + slopes[1] ** 2)[..., None, :, :]
    motion = -_smooth(grey_per_step[0] * slopes[0] + grey_per_step[1] * slopes[1])[..., None, :, :]
    relief = _RELIEF_GAIN * motion / (contrast + _FAINT_SLOPE**2)
    # At a steep edge, the smallest flaw of a camera makes a large change.
    weight = 1 / jnp.sqrt(1 + contrast / _STEEP_SLOPE**2)
    return jnp.broadcast_arrays(weight * changes[0], weight * chroma, relief)


def _cut_blocks(plane: Float[Array, "B views H W"]) -> Float[Array, "B i j views 32 32"]:
    """Each block with its border. The picture's last row or column stands for what lies beyond."""
    for axis in (-2, -1):
        size, part = plane.shape[axis], functools.partial(jax.lax.slice_in_dim, axis=axis)
        # Not `jnp.pad`, whose edge mode the ONNX converter gets wrong.
        before = part(plane, 0, 1).repeat(_BORDER, axis)
        after = part(plane, size - 1, size).repeat(_BORDER + -size % _BLOCK, axis)
        padded, side = jnp.concatenate([before, plane, after], axis), _BLOCK + 2 * _BORDER
        plane = jnp.stack([part(padded, at, at + side) for at in range(0, size, _BLOCK)], -4)
    return plane


def _distance_to_edge(height: int, width: int) -> Float[np.ndarray, "i j 8 8"]:
    y, x = (np.arange(0, size, _BLOCK)[:, None] + _SAMPLES + 0.5 for size in (height, width))
    down, across = np.minimum(y, height - y), np.minimum(x, width - x)
    return np.minimum(down[:, None, :, None], across[:, None]).astype(np.float32)


def _gaussian(places: Float[Array | np.ndarray, "... P"]) -> Float[Array, "... P 32"]:
    """Weights that read a block at these places, with the same blur of one pixel at any shift."""
    distances = jnp.clip(_distances(places), -8, 8)  # far tails would be slow, subnormal numbers
    return jnp.exp(-(distances**2) / 2) / np.sqrt(2 * np.pi).item()


def _distances(places: Float[Array | np.ndarray, "... P"]) -> Float[Array, "... P 32"]:
    return jnp.arange(-_BORDER, _BLOCK + _BORDER, dtype=jnp.float32) - places[..., None]


def _best_disparity(blocks: Float[Array, "*block views 32 32"], n: int) -> Float[Array, " *block"]:
    """The shift per view at which the centre's four neighbours are most like it."""
    reach = min(_MOST_SHIFT / (n // 2), 4) + _SEARCH_STEP
    tried = np.arange(-reach, reach + 0.1, _SEARCH_STEP, dtype=np.float32)
    in_row, _, in_column, _ = slice_indices(n)[:, n // 2 - 1 : n // 2 + 2]
    moved = []
    for step, one, other in zip((-1, 0, 1), in_row, in_column, strict=True):
        # Rows move along the row of views, and columns along the column of views.
        rows, columns = blocks[..., one, :, :], blocks[..., other, :, :].mT
        lines = jnp.concatenate([x[..., _BORDER:-_BORDER:2, :] for x in (rows, columns)], -2)
        weights = _gaussian(_SAMPLES + step * tried[:, None])
        weights -= weights.mean(1, keepdims=True)  # so a brighter view is no worse a match
        moved.append(lines @ einops.rearrange(weights, "d x w -> w (d x)"))
    before, centre, after = moved
    squares = ((before - centre) ** 2 + (after - centre) ** 2).mean(-2)
    cost = einops.reduce(squares, "... (d x) -> ... d", "mean", d=len(tried))
    cost += 0.01 * tried**2  # a block with no texture stays where it is

    # The vertex of the parabola through the lowest cost and its two neighbours.
    lower, middle, upper = cost[..., :-2], cost[..., 1:-1], cost[..., 2:]
    vertex = (lower - upper) / jnp.maximum(2 * (lower + upper - 2 * middle), 1e-6)
    refined = tried[1:-1] + _SEARCH_STEP * jnp.clip(vertex, -0.5, 0.5)
    return jnp.take_along_axis(refined, middle.argmin(-1)[..., None], -1)[..., 0]


def _derivatives(block: Float[Array, "... 32 32"]) -> tuple[Array, tuple[Array, Array], Array]:
    """At the samples: brightness, its slopes along y and x, and its Laplacian."""
    blur, distances = _gaussian(_SAMPLES), _distances(_SAMPLES)
    first, second = blur * distances, blur * (distances**2 - 1)
    slopes = first @ block @ blur.T, blur @ block @ first.T
    return blur @ block @ blur.T, slopes, second @ block @ blur.T + blur @ block @ second.T


def _unexplained(
    changes: Float[Array, "... views 8 8"], causes: list[Array], seen: Float[Array, "... 8 8"]
) -> Float[Array, "... views 8 8"]:
    """What a least-squares fit of the causes leaves of each view's change, by Gram-Schmidt."""
    basis: list[Array] = []
    for cause in causes:
        rest = cause * seen
        for unit in basis:
            rest -= unit * (unit * rest).sum((-2, -1), keepdims=True)
        basis.append(rest / jnp.sqrt((rest**2).sum((-2, -1), keepdims=True) + 0.01))
    changes, units = changes * seen[..., None, :, :], jnp.stack(basis, -3)
    amounts = jnp.einsum("...vyx,...kyx->...vk", changes, units)
    return changes - jnp.einsum("...vk,...kyx->...vyx", amounts, units)


def _smooth(samples: Float[Array, "... 8 8"]) -> Float[Array, "... 8 8"]:
    weights = np.exp(-(np.subtract.outer(_SAMPLES, _SAMPLES) ** 2) / 6)
    weights /= weights.sum(-1, keepdims=True)
    return weights @ samples @ weights.T


def _to_levels(values: Float[Array, "..."]) -> UInt8[Array, "..."]:
    """Large values grow with their square root, so that highlights do not drown the rest."""
    levels = GREY + _PICTURE_GAIN * values / jnp.sqrt(1 + jnp.abs(values))
    return jnp.clip(levels + 0.5, 0, 255).astype(jnp.uint8)
