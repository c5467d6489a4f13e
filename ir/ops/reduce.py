"""Ops that combine, or order, the elements along axes."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from attrs import evolve, frozen

from ir.core import dims
from ir.core.axes import check_axes, normalize_axes
from ir.core.combiner import MAX, MIN, PROD, SUM, Combiner
from ir.core.dims import Size
from ir.core.dtypes import BOOL, FLOATS, INT32, INT64, STRING, SUB_BYTE_INTEGERS, Array, DType
from ir.core.emitter import Emitter
from ir.core.graph import Value
from ir.core.op import Composite, Op, exact, from_types
from ir.core.types import Shape, TensorType, Type
from ir.ops.batching import batch_along_axes, batch_reduction
from ir.ops.fallbacks import loops
from ir.ops.fallbacks.arithmetic import mirrored
from ir.ops.rules import common_dtype, element_count, replaced


def _reduced_shape(
    shape: Shape | None, axes: tuple[int, ...] | None, keepdims: bool
) -> Shape | None:
    if shape is None:
        return () if axes is None and not keepdims else None
    axes = normalize_axes(range(len(shape)) if axes is None else axes, len(shape))
    return tuple(1 if i in axes else d for i, d in enumerate(shape) if keepdims or i not in axes)


def _simplified(op: Reduce | Mean, b: Emitter, x: Value) -> Value | None:
    """A pass may have found the rank since the op was made."""
    if op.axes and min(op.axes) < 0 and x.type.shape is not None:
        return b.emit(evolve(op, axes=tuple(sorted(normalize_axes(op.axes, x.rank)))), x)
    if op.axes is None and x.type.shape is not None:
        return b.emit(evolve(op, axes=tuple(range(x.rank))), x)
    return x if op.axes == () else None


def combine(combiner: Combiner, x: Array, axes: tuple[int, ...] | None, keepdims: bool) -> Array:
    # NumPy adds pairwise only along a contiguous axis; elsewhere float32 sums would drift.
    drifts = combiner is SUM and x.dtype == np.float32 and not _sums_pairwise(x, axes)
    combined = combiner.ufunc.reduce(
        x,
        axes,
        dtype=np.float64 if drifts else _native(x.dtype),
        keepdims=keepdims,
        initial=combiner.identity(x.dtype),
    )
    return np.asarray(combined, x.dtype)


def _native(dtype: DType) -> DType:
    """NumPy has no maximum of 2-bit and 4-bit integers."""
    return np.dtype(np.int8) if dtype in SUB_BYTE_INTEGERS else dtype


def _sums_pairwise(x: Array, axes: tuple[int, ...] | None) -> bool:
    trailing = axes is None or axes == tuple(range(x.ndim - len(axes), x.ndim))
    return trailing and x.flags.c_contiguous


@frozen
class Reduce(Op):
    """Combine the elements along ``axes``, which are dropped or, with ``keepdims``, left as 1.

    ``combiner`` is ``sum``, ``prod``, ``max`` or ``min``; bools take only the last two. The dtype
    stays, and a NaN spreads. An empty set gives the identity: 0, 1, or the dtype's least or
    greatest value, which for floats is infinite.

    Only if the rank is unknown may an axis be negative, or ``axes`` be None, for all of them.
    """

    widens = True

    combiner: Combiner
    axes: tuple[int, ...] | None
    keepdims: bool = False

    @from_types
    def infer(self, b: Emitter, x: Value) -> Type:
        dtype = common_dtype(x, among=self.combiner.accepts)
        return TensorType(dtype, _reduced_shape(x.tensor.shape, self.axes, self.keepdims))

    def evaluate(self, x: Array) -> Array:
        return combine(self.combiner, x, self.axes, self.keepdims)

    def simplify(self, b: Emitter, x: Value) -> Value | None:
        return _simplified(self, b, x)

    def evaluate_symbolic(self, x: Array) -> Any:
        if x.size == 0:
            return None
        extreme = {MAX: dims.maximum, MIN: dims.minimum}.get(self.combiner)
        merge = np.frompyfunc(extreme, 2, 1) if extreme else self.combiner.ufunc
        axes = tuple(range(x.ndim)) if self.axes is None else self.axes
        for axis in axes:
            x = merge.reduce(x, axis, keepdims=True)
        return x if self.keepdims else x.squeeze(axes)

    def flops(self, operands: Sequence[Value], results: Sequence[Value]) -> Size:
        return element_count(operands[0])

    batch = batch_reduction

    def in_integers(self, b: Emitter, x: Value) -> Value | None:
        """On bools, "all" is that none is false."""
        if x.dtype != BOOL:
            return None
        counts = b.cast(x if self.combiner is MAX else b.not_(x), INT32)
        found = b.reduce(MAX, counts, self.axes, self.keepdims)
        return b.lt(0, found) if self.combiner is MAX else b.lt(found, 1)

    def by_opposite(self, b: Emitter, x: Value) -> Value | None:
        if (opposite := {MAX: MIN, MIN: MAX}.get(self.combiner)) is None:
            return None
        return mirrored(b, b.reduce(opposite, mirrored(b, x), self.axes, self.keepdims))

    def along_last_axis(self, b: Emitter, x: Value) -> Value | None:
        if self.axes == (x.rank - 1,):
            return None
        rows = b.move_axis(self._merged_first(b, x), 0, -1)
        return self._shaped(b, x, b.reduce(self.combiner, rows, [-1], self.keepdims))

    @exact
    def with_other_keepdims(self, b: Emitter, x: Value) -> Value:
        return self._shaped(b, x, b.reduce(self.combiner, x, self.axes, not self.keepdims))

    def by_cumulate(self, b: Emitter, x: Value) -> Value:
        items = self._merged_first(b, x)
        start = b.full([1, *items.shape[1:]], self.combiner.identity(x.dtype), x.dtype)
        totals = b.cumulate(self.combiner, b.concat([start, items], 0), 0)
        return self._shaped(b, x, b.slice(totals, 0, items.shape[0], 1))

    def _merged_first(self, b: Emitter, x: Value) -> Value:
        """The reduced axes as one, ahead of the others."""
        gone = range(x.rank) if self.axes is None else self.axes
        x = b.transpose(x, [*gone, *(axis for axis in range(x.rank) if axis not in gone)])
        return b.reshape(x, [dims.product(x.shape[: len(gone)]), *x.shape[len(gone) :]])

    def _shaped(self, b: Emitter, x: Value, result: Value) -> Value:
        return b.reshape(result, _reduced_shape(x.shape, self.axes, self.keepdims) or ())

    forms = (in_integers, by_opposite, along_last_axis, with_other_keepdims)
    fallbacks = (by_cumulate,)


@frozen
class Mean(Composite):
    """The mean of floats along ``axes``, which are as in ``reduce``. An empty set gives NaN."""

    widens = True

    axes: tuple[int, ...] | None
    keepdims: bool = False

    @from_types
    def infer(self, b: Emitter, x: Value) -> Type:
        dtype = common_dtype(x, among=FLOATS)
        return TensorType(dtype, _reduced_shape(x.tensor.shape, self.axes, self.keepdims))

    def evaluate(self, x: Array) -> Any:
        sums = combine(SUM, x, self.axes, self.keepdims)
        return sums / (x.size // max(sums.size, 1))

    def simplify(self, b: Emitter, x: Value) -> Value | None:
        return _simplified(self, b, x)

    def decompose(self, b: Emitter, x: Value) -> Value:
        sums = b.reduce(SUM, x, self.axes, self.keepdims)
        return b.div(sums, b.cast(b.count(x, self.axes), x.dtype))

    def flops(self, operands: Sequence[Value], results: Sequence[Value]) -> Size:
        return element_count(operands[0])

    batch = batch_reduction


@frozen
class ArgReduce(Op):
    """The int64 index of the first greatest (``max``) or least (``min``) element along ``axis``.

    The axis is dropped, and is never empty. If there is a NaN, the first NaN wins either way.
    """

    widens = True

    combiner: Combiner
    axis: int

    def infer(self, b: Emitter, x: Value) -> Type:
        check_axes([self.axis], x.rank)
        b.require(dims.at_most(1, x.shape[self.axis]), "an empty axis has no extreme element")
        return TensorType(INT64, replaced(x.shape, self.axis))

    def evaluate(self, x: Array) -> Any:
        return {MAX: x.argmax, MIN: x.argmin}[self.combiner](self.axis).astype(INT64, copy=False)

    def flops(self, operands: Sequence[Value], results: Sequence[Value]) -> Size:
        return element_count(operands[0])

    batch = batch_reduction

    def by_reduce(self, b: Emitter, x: Value) -> Value:
        is_best = b.eq(x, b.reduce(self.combiner, x, [self.axis], keepdims=True))
        if x.dtype in FLOATS:
            is_best = b.select(b.eq(x, x), is_best, True)
        length = x.shape[self.axis]
        places = b.select(is_best, b.positions(length, self.axis, x.rank), length)
        return b.reduce(MIN, places, [self.axis])

    fallbacks = (by_reduce,)


@frozen
class Cumulate(Op):
    """Each element combined with all those before it along ``axis``, as in ``reduce``."""

    widens = True

    combiner: Combiner
    axis: int

    def infer(self, b: Emitter, x: Value) -> Type:
        check_axes([self.axis], x.rank)
        return TensorType(common_dtype(x, among=self.combiner.accepts), x.shape)

    def evaluate(self, x: Array) -> Array:
        return self.combiner.ufunc.accumulate(x, self.axis, dtype=_native(x.dtype))

    def flops(self, operands: Sequence[Value], results: Sequence[Value]) -> Size:
        return element_count(operands[0])

    batch = batch_along_axes

    def by_doubling(self, b: Emitter, x: Value) -> Value | None:
        if self.combiner is PROD and x.dtype in FLOATS:
            return None  # a run of factors may overflow, though no running product does
        totals = loops.totals_by_doubling(b, self.combiner, b.move_axis(x, self.axis, 0))
        return b.move_axis(totals, 0, self.axis)

    def in_turn(self, b: Emitter, x: Value) -> Value:
        totals = loops.totals_in_turn(b, self.combiner, b.move_axis(x, self.axis, 0))
        return b.move_axis(totals, 0, self.axis)

    fallbacks = (by_doubling, in_turn)


@frozen
class Argsort(Op):
    """The int64 indices that sort ``axis`` upwards.

    Ties keep their order, -0 ties with 0, and NaN comes last. Strings sort by code point.
    """

    widens = True

    axis: int

    def infer(self, b: Emitter, x: Value) -> Type:
        check_axes([self.axis], x.rank)
        return TensorType(INT64, x.shape)

    def evaluate(self, x: Array) -> Array:
        before, (length, *after) = x.shape[: self.axis], x.shape[self.axis :]
        columns = x.reshape(math.prod(before), length, math.prod(after))  # NumPy sorts few axes
        return np.argsort(columns, 1, kind="stable").astype(INT64, copy=False).reshape(x.shape)

    def flops(self, operands: Sequence[Value], results: Sequence[Value]) -> Size:
        """A symbolic length counts as 1024 in the logarithm."""
        length = operands[0].shape[self.axis]
        return element_count(operands[0]) * (length.bit_length() if isinstance(length, int) else 11)

    batch = batch_along_axes

    def by_network(self, b: Emitter, x: Value) -> Value | None:
        if x.dtype == STRING:
            return None
        return b.move_axis(loops.sorting_order(b, b.move_axis(x, self.axis, 0)), 0, self.axis)

    fallbacks = (by_network,)
