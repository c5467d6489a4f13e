"""Shorthands for moving elements about. Axes may be negative, and sizes may be formulas."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Protocol

from ir.core import dims
from ir.core.axes import normalize_axes, normalize_axis
from ir.core.dims import Size
from ir.core.dtypes import DType
from ir.core.emitter.essentials import Essentials, Operand
from ir.core.graph import Value
from ir.core.op import built_in


class Arranging(Essentials, Protocol):
    def shape_of(self, x: Value) -> Value:
        return self.emit(built_in("shape"), x)

    def iota(self, length: Size | Value) -> Value:
        return self.emit(built_in("iota"), self.scalar(length))

    def positions(self, length: Size, axis: int, rank: int) -> Value:
        """0, 1, ... along one axis of a tensor whose other axes have size 1."""
        along = normalize_axis(axis, rank)
        return self.reshape(self.iota(length), [length if i == along else 1 for i in range(rank)])

    def full(self, shape: Iterable[Size] | Value, fill: Operand, dtype: DType) -> Value:
        return self.broadcast(self.scalar(fill, dtype), shape)

    def broadcast(self, x: Value, shape: Iterable[Size] | Value) -> Value:
        return self.emit(built_in("broadcast"), x, self.vector(shape))

    def reshape(self, x: Value, shape: Iterable[Size] | Value) -> Value:
        if not isinstance(shape, Value) and (shape := tuple(shape)) == x.tensor.static_shape:
            return x  # as Reshape would simplify to, without first making the sizes a value
        return self.emit(built_in("reshape"), x, self.vector(shape))

    def unsqueeze(self, x: Value, *axes: int) -> Value:
        """Add axes of size 1, at these places in the result."""
        rank = x.rank + len(axes)
        new, old = normalize_axes(axes, rank), iter(x.shape)
        return self.reshape(x, [1 if axis in new else next(old) for axis in range(rank)])

    def squeeze(self, x: Value, *axes: int) -> Value:
        gone = normalize_axes(axes, x.rank)
        for axis in gone:
            self.require(dims.equal(x.shape[axis], 1), f"axis {axis} of {x.type} must have size 1")
        return self.reshape(x, [size for axis, size in enumerate(x.shape) if axis not in gone])

    def transpose(self, x: Value, order: Iterable[int]) -> Value:
        return self.emit(built_in("transpose", normalize_axes(order, x.rank)), x)

    def move_axis(self, x: Value, source: int, target: int) -> Value:
        order = list(range(x.rank))
        order.insert(normalize_axis(target, x.rank), order.pop(normalize_axis(source, x.rank)))
        return self.transpose(x, order)

    def reverse(self, x: Value, *axes: int) -> Value:
        return self.emit(built_in("reverse", tuple(sorted(normalize_axes(axes, x.rank)))), x)

    def slice(self, x: Value, axis: int, start: Size, size: Size, step: int = 1) -> Value:
        """``size`` elements along one axis, all of which must exist."""
        op = built_in("slice", (normalize_axis(axis, x.rank),), (step,))
        return self.emit(op, x, self.vector([start]), self.vector([size]))

    def split(self, x: Value, axis: int, sizes: Iterable[Size]) -> list[Value]:
        """Consecutive slices from the start of an axis."""
        parts = []
        start: Size = 0
        for size in sizes:
            parts.append(self.slice(x, axis, start, size))
            start += size
        return parts

    def concat(self, parts: Sequence[Value], axis: int) -> Value:
        return self.emit(built_in("concat", normalize_axis(axis, parts[0].rank)), *parts)

    def stack(self, parts: Sequence[Value], axis: int) -> Value:
        return self.concat([self.unsqueeze(part, axis) for part in parts], axis)

    def pad(
        self, x: Value, before: Iterable[Size], after: Iterable[Size], fill: Operand = 0
    ) -> Value:
        """``before`` and ``after`` have an entry for every axis."""
        margins = self.vector(before), self.vector(after)
        return self.emit(built_in("pad"), x, self.scalar(fill, x.dtype), *margins)

    def take(self, x: Value, indices: Value | Size, axis: int) -> Value:
        return self.emit(built_in("take", normalize_axis(axis, x.rank)), x, self.scalar(indices))

    def gather(self, x: Value, *indices: Value) -> Value:
        return self.emit(built_in("gather"), x, *indices)

    def scatter(
        self, x: Value, indices: Sequence[Value], updates: Value, combiner: str | None = None
    ) -> Value:
        return self.emit(built_in("scatter", combiner), x, updates, *indices)

    def nonzero(self, mask: Value) -> Value:
        return self.emit(built_in("nonzero"), mask)
