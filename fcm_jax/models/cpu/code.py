"""Loops, indices and memory for generated code.

Every index carries the range of values that it can take. So each load and store is checked against
its buffer while the code is generated, and the code itself needs no checks.
"""

import dataclasses
from collections.abc import Iterator, Sequence
from typing import Any, TypeAlias

from llvmlite import ir

INT, INT32, BYTE, FLOAT = ir.IntType(64), ir.IntType(32), ir.IntType(8), ir.FloatType()
POINTER = ir.PointerType()
Vector: TypeAlias = Any


@dataclasses.dataclass(frozen=True)
class Index:
    """An integer that is known only when the code runs, from `low` to `high` inclusive."""

    code: "Code"
    value: Any
    low: int
    high: int

    def __add__(self, other: "Index | int") -> "Index":
        other = self.code.index(other)
        total = self.code.add(self.value, other.value, flags=["nsw"])
        return Index(self.code, total, self.low + other.low, self.high + other.high)

    def __mul__(self, factor: int) -> "Index":
        product = self.code.mul(self.value, INT(factor), flags=["nsw"])
        return Index(self.code, product, *sorted((self.low * factor, self.high * factor)))

    def __floordiv__(self, divisor: int) -> "Index":
        assert self.low >= 0 < divisor
        quotient = self.code.udiv(self.value, INT(divisor))
        return Index(self.code, quotient, self.low // divisor, self.high // divisor)

    __radd__, __rmul__ = __add__, __mul__


Offset: TypeAlias = Index | int


@dataclasses.dataclass(frozen=True)
class Memory:
    """A place in a flat buffer. Adding an offset moves it, in elements."""

    code: "Code"
    pointer: Any
    element: Any
    before: int
    """The fewest elements of the buffer that can lie before this place."""
    after: int
    """The fewest that can lie at it and after it."""

    def __add__(self, offset: Offset) -> "Memory":
        at = self.code.index(offset)
        pointer = self.code.gep(self.pointer, [at.value], source_etype=self.element)
        return Memory(self.code, pointer, self.element, self.before + at.low, self.after - at.high)

    def part(self, offset: Offset, size: int) -> "Memory":
        """A buffer of its own within this one."""
        return Memory(self.code, (self + offset)._checked(size), self.element, 0, size)

    def load(self, count: int) -> Vector:
        return self.code.load(self._checked(count), align=1, typ=ir.VectorType(self.element, count))

    def store(self, vector: Vector) -> None:
        self.code.store(vector, self._checked(vector.type.count), align=1)

    def clear(self, count: int) -> None:
        """Sets floats to zero."""
        memset = self.code.function_named("memset", POINTER, POINTER, INT32, INT)
        self.code.call(memset, [self._checked(count), INT32(0), INT(4 * count)])

    def _checked(self, count: int) -> Any:
        if self.before < 0 or not 0 <= count <= self.after:
            raise IndexError(f"generated code would reach outside its buffer, for {count} values")
        return self.pointer


class Code(ir.IRBuilder):
    """Writes one function. The body of a `for` over one of its loops is written once."""

    def index(self, offset: Offset) -> Index:
        return offset if isinstance(offset, Index) else Index(self, INT(offset), offset, offset)

    def loop(self, stop: Offset, start: Offset = 0) -> Iterator[Index]:
        first, end, entry = self.index(start), self.index(stop), self.block
        if first.low >= end.high:
            return
        test, body, done = (self.append_basic_block() for _ in range(3))
        self.branch(test)
        self.position_at_end(test)
        counter = self.phi(INT)
        self.cbranch(self.icmp_signed("<", counter, end.value), body, done)
        self.position_at_end(body)
        yield Index(self, counter, first.low, end.high - 1)
        counter.add_incoming(first.value, entry)
        counter.add_incoming(self.add(counter, INT(1), flags=["nsw"]), self.block)
        self.branch(test)
        self.position_at_end(done)

    def blocks(self, total: int, size: int) -> Iterator[tuple[Offset, int]]:
        """The start and length of each block: a loop over the whole ones, and then the rest."""
        yield from ((block * size, size) for block in self.loop(total // size))
        if rest := total % size:
            yield total - rest, rest

    def variable(self, kind: Any, count: int = 1) -> Any:
        with self.goto_block(self.function.entry_basic_block):
            self.position_at_start(self.block)
            place = self.alloca(kind, count)
        place.type = POINTER
        return place

    def pick(self, vector: Vector, lanes: Sequence[int]) -> Vector:
        return self.shuffle_vector(vector, vector, ir.VectorType(INT32, len(lanes))(list(lanes)))

    def multiply_add(self, a: Vector, b: Vector, c: Vector) -> Vector:
        name = f"llvm.fmuladd.v{a.type.count}f32"
        return self.call(self.function_named(name, *[a.type] * 4), [a, b, c])

    def function_named(self, name: str, result: Any, *arguments: Any) -> Any:
        """One of LLVM's, or of the C library's."""
        declared = self.module.globals.get(name)
        return declared or ir.Function(self.module, ir.FunctionType(result, arguments), name)


def filled(value: float, lanes: int) -> Vector:
    return ir.VectorType(FLOAT, lanes)([value] * lanes)
