"""The CNN's two passes. Each takes one view at a time through all layers, within the caches."""

import dataclasses
import functools
import itertools
import math
from collections.abc import Iterator, Sequence

import jax.numpy as jnp
from jaxtyping import Array, Float
from llvmlite import ir

from fcm_jax.models.convolution import GREY, SPREAD
from fcm_jax.models.cpu import native
from fcm_jax.models.cpu.code import FLOAT, Code, Index, Memory, Offset, Vector, filled
from fcm_jax.models.cpu.tile import Convolution, Map

# Gradients are summed in a fixed number of parts, whichever threads compute them.
_MOST_PARTS, _FEWEST_PARTS, _PARTS_FLOATS = 32, 4, 1 << 22


@dataclasses.dataclass(frozen=True)
class Phase:
    """The inputs at even or odd rows and columns. Their gradient is a convolution of stride 1."""

    y: int
    x: int
    rows: tuple[int, ...]
    """The kernel's rows that reach these inputs, the last one first."""
    columns: tuple[int, ...]
    start: Offset
    """Of the first window in the cotangent."""
    convolution: Convolution

    def pack(self, kernel: Float[Array, "5 5 C F"]) -> Float[Array, " packed"]:
        taps = kernel[self.rows[0] :: -2, self.columns[0] :: -2]
        return self.convolution.pack(taps.swapaxes(2, 3))


@dataclasses.dataclass(frozen=True)
class Layer:
    """5x5, stride 2 and SAME padding."""

    height: int
    width: int
    channels: int
    filters: int

    @property
    def input(self) -> Map:
        around = ((1 + size % 2, 2) for size in (self.height, self.width))
        return Map(self.height, self.width, self.channels, *around)

    @property
    def output(self) -> Map:
        return Map((self.height + 1) // 2, (self.width + 1) // 2, self.filters)

    @property
    def cotangent(self) -> Map:
        return dataclasses.replace(self.output, rows_around=(1, 1), columns_around=(1, 1))

    @property
    def convolution(self) -> Convolution:
        shape = (5, 5, self.channels, self.filters)
        return Convolution(shape, self.input.line, 2, self.output.height, self.output.width)

    @property
    def gradient_sizes(self) -> tuple[int, int]:
        """Of the packed kernel, and of the bias for each column of the output."""
        return math.prod(self.convolution.packed_shape), self.output.line

    def phases(self) -> Iterator[Phase]:
        """Input 2j + phase, after `pad` zeros, meets tap k in output j + (phase + pad - k) / 2."""
        for y, x in itertools.product(range(min(2, self.height)), range(min(2, self.width))):
            padded = y + self.input.rows_around[0], x + self.input.columns_around[0]
            rows, columns = (tuple(range(4 - place % 2, -1, -2)) for place in padded)
            start = self.cotangent.at((padded[0] - rows[0]) // 2, (padded[1] - columns[0]) // 2)
            shape = (len(rows), len(columns), self.filters, self.channels)
            size = (self.height + 1 - y) // 2, (self.width + 1 - x) // 2
            convolution = Convolution(shape, self.cotangent.line, 1, *size)
            yield Phase(y, x, rows, columns, start, convolution)


@dataclasses.dataclass(frozen=True)
class Passes:
    """For `views` pictures of one size."""

    views: int
    layers: tuple[Layer, ...]

    @classmethod
    def of(cls, shape: Sequence[int], widths: Sequence[int]) -> "Passes":
        (views, *size), layers = shape, list[Layer]()
        for filters in widths:
            layers.append(Layer(size[0], size[1], size[2], filters))
            size = [layers[-1].output.height, layers[-1].output.width, filters]
        return cls(views, tuple(layers))

    @property
    def hidden_sizes(self) -> list[int]:
        return [layer.input.size for layer in self.layers[1:]]

    def pack(self, kernels: Sequence[Array], biases: Sequence[Array]) -> Float[Array, " weights"]:
        packed = [layer.convolution.pack(k) for layer, k in zip(self.layers, kernels, strict=True)]
        return jnp.concatenate([*packed, *biases])

    def pack_transposed(self, kernels: Sequence[Array]) -> Float[Array, " weights"]:
        pairs = zip(self.layers[1:], kernels[1:], strict=True)
        packed = [phase.pack(kernel) for layer, kernel in pairs for phase in layer.phases()]
        return jnp.concatenate([*packed, jnp.zeros(1)])

    def unpack(self, parts: Float[Array, "parts sums"]) -> tuple[list[Array], list[Array]]:
        """The gradients of the kernels and of the biases."""
        sizes = [size for layer in self.layers for size in layer.gradient_sizes]
        sums = jnp.split(parts.sum(0), list(itertools.accumulate(sizes[:-1])))
        kernels = [a.convolution.unpack(x) for a, x in zip(self.layers, sums[::2], strict=True)]
        biases = [
            x.reshape(-1, a.filters).sum(0) for a, x in zip(self.layers, sums[1::2], strict=True)
        ]
        return kernels, biases

    def forward(self, keep: bool) -> native.Kernel:
        """From pixels and `pack`'s weights to the last map and, if asked, the hidden ones."""
        last, hidden, first = self.layers[-1].output, sum(self.hidden_sizes), self.layers[0].input

        def task(code: Code, view: Index, pixels: Memory, weights: Memory, *rest: Memory) -> None:
            results, *_, scratch = rest
            kept = rest[1].part(view * hidden, hidden) if keep else scratch + first.size
            maps = [
                self._scale(pixels, view, scratch),
                *_split(kept, self.hidden_sizes),
                results.part(view * last.size, last.size),
            ]
            sizes = [layer.gradient_sizes[0] for layer in self.layers]
            parts = _split(weights, sizes + [layer.filters for layer in self.layers])
            layouts = [*(layer.input for layer in self.layers[1:]), last]
            for i, (layer, layout) in enumerate(zip(self.layers, layouts, strict=True)):
                layout.clear_border(maps[i + 1])
                finish = functools.partial(_activate, maps[i + 1], layout, parts[len(sizes) + i])
                layer.convolution.apply(maps[i], parts[i], finish)

        outputs = [
            (self.views, last.height, last.width, last.channels),
            (self.views, max(hidden, 1)),
        ]
        return native.Kernel(
            task, self.views, first.size + hidden * (not keep), outputs[: 1 + keep]
        )

    def backward(self) -> native.Kernel:
        """From pixels, transposed weights, both outputs and a cotangent to what `unpack` takes."""
        last, hidden = self.layers[-1], sum(self.hidden_sizes)
        sizes = [size for layer in self.layers for size in layer.gradient_sizes]
        parts = min(self.views, _MOST_PARTS, max(_FEWEST_PARTS, _PARTS_FLOATS // sum(sizes)))
        scratch_sizes = [self.layers[0].input.size, *(a.cotangent.size for a in self.layers)]

        def task(code: Code, part: Index, *memories: Memory) -> None:
            pixels, weights, results, kept, given, totals, scratch = memories
            (total := totals.part(part * sum(sizes), sum(sizes))).clear(sum(sizes))
            picture, *cotangents = _split(scratch, scratch_sizes)
            for layer, cotangent in zip(self.layers, cotangents, strict=True):
                layer.cotangent.clear_border(cotangent)
            stop, start = ((part + i) * self.views // parts for i in (1, 0))
            for view in code.loop(stop, start):
                maps = _split(kept.part(view * hidden, hidden), self.hidden_sizes)
                span = view * last.output.size, last.output.size
                _start_cotangent(last, results.part(*span), given.part(*span), cotangents[-1])
                maps = [self._scale(pixels, view, picture), *maps]
                self._back(maps, cotangents, weights, _split(total, sizes))

        return native.Kernel(task, parts, sum(scratch_sizes), [(parts, sum(sizes))])

    def _back(
        self, maps: list[Memory], cotangents: list[Memory], weights: Memory, sums: list[Memory]
    ) -> None:
        phases = [(i, p) for i, layer in enumerate(self.layers) if i for p in layer.phases()]
        kernels = _split(weights, [math.prod(p.convolution.packed_shape) for _, p in phases])
        for i, layer in reversed(list(enumerate(self.layers))):
            inside = cotangents[i] + layer.cotangent.at(0, 0)
            layer.convolution.add_gradient(maps[i], inside, layer.cotangent.line, sums[2 * i])
            for y, x, lanes in _vectors(weights.code, layer.output):
                place, row = sums[2 * i + 1] + x, inside + y * layer.cotangent.line
                place.store(place.code.fadd(place.load(lanes), (row + x).load(lanes)))
            for (owner, phase), kernel in zip(phases, kernels, strict=True):
                if owner == i:
                    finish = functools.partial(self._pass_on, i, phase, maps[i], cotangents[i - 1])
                    phase.convolution.apply(cotangents[i] + phase.start, kernel, finish)

    def _pass_on(
        self,
        i: int,
        phase: Phase,
        inputs: Memory,
        out: Memory,
        y: Offset,
        x: Offset,
        c: Offset,
        sums: Vector,
    ) -> None:
        y, x = 2 * y + phase.y, 2 * x + phase.x
        activations = (inputs + self.layers[i].input.at(y, x) + c).load(sums.type.count)
        place = out + self.layers[i - 1].cotangent.at(y, x) + c
        place.store(_where_positive(out.code, activations, sums))

    def _scale(self, pixels: Memory, view: Index, scratch: Memory) -> Memory:
        layout, code = self.layers[0].input, pixels.code
        picture, out = Map(layout.height, layout.width, 3), scratch.part(0, layout.size)
        source = pixels.part(view * picture.size, picture.size)
        layout.clear_border(out)
        for y, x, lanes in _vectors(code, picture):
            levels = code.uitofp(
                (source + picture.at(y, 0) + x).load(lanes), ir.VectorType(FLOAT, lanes)
            )
            scaled = code.multiply_add(
                levels, filled(1 / SPREAD, lanes), filled(-GREY / SPREAD, lanes)
            )
            (out + layout.at(y, 0) + x).store(scaled)
        return out


def _activate(
    out: Memory, layout: Map, bias: Memory, y: Offset, x: Offset, f: Offset, sums: Vector
) -> None:
    """ReLU, written so that a NaN is passed on."""
    code, zeros = out.code, filled(0, sums.type.count)
    total = code.fadd(sums, (bias + f).load(sums.type.count))
    (out + layout.at(y, x) + f).store(
        code.select(code.fcmp_ordered("<", total, zeros), zeros, total)
    )


def _start_cotangent(layer: Layer, result: Memory, given: Memory, out: Memory) -> None:
    for y, x, lanes in _vectors(out.code, layer.output):
        values = ((memory + layer.output.at(y, 0) + x).load(lanes) for memory in (result, given))
        (out + layer.cotangent.at(y, 0) + x).store(_where_positive(out.code, *values))


def _where_positive(code: Code, activations: Vector, values: Vector) -> Vector:
    zeros = filled(0, values.type.count)
    return code.select(code.fcmp_ordered(">", activations, zeros), values, zeros)


def _vectors(code: Code, layout: Map) -> Iterator[tuple[Offset, Offset, int]]:
    """Loops over a map's values: the row, the offset within it, and how many."""
    for y in code.loop(layout.height):
        for x, lanes in code.blocks(layout.width * layout.channels, native.processor().lanes):
            yield y, x, lanes


def _split(memory: Memory, sizes: Sequence[int]) -> list[Memory]:
    starts = itertools.accumulate(sizes, initial=0)
    return [memory.part(start, size) for start, size in zip(starts, sizes, strict=False)]
