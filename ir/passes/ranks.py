"""Spelling an op on views of few axes, for a target that caps the rank.

Each spelling reshapes its result back. The next op's view skips that reshape, which then is dead.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import groupby
from typing import Any

from attrs import evolve

import ir.ops as ops
from ir.building.builder import Builder
from ir.core import dims
from ir.core.dims import Size
from ir.core.graph import Value
from ir.core.op import Op, as_tuple, exact
from ir.core.types import Shape
from ir.ops.elementwise import Elementwise
from ir.ops.rules import replaced, with_rank


def _view(b: Builder, x: Value, shape: Sequence[Size]) -> Value:
    if x.constant is not None and all(isinstance(size, int) for size in shape):
        return b.constant(x.constant.reshape(shape))
    return b.reshape(x, shape)


def _flat(b: Builder, x: Value, shape: Shape) -> Value:
    return _view(b, b.broadcast(x, shape), [dims.product(shape)])


def _merged(shape: Shape, runs: Sequence[Sequence[int]]) -> list[Size]:
    return [dims.product(shape[axis] for axis in run) for run in runs]


def _shape_of(op: Op, b: Builder, operands: Sequence[Value]) -> Shape:
    return tuple(as_tuple(op.infer(b, *operands))[0].shape)


def _around(b: Builder, x: Value, axis: int) -> Value:
    before, after = (dims.product(part) for part in (x.shape[:axis], x.shape[axis + 1 :]))
    return _view(b, x, [before, x.shape[axis], after])


def _restored(b: Builder, y: Value, x: Value, axis: int) -> Value:
    return b.reshape(y, replaced(x.shape, axis, *y.shape[1:-1]))


@exact
def _merge_alike_axes(op: Op, b: Builder, *operands: Value) -> Value | None:
    """Neighbours merge if each operand has both in full, or neither."""
    shape = _shape_of(op, b, operands)
    shapes = [with_rank(x.shape, len(shape)) for x in operands]
    if any(size not in (1, full) for own in shapes for size, full in zip(own, shape, strict=True)):
        return None
    axes = (axis for axis, size in enumerate(shape) if size != 1)
    runs = [list(run) for _, run in groupby(axes, lambda i: [own[i] == 1 for own in shapes])]
    views = [_view(b, x, _merged(own, runs)) for x, own in zip(operands, shapes, strict=True)]
    return b.reshape(b.emit(op, *views), shape)


@exact
def _flatten(op: Op, b: Builder, *operands: Value) -> Value:
    shape = _shape_of(op, b, operands)
    return b.reshape(b.emit(op, *(_flat(b, x, shape) if x.rank else x for x in operands)), shape)


@exact
def _along_axis(op: Any, b: Builder, *operands: Value) -> list[Value]:
    x = operands[0]
    views = [_around(b, each, op.axis) if each.rank == x.rank else each for each in operands]
    return [_restored(b, y, x, op.axis) for y in b.apply(evolve(op, axis=1), *views)]


def _broadcast(op: Op, b: Builder, x: Value, sizes: Value) -> Value:
    shape = b.sizes(sizes)
    x = _view(b, x, with_rank(x.shape, len(shape)))
    for axis, size in enumerate(shape):
        view = _around(b, x, axis)
        x = _restored(b, b.broadcast(view, replaced(view.shape, 1, size)), x, axis)
    return x


def _transpose_runs(op: ops.Transpose, b: Builder, x: Value) -> Value:
    kept = [axis for axis, size in enumerate(x.shape) if size != 1]
    order = enumerate(axis for axis in op.order if axis in kept)
    runs = [[a for _, a in run] for _, run in groupby(order, lambda p: kept.index(p[1]) - p[0])]
    view = _view(b, x, _merged(x.shape, sorted(runs)))
    return b.reshape(b.transpose(view, map(sorted(runs).index, runs)), _shape_of(op, b, [x]))


def _transpose_by_turns(op: ops.Transpose, b: Builder, x: Value) -> Value:
    """Send the axes to the back one by one, but for the first few, if they are in order."""
    shape, now = x.shape, list(range(x.rank))
    for axis in op.order[next(i for i in range(x.rank) if op.order[i] > op.order[i + 1]) + 1 :]:
        x = b.transpose(_around(b, x, now.index(axis)), [0, 2, 1])
        now.append(now.pop(now.index(axis)))
        x = b.reshape(x, [shape[i] for i in now])
    return x


def _reduce(op: ops.Reduce, b: Builder, x: Value) -> Value:
    shape = _shape_of(op, b, [x])
    for axis in op.axes or ():
        x = _restored(b, b.reduce(op.combiner, _around(b, x, axis), [1], True), x, axis)
    return b.reshape(x, shape)


def _reverse(op: ops.Reverse, b: Builder, x: Value) -> Value:
    for axis in op.axes:
        x = _restored(b, b.reverse(_around(b, x, axis), 1), x, axis)
    return x


def _slice(op: ops.Slice, b: Builder, x: Value, starts: Value, sizes: Value) -> Value:
    for axis, *span in zip(op.axes, b.sizes(starts), b.sizes(sizes), op.steps, strict=True):
        x = _restored(b, b.slice(_around(b, x, axis), 1, *span), x, axis)  # type: ignore[arg-type]
    return x


def _pad(op: Op, b: Builder, x: Value, fill: Value, before: Value, after: Value) -> Value:
    for axis, (low, high) in enumerate(zip(b.sizes(before), b.sizes(after), strict=True)):
        x = _restored(b, b.pad(_around(b, x, axis), [0, low, 0], [0, high, 0], fill), x, axis)
    return x


@exact
def _matmul(op: Op, b: Builder, x: Value, y: Value) -> Value:
    shape = _shape_of(op, b, [x, y])
    if all(size == 1 for size in y.shape[:-2]):
        x, y = _view(b, x, [dims.product(x.shape[:-1]), x.shape[-1]]), _view(b, y, y.shape[-2:])
    else:
        stacks = (b.broadcast(z, shape[:-2] + z.shape[-2:]) for z in (x, y))
        x, y = (_view(b, z, [dims.product(shape[:-2]), *z.shape[-2:]]) for z in stacks)
    return b.reshape(b.matmul(x, y), shape)


def _as_rows(b: Builder, x: Value, indices: Sequence[Value]) -> tuple[Value, Value]:
    """``x`` as a matrix, and the vector of the rows that the indices name."""
    count = len(indices)
    shape = _shape_of(ops.Gather(), b, [x, *indices])[: max(index.rank for index in indices)]
    row = indices[0]
    if count > 1:
        row = b.scalar(0)
        for index, size in zip(indices, x.shape, strict=False):
            index = b.cast(index, row.dtype)
            fits = _flat(b, b.and_(b.le(-size, index), b.lt(index, size)), shape)
            b.check(fits, "an index is out of range")
            row = b.add(b.mul(row, size), b.select(b.lt(index, 0), b.add(index, size), index))
    matrix = [dims.product(x.shape[:count]), dims.product(x.shape[count:])]
    return _view(b, x, matrix), _flat(b, row, shape)


def _gather(op: Op, b: Builder, x: Value, *indices: Value) -> Value:
    return b.reshape(b.gather(*_as_rows(b, x, indices)), _shape_of(op, b, [x, *indices]))


@exact
def _scatter(op: Op, b: Builder, x: Value, updates: Value, *indices: Value) -> Value:
    matrix, rows = _as_rows(b, x, indices)
    updates = _view(b, updates, [*rows.shape, matrix.shape[1]])
    return b.reshape(b.emit(op, matrix, updates, rows), x.shape)


def _random(op: Op, b: Builder, sizes: Value) -> Value:
    return b.reshape(b.emit(op, b.vector([dims.product(b.sizes(sizes))])), sizes)


def _check(op: Op, b: Builder, holds: Value) -> tuple[Value, ...]:
    return b.apply(op, _flat(b, holds, holds.shape))


_ALONG_AN_AXIS = (ops.Concat, ops.Cumulate, ops.Argsort, ops.ArgReduce, ops.TopK)
_SPELLINGS: dict[type[Op], list[Callable[..., Any]]] = {
    **{kind: [_merge_alike_axes, _flatten] for kind in (Elementwise, ops.Cast, ops.Bitcast)},
    **{kind: [_along_axis] for kind in (*_ALONG_AN_AXIS, ops.Softmax, ops.LogSoftmax)},
    ops.Broadcast: [_broadcast],
    ops.Check: [_check],
    ops.Gather: [_gather],
    ops.Matmul: [_matmul],
    ops.Pad: [_pad],
    ops.RandomUniform: [_random],
    ops.Reduce: [_reduce],
    ops.Reverse: [_reverse],
    ops.Scatter: [_scatter],
    ops.Slice: [_slice],
    ops.Transpose: [_transpose_runs, _transpose_by_turns],
}


def on_fewer_axes(op: Op) -> list[Callable[..., Any]]:
    return next((spellings for kind, spellings in _SPELLINGS.items() if isinstance(op, kind)), [])
