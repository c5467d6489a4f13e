"""Ops that read or write at computed positions.

Indices are int32 or int64. A negative one counts from the end, and one out of range is an error.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from attrs import frozen

from ir.core import dims
from ir.core.axes import check_axes
from ir.core.combiner import SUM, Combiner
from ir.core.dims import Size
from ir.core.dtypes import INDICES, INT64, Array
from ir.core.emitter import Emitter
from ir.core.errors import TypingError
from ir.core.graph import Value
from ir.core.op import Composite, Op
from ir.core.types import VARYING, Shape, TensorType, Type
from ir.ops.batching import Batched, aligned, batch_side_by_side
from ir.ops.fallbacks.loops import merged_in_turn
from ir.ops.rules import (
    FEW_AXES,
    as_numbers,
    at,
    broadcast_shapes,
    common_dtype,
    element_count,
    replaced,
    require_rank,
    require_shape,
)


def _indexed_shape(b: Emitter, x: Value, indices: tuple[Value, ...]) -> Shape:
    if not 1 <= len(indices) <= x.rank:
        raise TypingError(f"{x.type} cannot be indexed on {len(indices)} axes")
    for index in indices:
        common_dtype(index, among=INDICES)
    positions = broadcast_shapes(b, *(index.shape for index in indices)) or ()
    return positions + x.shape[len(indices) :]


def _as_rows(x: Array, indices: Sequence[Array]) -> tuple[Array, Array]:
    """``x`` as a matrix, and the row of it that the indices pick."""
    indexed, rest = x.shape[: len(indices)], x.shape[len(indices) :]
    row = np.zeros((), INT64)
    for size, index in zip(indexed, indices, strict=True):
        row = row * size + np.arange(size)[index]
    return x.reshape(math.prod(indexed), math.prod(rest)), np.asarray(row)


def _symbolic_lookup(op: Op, x: Array, indices: tuple[Array, ...]) -> Any:
    numbers = [as_numbers(index) for index in indices]
    return None if any(index is None for index in numbers) else op.evaluate(x, *numbers)


def _with_sample_index(b: Emitter, indices: Sequence[Batched]) -> list[Value]:
    """The indices into a stack of samples."""
    rank = max(index.rank for index in indices)
    own = [x.value if x.shared else x.with_rank(b, rank).stacked(b) for x in indices]
    return [b.positions(indices[0].count, 0, rank + 1), *own]


class Gather(Op):
    """NumPy's ``x[i, j, ...]``, with a tensor of indices for each of one or more leading axes.

    The indices broadcast together, and the result has their shape followed by the remaining axes of
    ``x``. They are int32 or int64. A negative one counts from the end, and one out of range is an
    error.
    """

    def infer(self, b: Emitter, x: Value, *indices: Value) -> Type:
        return TensorType(x.dtype, _indexed_shape(b, x, indices))

    def evaluate(self, x: Array, *indices: Array) -> Any:
        if len(indices) < FEW_AXES:
            return x[at(*indices)]
        rows, index = _as_rows(x, indices)
        return rows[index.ravel()].reshape(index.shape + x.shape[len(indices) :])

    def evaluate_symbolic(self, x: Array, *indices: Array) -> Any:
        return _symbolic_lookup(self, x, indices)

    def batch(self, b: Emitter, x: Batched, *indices: Batched) -> Batched:
        if x.shared:
            layout, values = aligned(b, indices)
            return layout.like(b.gather(x.value, *values))
        return Batched(b.gather(x.stacked(b), *_with_sample_index(b, indices)), x.count, 0)


@frozen
class Scatter(Op):
    """A copy of ``x`` with ``updates`` written at the positions that ``gather`` would read.

    ``updates`` has exactly the shape that ``gather`` would give. With a ``combiner``, as in
    ``reduce``, every update merges with what is there. With None, the last update of a position in
    row-major order wins.
    """

    widens = True

    combiner: Combiner | None = None

    def infer(self, b: Emitter, x: Value, updates: Value, *indices: Value) -> Type:
        require_shape(b, updates.shape, _indexed_shape(b, x, indices), "the updates")
        return TensorType(common_dtype(x, updates), x.shape)

    def evaluate(self, x: Array, updates: Array, *indices: Array) -> Array:
        if max(x.ndim, updates.ndim) >= FEW_AXES:  # past which ufunc.at crashes the process
            rows, index = _as_rows(x, indices)
            updates = updates.reshape(index.size, rows.shape[1])
            return self.evaluate(rows, updates, index.ravel()).reshape(x.shape)
        result = x.copy()
        if self.combiner is None:
            result[at(*indices)] = updates
        else:
            self.combiner.ufunc.at(result, indices, updates)
        return result

    def evaluate_symbolic(self, x: Array, updates: Array, *indices: Array) -> Any:
        numbers = [as_numbers(index) for index in indices]
        known = [index for index in numbers if index is not None]
        plain = self.combiner is None and len(known) == len(indices)
        return self.evaluate(x, updates, *known) if plain else None

    def flops(self, operands: Sequence[Value], results: Sequence[Value]) -> Size:
        return element_count(operands[1]) if self.combiner else 0

    def batch(self, b: Emitter, x: Batched, updates: Batched, *indices: Batched) -> Batched:
        places = _with_sample_index(b, indices)
        return Batched(b.emit(self, x.stacked(b), updates.stacked(b), *places), x.count, 0)

    def in_turn(self, b: Emitter, x: Value, updates: Value, *indices: Value) -> Value | None:
        return merged_in_turn(b, self.combiner, x, updates, indices) if self.combiner else None

    forms = (in_turn,)


class Nonzero(Op):
    """The int64 positions of the true elements of a bool vector, as an ascending vector."""

    def infer(self, b: Emitter, mask: Value) -> Type:
        if mask.rank != 1 or mask.dtype != np.bool_:
            raise TypingError(f"nonzero takes a bool vector, not {mask.type}")
        return TensorType(INT64, [dims.minimum(VARYING, mask.shape[0])])

    def evaluate(self, mask: Array) -> Array:
        return np.flatnonzero(mask).astype(INT64, copy=False)

    def by_scatter(self, b: Emitter, mask: Value) -> Value:
        """Each true element goes to its rank, counted from 1. The others all go to slot 0."""
        (length,), ones = mask.shape, b.cast(mask, INT64)
        ranks = b.mul(b.cumulate(SUM, ones, 0), ones)
        slots = b.scatter(b.full([length + 1], 0, INT64), [ranks], b.iota(length))
        return b.slice(slots, 0, 1, dims.minimum(b.size(b.reduce(SUM, ones, [0])), length))

    fallbacks = (by_scatter,)


@frozen
class Take(Composite):
    """Index one axis: the axes of ``indices``, which are as in ``gather``, take its place."""

    only_moves = True

    axis: int

    def infer(self, b: Emitter, x: Value, indices: Value) -> Type:
        check_axes([self.axis], x.rank)
        common_dtype(indices, among=INDICES)
        if indices.type.shape is None:
            return TensorType(x.dtype, None)
        return TensorType(x.dtype, replaced(x.shape, self.axis, *indices.shape))

    def evaluate(self, x: Array, indices: Array) -> Any:
        return x[at(*[slice(None)] * self.axis, indices)]

    def evaluate_symbolic(self, x: Array, indices: Array) -> Any:
        return _symbolic_lookup(self, x, (indices,))

    def decompose(self, b: Emitter, x: Value, indices: Value) -> Value:
        if indices.type.shape is None:
            taken = self.decompose(b, x, b.reshape(indices, [b.size(b.count(indices))]))
            before, after = b.vector(x.shape[: self.axis]), b.vector(x.shape[self.axis + 1 :])
            return b.reshape(taken, b.concat([before, b.shape_of(indices), after], 0))
        taken = b.gather(b.move_axis(x, self.axis, 0), indices)
        count, end = indices.rank, indices.rank + self.axis
        return b.transpose(taken, [*range(count, end), *range(count), *range(end, taken.rank)])

    def batch(self, b: Emitter, x: Batched, indices: Batched) -> Batched | None:
        if x.shared:
            return indices.like(b.emit(self, x.value, indices.value), self.axis)
        if not indices.shared:
            return None
        x = x.clear_of(b, [self.axis])
        axis = x.place(self.axis)
        return x.like(
            b.take(x.value, indices.value, axis), (indices.rank - 1) * (axis < x.position)
        )


def _require_within(b: Emitter, x: Value, indices: Value, axis: int) -> None:
    check_axes([axis], x.rank)
    common_dtype(indices, among=INDICES)
    require_rank(indices, "the tensor of indices", x.rank, x.rank)
    for other, (size, most) in enumerate(zip(indices.shape, x.shape, strict=True)):
        if other != axis:
            reason = f"indices {indices.type} cannot be longer than {x.type} on axis {other}"
            b.require(dims.at_most(size, most), reason)


def _coordinates(b: Emitter, indices: Value, axis: int) -> list[Value]:
    return [
        indices if other == axis else b.positions(size, other, indices.rank)
        for other, size in enumerate(indices.shape)
    ]


@frozen
class TakeAlong(Composite):
    """For each element of ``indices``, the one of ``x`` at that index on ``axis``.

    On the other axes the position stays the same, so ``indices`` is no longer there than ``x``.
    """

    axis: int

    def infer(self, b: Emitter, x: Value, indices: Value) -> Type:
        _require_within(b, x, indices, self.axis)
        return TensorType(x.dtype, indices.shape)

    def decompose(self, b: Emitter, x: Value, indices: Value) -> Value:
        return b.gather(x, *_coordinates(b, indices, self.axis))

    batch = batch_side_by_side


@frozen
class PutAlong(Composite):
    """A copy of ``x`` with ``updates`` scattered to the places that ``take_along`` would read.

    ``axis`` is as there, and ``combiner`` as in ``scatter``.
    """

    axis: int
    combiner: Combiner | None = None

    def infer(self, b: Emitter, x: Value, updates: Value, indices: Value) -> Type:
        _require_within(b, x, indices, self.axis)
        require_shape(b, updates.shape, indices.shape, "the updates")
        return TensorType(common_dtype(x, updates), x.shape)

    def decompose(self, b: Emitter, x: Value, updates: Value, indices: Value) -> Value:
        return b.scatter(x, _coordinates(b, indices, self.axis), updates, self.combiner)

    def flops(self, operands: Sequence[Value], results: Sequence[Value]) -> Size:
        return element_count(operands[1]) if self.combiner else 0

    batch = batch_side_by_side
