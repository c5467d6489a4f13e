"""Cutting a tensor into a sequence."""

from __future__ import annotations

from functools import reduce
from typing import Any

import numpy as np
from attrs import frozen

from ir.core import dims
from ir.core.axes import check_axes
from ir.core.combiner import SUM
from ir.core.dims import Size
from ir.core.dtypes import INDICES, Array
from ir.core.emitter import Emitter
from ir.core.errors import EvaluationError
from ir.core.graph import Value
from ir.core.types import VARYING, SequenceType, TensorType, Type
from ir.ops.containers.sequences import Pieces, SequenceOf, append
from ir.ops.control import scan
from ir.ops.joining import same_or_varying
from ir.ops.rules import at, common_dtype, replaced, require_rank
from ir.ops.sizes import as_shape

_MOST_FORMULAS = 64


@frozen
class _AlongAxis(Pieces):
    axis: int

    def count(self, b: Emitter, *operands: Any, **_: Any) -> Size:
        raise NotImplementedError

    def decompose(self, b: Emitter, *operands: Value) -> Value:
        def step(inner: Emitter, pieces: Value, position: Value) -> Value:
            return append(inner, pieces, self.piece(inner, inner.size(position), *operands))

        empty = b.emit(SequenceOf(operands[0].dtype))
        return scan(b, step, [empty], [b.iota(self.count(b, *operands))])[0]

    def _type(self, b: Emitter, operands: tuple[Value, ...], *size: Size) -> Type:
        x = operands[0]
        element = TensorType(x.dtype, replaced(x.shape, self.axis, *size))
        return SequenceType(element, self.count(b, *operands))

    def _cut(self, x: Array, index: int | slice) -> Any:
        return x[at(*[slice(None)] * self.axis, index)]


class Unstack(_AlongAxis):
    """A sequence with an item for each position on ``axis``, which the items do not have."""

    def infer(self, b: Emitter, x: Value) -> Type:
        check_axes([self.axis], x.rank)
        return self._type(b, (x,))

    def evaluate(self, x: Array) -> list[Array]:
        return [self._cut(x, position) for position in range(x.shape[self.axis])]

    def count(self, b: Emitter, x: Value) -> Size:
        return x.shape[self.axis]

    def piece(self, b: Emitter, position: Size, x: Value) -> Value:
        return b.take(x, position, self.axis)


class Chunk(_AlongAxis):
    """``x`` cut along ``axis`` into pieces of the int64 scalar ``size``; the last may be short."""

    size_operands = (1,)

    def infer(self, b: Emitter, x: Value, size: Value) -> Type:
        check_axes([self.axis], x.rank)
        b.require(dims.less(0, b.size(size)), "the size of the pieces must be positive")
        each, whole = _positive(b, size), x.shape[self.axis]
        if b.decide(dims.at_most(whole, each)):
            return self._type(b, (x, size), whole)
        return self._type(b, (x, size), each if whole % each == 0 else VARYING)

    def evaluate(self, x: Array, size: Array) -> list[Array]:
        starts = range(0, x.shape[self.axis], int(size))
        return [self._cut(x, slice(start, start + starts.step)) for start in starts]

    def count(self, b: Emitter, x: Value, size: Value) -> Size:
        each = _positive(b, size)
        return (x.shape[self.axis] + each - 1) // each

    def piece(self, b: Emitter, position: Size, x: Value, size: Value) -> Value:
        each, whole = _positive(b, size), x.shape[self.axis]
        taken = each if whole % each == 0 else dims.clamp(whole - position * each, 0, each)
        return b.slice(x, self.axis, position * each, taken)


class Partition(_AlongAxis):
    """``x`` cut along ``axis`` into pieces of the int64 vector ``sizes``, which must use it up."""

    size_operands = (1,)

    def infer(self, b: Emitter, x: Value, sizes: Value) -> Type:
        check_axes([self.axis], x.rank)
        common_dtype(sizes, among=INDICES)
        require_rank(sizes, "the vector of sizes", 1, 1)
        formulas = _formulas(b, sizes)
        if formulas is None:
            return self._type(b, (x, sizes), VARYING)
        for size in formulas:
            b.require(dims.at_most(0, size), _NEGATIVE)
        b.require(dims.equal(dims.total(formulas), x.shape[self.axis]), self._unused)
        return self._type(b, (x, sizes), reduce(same_or_varying, formulas or [0]))

    def evaluate(self, x: Array, sizes: Array) -> list[Array]:
        if sum(as_shape(sizes)) != x.shape[self.axis]:
            raise EvaluationError(self._unused)
        ends = np.cumsum(sizes)
        return [self._cut(x, slice(*span)) for span in zip(ends - sizes, ends, strict=True)]

    def count(self, b: Emitter, x: Value, sizes: Value) -> Size:
        return sizes.shape[0]

    def piece(self, b: Emitter, position: Size, x: Value, sizes: Value) -> Value:
        formulas = _formulas(b, sizes)
        if formulas is not None and isinstance(position, int):
            return b.slice(x, self.axis, dims.total(formulas[:position]), formulas[position])
        if formulas is None:
            self._check(b, x, sizes)
        end, size = (b.size(b.take(v, position, 0)) for v in (b.cumulate(SUM, sizes, 0), sizes))
        common = reduce(same_or_varying, formulas or [VARYING])
        return b.slice(x, self.axis, end - size, size if common == VARYING else common)

    def _check(self, b: Emitter, x: Value, sizes: Value) -> None:
        b.check(b.le(0, sizes), _NEGATIVE)
        b.check(b.eq(b.reduce(SUM, sizes, None), x.shape[self.axis]), self._unused)

    @property
    def _unused(self) -> str:
        return f"the sizes of the pieces must add up to that of axis {self.axis}"


_NEGATIVE = "the size of a piece cannot be negative"


def _positive(b: Emitter, size: Value) -> Size:
    """A divisor even in a subgraph that is sure to fail, and is typed all the same."""
    return b.simplify(dims.maximum(b.size(size), 1))


def _formulas(b: Emitter, sizes: Value) -> tuple[Size, ...] | None:
    count = sizes.tensor.static_size
    few = count is not None and count <= _MOST_FORMULAS
    return b.sizes(sizes) if few or sizes.constant is not None else None
