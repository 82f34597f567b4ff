"""One register tile, and the convolution and weight gradient that are made of it.

Maps are [y, x, channel] with a border of zeros, so a row of a window is one run of values. Where a
vector is twice as wide as a layer, it holds each filter's products with two values of that run.
"""

import dataclasses
import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import einops
import jax.numpy as jnp
from jaxtyping import Array, Float
from llvmlite import ir

from fcm_jax.models.cpu import native
from fcm_jax.models.cpu.code import FLOAT, INT, INT32, Code, Memory, Offset, Vector, filled

_BAND_PIXELS = 256  # of a weight gradient's inputs that stay in the first-level cache


@dataclasses.dataclass(frozen=True)
class Map:
    """The layout of a feature map in memory."""

    height: int
    width: int
    channels: int
    rows_around: tuple[int, int] = (0, 0)
    columns_around: tuple[int, int] = (0, 0)

    @property
    def line(self) -> int:
        return (self.width + sum(self.columns_around)) * self.channels

    @property
    def size(self) -> int:
        """With a border, it ends in spare zeros: a run of odd length is read one value too far."""
        size = (self.height + sum(self.rows_around)) * self.line
        return (size // 16 + 1) * 16 if any(self.rows_around) else size

    def at(self, y: Offset, x: Offset) -> Offset:
        return (y + self.rows_around[0]) * self.line + (x + self.columns_around[0]) * self.channels

    def clear_border(self, memory: Memory) -> None:
        first, end = self.at(0, 0), self.at(self.height - 1, self.width)
        assert isinstance(first, int) and isinstance(end, int)
        memory.clear(first)
        for y in memory.code.loop(self.height - 1):
            (memory + self.at(y, self.width)).clear(self.line - self.width * self.channels)
        (memory + end).clear(self.size - end)


class Axis(NamedTuple):
    """One axis of a sum, with the step that each factor takes along it."""

    length: int
    scalar_step: int
    vector_step: int


def tile(
    scalars: Memory,
    rows: Sequence[int],
    vectors: Memory,
    columns: int,
    axes: Sequence[Axis],
    group: int,
    repeat: int = 1,
) -> list[list[Vector]]:
    """sums[m][n] = the sum over the axes of scalars[rows[m]] * vectors[n], held in registers.

    `group` neighbouring scalars take turns across the lanes, and each value of `vectors` fills
    `repeat` neighbouring lanes.
    """
    code, lanes = scalars.code, native.processor().lanes
    kind, width = ir.VectorType(FLOAT, lanes), lanes // repeat
    sums = [[code.variable(kind) for _ in range(columns)] for _ in rows]
    for place in itertools.chain(*sums):
        code.store(filled(0, lanes), place)
    for left, right in _walk(scalars, vectors, axes):
        spread = [lane // repeat for lane in range(lanes)]
        factors = [code.pick((right + n * width).load(width), spread) for n in range(columns)]
        for row, places in zip(rows, sums, strict=True):
            scalar = _broadcast(left + row, group, lanes)
            for factor, place in zip(factors, places, strict=True):
                code.store(code.multiply_add(scalar, factor, code.load(place, typ=kind)), place)
    return [[code.load(place, typ=kind) for place in places] for places in sums]


def _walk(
    scalars: Memory, vectors: Memory, axes: Sequence[Axis]
) -> Iterator[tuple[Memory, Memory]]:
    if not axes:
        yield scalars, vectors
        return
    (length, scalar_step, vector_step), *inner = axes
    for i in scalars.code.loop(length):
        yield from _walk(scalars + i * scalar_step, vectors + i * vector_step, inner)


def _broadcast(place: Memory, group: int, lanes: int) -> Vector:
    """As one wide number, so that the processor's load does the spreading."""
    code, one = place.code, ir.VectorType(FLOAT if group == 1 else ir.DoubleType(), 1)
    spread = code.pick(code.bitcast(place.load(group), one), [0] * (lanes // group))
    return code.bitcast(spread, ir.VectorType(FLOAT, lanes))


@dataclasses.dataclass(frozen=True)
class Convolution:
    """A convolution without padding, of the map that starts at the place it is given."""

    kernel_shape: tuple[int, int, int, int]
    """Height, width, channels and filters."""
    line: int
    """Of the input."""
    stride: int
    height: int
    width: int
    """Of the output."""

    @property
    def group(self) -> int:
        return max(1, native.processor().lanes // self.kernel_shape[3])

    @property
    def packed_shape(self) -> tuple[int, int, int]:
        height, width, channels, filters = self.kernel_shape
        return height, math.ceil(width * channels / self.group), filters * self.group

    def pack(self, kernel: Float[Array, "h w C F"]) -> Float[Array, " packed"]:
        runs = einops.rearrange(kernel, "h w c f -> h (w c) f")
        runs = jnp.pad(runs, ((0, 0), (0, -runs.shape[1] % self.group), (0, 0)))
        return einops.rearrange(runs, "h (t g) f -> (h t f g)", g=self.group)

    def unpack(self, packed: Float[Array, " packed"]) -> Float[Array, "h w C F"]:
        height, width, channels, filters = self.kernel_shape
        runs = einops.rearrange(packed, "(h t f g) -> h (t g) f", h=height, f=filters, g=self.group)
        return runs[:, : width * channels].reshape(self.kernel_shape)

    def apply(
        self,
        source: Memory,
        kernel: Memory,
        finish: Callable[[Offset, Offset, Offset, Vector], Any],
    ) -> None:
        """The tile's rows are output pixels. `finish` gets y, x, a first filter and their sums."""
        code, group, lanes = source.code, self.group, native.processor().lanes
        (taps, run, wide), channels = self.packed_shape, self.kernel_shape[2]
        columns, pixels = _tile_shape(wide // lanes, self.height * self.width)
        across = _block_size(self.width, pixels)
        down = _block_size(self.height, pixels // across)
        axes = Axis(taps, self.line, run * wide), Axis(run, group, wide)
        for block in code.loop(wide // (columns * lanes)):
            for top, rows in code.blocks(self.height, down):
                for left, count in code.blocks(self.width, across):
                    places = list(itertools.product(range(rows), range(count)))
                    offsets = [self.stride * (y * self.line + x * channels) for y, x in places]
                    corner = source + self.stride * (top * self.line + left * channels)
                    weights = kernel + block * (columns * lanes)
                    sums = tile(corner, offsets, weights, columns, axes, group)
                    for (y, x), row in zip(places, sums, strict=True):
                        for n, vector in enumerate(row):
                            first = (block * columns + n) * (lanes // group)
                            finish(top + y, left + x, first, _add_pairs(code, vector, group))

    def add_gradient(self, source: Memory, cotangent: Memory, line: int, total: Memory) -> None:
        """Adds to the packed kernel's gradient. The tile's rows are values of the window."""
        code, group, lanes = source.code, self.group, native.processor().lanes
        (taps, run, wide), (_, _, channels, filters) = self.packed_shape, self.kernel_shape
        columns, most = _tile_shape(wide // lanes, taps * run)
        across = _block_size(run, most)
        down = _block_size(taps, most // across)
        for top, rows in code.blocks(self.height, max(1, _BAND_PIXELS // self.width)):
            axes = (
                Axis(rows, self.stride * self.line, line),
                Axis(self.width, self.stride * channels, filters),
            )
            for block in code.loop(wide // (columns * lanes)):
                vectors = cotangent + (top * line + block * (columns * lanes // group))
                for ky, height in code.blocks(taps, down):
                    for start, count in code.blocks(run, across):
                        places = list(itertools.product(range(height), range(count)))
                        offsets = [y * self.line + t * group for y, t in places]
                        corner = source + ((top * self.stride + ky) * self.line + start * group)
                        sums = tile(corner, offsets, vectors, columns, axes, group, group)
                        first = total + ((ky * run + start) * wide + block * (columns * lanes))
                        for (y, t), row in zip(places, sums, strict=True):
                            for n, vector in enumerate(row):
                                place = first + ((y * run + t) * wide + n * lanes)
                                place.store(code.fadd(place.load(lanes), vector))


def _tile_shape(vectors: int, rows: int) -> tuple[int, int]:
    """Columns and most rows. A quarter of the registers is left for the factors."""
    sums = 3 * native.processor().registers // 4
    columns = min(vectors, 4 if 4 * rows <= sums else 2)
    return columns, sums // columns


def _block_size(total: int, most: int) -> int:
    """A divisor if one is large enough, or else a size that leaves no short last block."""
    divisors = [size for size in range(most, most // 2, -1) if total % size == 0]
    return divisors[0] if divisors else math.ceil(total / math.ceil(total / most))


def _add_pairs(code: Code, vector: Vector, group: int) -> Vector:
    """Through integers: LLVM turns shuffles into `vhaddps`, which reaches half of the registers."""
    if group == 1:
        return vector
    half = vector.type.count // 2
    pairs = code.bitcast(vector, ir.VectorType(INT, half))
    shifted = code.bitcast(code.lshr(pairs, pairs.type([32] * half)), vector.type)
    sums = code.bitcast(code.fadd(vector, shifted), pairs.type)
    return code.bitcast(code.trunc(sums, ir.VectorType(INT32, half)), ir.VectorType(FLOAT, half))
