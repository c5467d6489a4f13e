"""Primitives that move elements without reading them. Sizes arrive as int64 vectors."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from attrs import frozen

from ir.core import dims
from ir.core.axes import check_axes
from ir.core.dtypes import BOOL, Array
from ir.core.emitter import Emitter
from ir.core.errors import EvaluationError, TypingError
from ir.core.graph import Value
from ir.core.op import Op, from_types
from ir.core.types import Shape, TensorType, Type, format_shape
from ir.ops.batching import (
    Batched,
    all_shared,
    batch_along_axes,
    batch_elementwise,
    batch_side_by_side,
)
from ir.ops.elementwise import Select
from ir.ops.rules import as_numbers, at, common_dtype, inserted, replaced, require_shape
from ir.ops.sizes import as_shape, checked_sizes


def _target_shape(b: Emitter, sizes: Value) -> Shape | None:
    return None if sizes.tensor.static_shape is None else tuple(checked_sizes(b, b.sizes(sizes)))


def _already_has(b: Emitter, x: Value, sizes: Value) -> bool:
    if sizes.tensor.static_shape is None:
        return False
    # An input keeps its symbols even once they are pinned, and numbers tell its users more.
    tells_more = sizes.constant is not None and x.tensor.static_shape is None
    return not tells_more and b.same_shape(x.type.shape, b.sizes(sizes))


class _Rearrangement(Op):
    """Its kernel serves for formulas too, provided that the size operands are numbers."""

    only_moves = True

    def evaluate_symbolic(self, x: Array, *sizes: Array) -> Array | None:
        numbers = [as_numbers(vector) for vector in sizes]
        if any(vector is None for vector in numbers):
            return None
        return np.asarray(self.evaluate(x, *numbers), object)


class Reshape(_Rearrangement):
    """The elements in row-major order, in the shape ``sizes``. 0 means 0, and there is no -1."""

    size_operands = (1,)

    @from_types
    def infer(self, b: Emitter, x: Value, sizes: Value) -> Type:
        source, target = x.tensor.shape, _target_shape(b, sizes)
        if source is not None and target is not None and not any(map(dims.reads_data, target)):
            reason = f"{format_shape(source)} must have as many elements as {format_shape(target)}"
            b.require(dims.equal(dims.product(source), dims.product(target)), reason)
        return TensorType(x.dtype, target)

    def evaluate(self, x: Array, sizes: Array) -> Array:
        return x.reshape(as_shape(sizes))

    def simplify(self, b: Emitter, x: Value, sizes: Value) -> Value | None:
        makes_static = x.tensor.static_shape is None and sizes.constant is not None
        if _already_has(b, x, sizes) and not makes_static:
            return x
        if isinstance(x.producer.op, Reshape):
            return b.reshape(x.producer.inputs[0], sizes)
        return None

    def batch(self, b: Emitter, x: Batched, sizes: Batched) -> Batched | None:
        if not sizes.shared:
            return None
        target, ahead = b.sizes(sizes.value), dims.product(x.shape[: x.position])
        # The batch can stay wherever the target has as many elements ahead of it. Of those
        # places, the nearest unit axis is best.
        places = [i for i in range(len(target) + 1) if dims.product(target[:i]) == ahead]
        places.sort(key=lambda i: (target[i : i + 1] != (1,), abs(i - x.position)))
        value, axis = (x.value, places[0]) if places else (x.stacked(b), 0)
        return Batched(b.reshape(value, inserted(target, axis, x.count)), x.count, axis)


@frozen
class Transpose(_Rearrangement):
    """Axis ``i`` of the result is axis ``order[i]`` of the operand."""

    order: tuple[int, ...]

    @from_types
    def infer(self, b: Emitter, x: Value) -> Type:
        if sorted(self.order) != list(range(x.rank)):
            raise TypingError(f"{list(self.order)} is not an order of the axes of {x.type}")
        return TensorType(x.dtype, [x.shape[axis] for axis in self.order])

    def evaluate(self, x: Array) -> Array:
        return x.transpose(self.order)

    def simplify(self, b: Emitter, x: Value) -> Value | None:
        if self.order == tuple(range(x.rank)):
            return x
        if isinstance(first := x.producer.op, Transpose):
            return b.transpose(x.producer.inputs[0], [first.order[axis] for axis in self.order])
        return None

    def batch(self, b: Emitter, x: Batched) -> Batched:
        if x.length is None:
            return Batched(
                b.transpose(x.value, [x.position, *map(x.place, self.order)]), x.count, 0
            )
        return x.like(b.emit(self, x.value), self.order.index(x.position) - x.position)


class Broadcast(_Rearrangement):
    """Repeat axes of size 1, and add leading axes, to reach the shape ``sizes``."""

    size_operands = (1,)

    @from_types
    def infer(self, b: Emitter, x: Value, sizes: Value) -> Type:
        source, target = x.tensor.shape, _target_shape(b, sizes)
        if source is not None and target is not None:
            reason = f"{format_shape(source)} must broadcast to {format_shape(target)}"
            if len(source) > len(target):
                raise TypingError(reason)
            for old, new in zip(reversed(source), reversed(target), strict=False):
                if b.decide(dims.equal(old, 1)) is False:
                    b.require(dims.equal(old, new), reason)
        return TensorType(x.dtype, target)

    def evaluate(self, x: Array, sizes: Array) -> Array:
        return np.broadcast_to(x, as_shape(sizes))

    def simplify(self, b: Emitter, x: Value, sizes: Value) -> Value | None:
        return x if _already_has(b, x, sizes) else None

    def batch(self, b: Emitter, x: Batched, sizes: Batched) -> Batched | None:
        if not sizes.shared:
            return None
        target = b.sizes(sizes.value)
        x = x.with_rank(b, len(target))
        if x.length is not None and x.length != target[x.position]:
            x = x.apart(b)
        return x.like(b.broadcast(x.value, x.spread(target, x.value.shape[x.position])))


@frozen
class Slice(_Rearrangement):
    """On each of ``axes``, take ``sizes`` elements from ``starts``, a positive step apart.

    ``starts``, ``sizes`` and ``steps`` have an entry for each of ``axes``. Nothing is clamped or
    counts from the end: every element taken must exist. Where a size is 0 the start means nothing.
    """

    size_operands = (1, 2)

    axes: tuple[int, ...]
    steps: tuple[int, ...]

    @from_types
    def infer(self, b: Emitter, x: Value, starts: Value, sizes: Value) -> Type:
        check_axes(self.axes, x.rank)
        if any(step < 1 for step in self.steps):
            raise TypingError(f"steps {list(self.steps)} must be positive")
        taken = dict(zip(self.axes, checked_sizes(b, b.sizes(sizes)), strict=True))
        return TensorType(x.dtype, [taken.get(axis, size) for axis, size in enumerate(x.shape)])

    def evaluate(self, x: Array, starts: Array, sizes: Array) -> Any:
        index = [slice(None)] * x.ndim
        ranges = zip(self.axes, starts.tolist(), as_shape(sizes), self.steps, strict=True)
        for axis, start, size, step in ranges:
            last = start + (size - 1) * step
            if size and not 0 <= start <= last < x.shape[axis]:
                raise EvaluationError(
                    f"elements {start} to {last} are outside axis {axis}, of size {x.shape[axis]}"
                )
            index[axis] = slice(start, last + 1, step) if size else slice(0)
        return x[at(*index)]

    def simplify(self, b: Emitter, x: Value, starts: Value, sizes: Value) -> Value | None:
        whole = b.same_shape([x.shape[axis] for axis in self.axes], b.sizes(sizes))
        from_zero = all(start == 0 for start in b.sizes(starts))
        return x if whole and from_zero and set(self.steps) <= {1} else None

    batch = batch_along_axes

    def axis_by_axis(self, b: Emitter, x: Value, starts: Value, sizes: Value) -> Value:
        for cut in zip(self.axes, b.sizes(starts), b.sizes(sizes), self.steps, strict=True):
            x = b.slice(x, *cut)
        return x

    def by_gather(self, b: Emitter, x: Value, starts: Value, sizes: Value) -> Value:
        cuts = zip(self.axes, b.sizes(starts), b.sizes(sizes), self.steps, strict=True)
        for axis, start, size, step in cuts:
            if size != 0 and not b.decide(dims.at_most(0, start)):  # gather would wrap around
                b.require(dims.at_most(0, start * dims.minimum(size, 1)), "a slice starts below 0")
            x = b.take(x, b.add(b.mul(b.iota(size), step), start), axis)
        return x

    forms, fallbacks = (axis_by_axis,), (by_gather,)


@frozen
class Reverse(_Rearrangement):
    """Reverse the order of the elements along ``axes``."""

    axes: tuple[int, ...]

    def infer(self, b: Emitter, x: Value) -> Type:
        check_axes(self.axes, x.rank)
        return x.type

    def evaluate(self, x: Array) -> Array:
        return np.flip(x, self.axes)

    def simplify(self, b: Emitter, x: Value) -> Value | None:
        return x if all(x.shape[axis] == 1 for axis in self.axes) else None

    batch = batch_along_axes

    def by_gather(self, b: Emitter, x: Value) -> Value:
        for axis in self.axes:
            x = b.take(x, b.sub(x.shape[axis] - 1, b.iota(x.shape[axis])), axis)
        return x

    fallbacks = (by_gather,)


@frozen
class Concat(Op):
    """Join one or more tensors along ``axis``. Their other sizes agree, and any may be empty."""

    only_moves = True

    axis: int

    def infer(self, b: Emitter, *parts: Value) -> Type:
        first = parts[0].shape
        check_axes([self.axis], len(first))
        for shape in dict.fromkeys(part.shape for part in parts):
            check_axes([self.axis], len(shape))
            require_shape(b, shape, replaced(first, self.axis, shape[self.axis]), "an operand")
        length = dims.total(part.shape[self.axis] for part in parts)
        return TensorType(common_dtype(*parts), replaced(first, self.axis, length))

    def evaluate(self, *parts: Array) -> Array:
        return np.concatenate(parts, self.axis)

    def evaluate_symbolic(self, *parts: Array) -> Array:
        return self.evaluate(*parts)

    def simplify(self, b: Emitter, *parts: Value) -> Value | None:
        return parts[0] if len(parts) == 1 else None

    batch = batch_side_by_side


class Pad(Op):
    """Put copies of the scalar tensor ``fill`` around ``x``.

    ``before`` and ``after`` have a count for every axis, and none is negative.
    """

    size_operands = (2, 3)

    def infer(self, b: Emitter, x: Value, fill: Value, before: Value, after: Value) -> Type:
        require_shape(b, fill.shape, (), "the fill value")
        return TensorType(common_dtype(x, fill), padded_shape(b, x, before, after))

    def evaluate(self, x: Array, fill: Array, before: Array, after: Array) -> Array:
        axes = list(zip(as_shape(before), x.shape, as_shape(after), strict=True))
        padded = np.full([sum(axis) for axis in axes], fill, x.dtype)
        padded[at(*(slice(start, start + size) for start, size, _ in axes))] = x
        return padded

    def simplify(
        self, b: Emitter, x: Value, fill: Value, before: Value, after: Value
    ) -> Value | None:
        return x if adds_nothing(b, before, after) else None

    def batch(self, b: Emitter, x: Batched, fill: Batched, *margins: Batched) -> Batched | None:
        if not all_shared(*margins):
            return None
        if fill.shared:
            return batch_padding(self, b, x, margins, fill.value)
        sides = [side.value for side in margins]
        inside = b.emit(self, b.full(x.shape, True, BOOL), b.constant(False), *sides)
        blank = b.scalar(0, x.value.dtype)
        padded = batch_padding(self, b, x.apart(b, x.axis or 0), margins, blank)
        return batch_elementwise(Select(), b, Batched(inside, x.count), padded, fill)

    def by_concat(self, b: Emitter, x: Value, fill: Value, before: Value, after: Value) -> Value:
        for axis, margins in enumerate(zip(b.sizes(before), b.sizes(after), strict=True)):
            front, back = (
                [b.broadcast(fill, replaced(x.shape, axis, size))] if size != 0 else []
                for size in margins
            )
            x = b.concat([*front, x, *back], axis)
        return x

    fallbacks = (by_concat,)


def padded_shape(b: Emitter, x: Value, before: Value, after: Value) -> Shape:
    for side in (before, after):
        require_shape(b, side.shape, (x.rank,), "the list of margins")
    margins = (checked_sizes(b, b.sizes(side)) for side in (before, after))
    return tuple(map(dims.total, zip(x.shape, *margins, strict=True)))


def batch_padding(
    op: Op, b: Emitter, x: Batched, margins: Sequence[Batched], *fill: Value
) -> Batched:
    sides = [b.sizes(side.value) for side in margins]
    x = x.clear_of(b, {axis for side in sides for axis, size in enumerate(side) if size != 0})
    vectors = (b.vector(x.spread(side, 0)) for side in sides)
    return x.like(b.emit(op, x.value, *fill, *vectors))


def adds_nothing(b: Emitter, before: Value, after: Value) -> bool:
    return all(size == 0 for size in (*b.sizes(before), *b.sizes(after)))
