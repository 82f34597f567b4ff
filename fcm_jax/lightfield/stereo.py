"""Matching the views of a light field in JAX: a plane sweep, then semi-global matching.

The views lie along eight arms around the centre. A point beside a nearer object is hidden from one
side of the grid only, so the four adjacent arms that agree best may speak for all. Semi-global
matching (Hirschmüller, 2008) then carries disparity across smooth surfaces, up to their edges.
"""

import functools
import itertools
from typing import TypeAlias

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

Plane: TypeAlias = Float[Array, "H W"]
Colours: TypeAlias = Float[Array, "3 H W"]
Shape: TypeAlias = tuple[int, ...]
Volume: TypeAlias = Float[Array, "H levels W"]

ARMS = ((0, 1), (1, 1), (1, 0), (1, -1), (0, -1), (-1, -1), (-1, 0), (-1, 1))
MARGIN = 33
"""Pixels added around each view. Views are shifted by less than this."""

# A view's cost runs from 0 to 1. Differences of brightness are in units of the noise.
_MISMATCH = 2.0  # the difference that costs a half
_OCCLUSION_COST = 0.2
_SLOPE_COST = 0.2  # of one level between neighbouring pixels
_JUMP_COST = 0.8  # added for more than one level, where the colour does not change
_EDGE = 12.0  # the change of colour that halves the cost of a jump
_ROW_WEIGHT = 0.35
_SAME_SURFACE = 1.2  # levels
_DISTANCES = (1, 2, 4, 8)


@jax.jit
def match(
    views: Float[Array, "views rows columns"],
    offsets: Float[Array, "views 2"],
    levels: Float[Array, " levels"],
    colours: Colours,
) -> tuple[Plane, Plane, Plane]:
    """Each pixel's disparity, its cost there, and its mean cost over all levels.

    Args:
        views: Grey, with a `MARGIN`: one ring of `ARMS` after another, and last the centre.
        offsets: How far each view moves down and right, in pixels, at a disparity of 1.
        levels: The evenly spaced disparities to try.
        colours: The central view, whose edges are where disparity may jump.
    """
    costs = jax.lax.map(lambda level: _cost(views, level * offsets), levels).swapaxes(0, 1)
    # The columns add up what the rows found, so that every pixel hears from the whole picture.
    along_rows = _along_columns(costs.T, colours.swapaxes(1, 2))
    along_rows = jax.lax.optimization_barrier(along_rows).T  # transposed once, not term by term
    totals = _along_columns(_ROW_WEIGHT * (along_rows + costs), colours)
    totals += 1e-3 * jnp.abs(levels - levels[len(levels) // 2])[:, None]  # ties go to the middle
    best = jnp.clip(totals.argmin(axis=1), 1, len(levels) - 2)
    below, at, above = (
        jnp.take_along_axis(costs, best[:, None] + step, axis=1)[:, 0] for step in (-1, 0, 1)
    )
    level = _between_levels(best.astype(jnp.float32), (below - above) / 2, below + above - 2 * at)
    return levels[0] + level * (levels[1] - levels[0]), at, costs.mean(axis=1)


def _cost(views: Float[Array, "views rows columns"], shifts: Float[Array, "views 2"]) -> Plane:
    """How badly the shifted views match the centre."""
    count = len(views) - 1
    centre = _shifted(views, count, shifts[count])

    def of_view(index: Array) -> Plane:
        squared = (_shifted(views, index, shifts[index]) - centre) ** 2
        return squared / (squared + _MISMATCH**2)

    costs = jax.lax.map(of_view, jnp.arange(count))
    arms = [sum(costs[view] for view in range(arm, count, 8)) / count for arm in range(8)]
    halves = [2 * sum(arms[(first + arm) % 8] for arm in range(4)) for first in range(8)]
    return jnp.minimum(sum(arms), functools.reduce(jnp.minimum, halves) + _OCCLUSION_COST)


def _shifted(views: Array, index: Array | int, shift: Float[Array, "2"]) -> Plane:
    """One view, read `shift` further on through three taps whose squares add up to a half.

    So the same noise is left at every shift. Linear interpolation would favour half pixels, where
    it removes most.
    """
    shape = (views.shape[1] - 2 * MARGIN, views.shape[2] - 2 * MARGIN)
    whole = jnp.round(shift)
    part, (top, left) = shift - whole, whole.astype(int) + MARGIN - 1
    middle = (1 + jnp.sqrt(1 - 3 * part**2)) / 3
    taps = (1 - middle - part) / 2, middle, (1 - middle + part) / 2
    total = jnp.zeros(shape)
    for y, x in itertools.product(range(3), repeat=2):
        total += taps[y][0] * taps[x][1] * _window(views, index, top + y, left + x, shape)
    return total


def _along_columns(costs: Volume, colours: Colours) -> Volume:
    """The cost of the cheapest path down each column that gives a pixel each level."""

    def extend(paths: Array, row: tuple[Array, Array]) -> tuple[Array, Array]:
        cost, jump = row
        paths -= paths.min(axis=0)
        beside = jnp.pad(paths, ((1, 1), (0, 0)), constant_values=jnp.inf)
        slope = jnp.minimum(beside[:-2], beside[2:]) + _SLOPE_COST
        paths = cost + jnp.minimum(jnp.minimum(paths, slope), jump)
        return paths, paths

    edges = jnp.pad(jnp.abs(jnp.diff(colours, axis=1)).sum(axis=0), ((1, 1), (0, 0)))
    jumps = _SLOPE_COST + _JUMP_COST / (1 + (edges / _EDGE) ** 2)
    start = jnp.zeros_like(costs[0])
    _, down = jax.lax.scan(extend, start, (costs, jumps[:-1]))
    _, up = jax.lax.scan(extend, start, (costs, jumps[1:]), reverse=True)
    return down + up - costs


def _between_levels(best: Plane, descent: Plane, curvature: Plane) -> Plane:
    """The lowest point of the cost's parabola around each pixel's best level.

    Parabolas are added up over wider and wider parts of a surface, until they curve enough.
    """
    border = max(_DISTANCES)
    padded_best = jnp.pad(best, border, "edge")[None]

    def widen(state: tuple[Array, Array], distance: Array) -> tuple[tuple[Array, Array], None]:
        parabolas, total = state
        padded = jnp.pad(parabolas, ((0, 0), (border, border), (border, border)), "edge")
        moment = curvature = jnp.zeros_like(best)
        for y, x in itertools.product((-1, 0, 1), repeat=2):
            place = border + y * distance, border + x * distance, best.shape
            weight = 1 / (1 + ((_window(padded_best, 0, *place) - best) / _SAME_SURFACE) ** 4)
            moment += weight * _window(padded, 0, *place)
            curvature += weight * _window(padded, 1, *place)
        parabolas = jnp.stack([moment, curvature]) / 3  # a sum of nine is three times as precise
        return (parabolas, total + parabolas / (1 + total[1] ** 4)), None

    own = jnp.stack([curvature * best + descent, curvature])
    (_, (moment, curvature)), _ = jax.lax.scan(widen, (own, own), jnp.array(_DISTANCES))
    return best + jnp.clip((moment - curvature * best) / jnp.maximum(curvature, 1e-3), -1.5, 1.5)


def _window(planes: Array, index: Array | int, top: Array, left: Array, shape: Shape) -> Plane:
    """Slices like this vectorise on a CPU. One that is cut again does not, and nor do gathers."""
    return jax.lax.dynamic_slice(
        planes, (index, top, left), (1, *shape), allow_negative_indices=False
    )[0]
