"""Integers that count the rows, as indices into a whole batch do, and the limits of indices."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any

import numpy as np
from attrs import frozen

from ir import ops
from ir.core import dims
from ir.core.dims import Size
from ir.core.dtypes import BOOL, INDICES, Array
from ir.core.emitter import Emitter
from ir.core.graph import Value
from ir.core.op import Op
from ir.core.types import Shape
from ir.ops.rules import replaced

_LARGEST = 2**31 - 1  # past which an index may have wrapped
_MOST_COLUMNS = 16


@frozen
class Span:
    """Row ``r`` holds one row's value plus ``r * step``. That value lies within ``limits``."""

    limits: tuple[Size, Size] | None = None
    step: Size = 0


def spans_of(span: Span) -> Array:
    """Spans are kept in an array that broadcasts to the value, since columns of indices differ."""
    return np.array(span, object)


UNKNOWN = spans_of(Span())


class _LostStepError(Exception):
    """The result differs between the rows by no fixed step."""


def counts_rows(spans: Array) -> bool:
    return any(span.step != 0 for span in spans.ravel())


def within(low: Size, high: Size, step: Size = 0) -> Span:
    is_wild = any(isinstance(n, int) and abs(n) > _LARGEST for n in (low, high))
    return Span(None if is_wild else (low, high), step)


def of_numbers(sample: Array, step: Size = 0) -> Array:
    """For a tensor of integers or formulas."""
    if not sample.size:
        return spans_of(Span(None, step))
    if sample.dtype != object:
        return spans_of(within(int(sample.min()), int(sample.max()), step))
    formulas = list(sample.ravel())
    return spans_of(within(reduce(dims.minimum, formulas), reduce(dims.maximum, formulas), step))


def stays_in_row(b: Emitter, spans: Array, length: Size) -> bool:
    """Whether each row's indices point into its own part of a table, which has that length."""
    return all(
        span.step == length
        and span.limits is not None
        and b.decide(dims.at_most(0, span.limits[0]))
        and b.decide(dims.less(span.limits[1], length))
        for span in spans.ravel()
    )


def follow(
    b: Emitter, op: Op, operands: Sequence[Value], spans: Sequence[Array], result: Value
) -> Array | None:
    """The spans of an op's result, or None if it turns a row's number into something else."""
    try:
        found = _followed(b, op, operands, spans, result) if result.dtype in INDICES else None
    except _LostStepError:
        return None
    if found is not None:
        return np.asarray(found, object)
    if any(map(counts_rows, spans)):
        return None
    return spans_of(_produced(op, operands, spans)) if result.dtype in INDICES else UNKNOWN


def _produced(op: Op, operands: Sequence[Value], spans: Sequence[Array]) -> Span:
    """The limits that an op sets by itself."""
    match op:
        case ops.ArgReduce() | ops.Argsort():
            return within(0, operands[0].shape[op.axis] - 1)
        case ops.TopK() if operands[0].dtype not in INDICES:
            return within(0, operands[0].shape[op.axis] - 1)
        case ops.Nonzero():
            return within(0, operands[0].shape[0] - 1)
        case ops.Cast() if operands[0].dtype == BOOL:
            return within(0, 1)
        case ops.Mod():
            limits = _hull(spans[1]).limits
            if limits and isinstance(limits[0], int) and limits[0] > 0:
                return within(0, limits[1] - 1)
    return Span()


def _followed(
    b: Emitter, op: Op, operands: Sequence[Value], spans: Sequence[Array], result: Value
) -> Any:
    def each(combine: Callable[..., Span], *arrays: Array) -> Any:
        return np.frompyfunc(combine, len(arrays), 1)(*arrays)

    if result.type.shape is None or any(x.type.shape is None for x in operands):
        return None
    match op:
        case ops.Add():
            return each(_sum, *spans)
        case ops.Sub():
            return each(lambda x, y: _sum(x, _scaled(y, -1)), *spans)
        case ops.Mul():
            return each(lambda x, y: _product(b, x, y), *spans)
        case ops.Min() | ops.Max():
            pick = dims.minimum if isinstance(op, ops.Min) else dims.maximum
            return each(lambda x, y: _extreme(pick, x, y), *spans)
        case ops.Select():
            return each(_either, *spans[1:])
        case ops.Cast() if operands[0].dtype in INDICES:
            return spans[0]
        case ops.Concat():
            return _joined(op.axis, operands, spans)
        case _ if op.only_moves or isinstance(op, ops.Gather | ops.TakeAlong):
            if not any(map(counts_rows, spans[1:])):
                return _moved(op, operands, spans[0], result.shape)
    return None


def _moved(op: Op, operands: Sequence[Value], spans: Array, shape: Shape) -> Any:
    x = operands[0]
    if spans.size == 1:
        return spans.reshape(())
    spans = np.expand_dims(spans, tuple(range(x.rank - spans.ndim)))
    numbers = [operand.constant for operand in operands[1:]]
    match op, numbers:
        case ops.Transpose() as op, _:
            return op.evaluate(spans)
        case ops.Broadcast(), _:
            return spans
        case ops.Reshape(), _ if _without_units(x.shape) == _without_units(shape):
            kept = (n for n, size in zip(spans.shape, x.shape, strict=True) if size != 1)
            return spans.reshape([1 if size == 1 else next(kept) for size in shape])
        case ops.Slice() as op, [np.ndarray() as starts, np.ndarray() as sizes]:
            if all(spans.shape[axis] == x.shape[axis] for axis in op.axes):
                return op.evaluate(spans, starts, sizes)
        case ops.Take() as op, [np.ndarray() as index] if spans.shape[op.axis] > 1:
            if index.ndim == 0 and -spans.shape[op.axis] <= index < spans.shape[op.axis]:
                return op.evaluate(spans, index)
    return _hull(spans)


def _joined(axis: int, parts: Sequence[Value], spans: Sequence[Array]) -> Any:
    hulls, lengths = list(map(_hull, spans)), [part.shape[axis] for part in parts]
    total = dims.total(lengths)
    if not isinstance(total, int) or not 0 < total <= _MOST_COLUMNS:
        return reduce(_either, hulls)
    columns = np.repeat(np.array(hulls, object), np.array(lengths))
    return columns.reshape(replaced([1] * parts[0].rank, axis, total))


def _without_units(shape: Shape) -> list[Size]:
    return [size for size in shape if size != 1]


def _hull(spans: Array) -> Span:
    return reduce(_either, spans.ravel()) if spans.size else Span()


def _either(x: Span, y: Span) -> Span:
    low, high = _extreme(dims.minimum, x, y), _extreme(dims.maximum, x, y)
    return Span(low.limits and high.limits and (low.limits[0], high.limits[1]), x.step)


def _extreme(pick: Callable[[Size, Size], Size], x: Span, y: Span) -> Span:
    if x.step != y.step:
        raise _LostStepError
    if not (x.limits and y.limits):
        return Span(None, x.step)
    return within(pick(x.limits[0], y.limits[0]), pick(x.limits[1], y.limits[1]), x.step)


def _sum(x: Span, y: Span) -> Span:
    if not (x.limits and y.limits):
        return Span(None, x.step + y.step)
    return within(x.limits[0] + y.limits[0], x.limits[1] + y.limits[1], x.step + y.step)


def _scaled(x: Span, factor: Size) -> Span:
    if not x.limits:
        return Span(None, x.step * factor)
    low, high = x.limits[::-1] if factor == -1 else x.limits
    return within(low * factor, high * factor, x.step * factor)


def _product(b: Emitter, x: Span, y: Span) -> Span:
    for one, other in ((x, y), (y, x)):
        low, high = other.limits or (0, None)
        if other.step == 0 and low == high and b.decide(dims.at_most(0, low)):
            return _scaled(one, low)
    if x.step != 0 or y.step != 0:
        raise _LostStepError
    return Span()
