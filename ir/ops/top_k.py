"""The greatest or least elements along an axis."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np
from attrs import frozen

from ir.core import dims
from ir.core.axes import check_axes
from ir.core.dims import Size
from ir.core.dtypes import FLOATS, INT64, NUMBERS, Array
from ir.core.emitter import Emitter
from ir.core.graph import Value
from ir.core.op import Composite
from ir.core.types import TensorType, Type
from ir.ops.batching import batch_along_axes
from ir.ops.index import TakeAlong
from ir.ops.rules import common_dtype, element_count, replaced

_SORTED_WHOLE = 64  # a row this short is quicker to sort than to select from


@frozen
class TopK(Composite):
    """The ``k`` largest or smallest elements along ``axis``, best first, and their indices.

    ``k`` is an int64 scalar. Of equal elements the earlier comes first; NaN is the largest of all.
    """

    size_operands = (1,)
    widens = True

    axis: int
    largest: bool

    def infer(self, b: Emitter, x: Value, k: Value) -> tuple[Type, ...]:
        check_axes([self.axis], x.rank)
        count, length = b.size(k), x.shape[self.axis]
        b.require(dims.at_most(0, count), "k cannot be negative")
        b.require(dims.at_most(count, length), f"k cannot exceed axis {self.axis} of {x.type}")
        shape = replaced(x.shape, self.axis, count)
        return TensorType(common_dtype(x, among=NUMBERS), shape), TensorType(INT64, shape)

    def evaluate(self, x: Array, k: Array) -> tuple[Array, Array]:
        moved, count = np.moveaxis(x, self.axis, -1), k.item()
        rows = moved.reshape(math.prod(moved.shape[:-1]), moved.shape[-1])
        if rows.shape[-1] <= _SORTED_WHOLE or count == 0 or np.isnan(rows).any():
            best = self._ranking(rows)[..., :count]
        else:
            chosen = self._selection(rows, count)
            order = self._ranking(np.take_along_axis(rows, chosen, -1))
            best = np.take_along_axis(chosen, order, -1)

        def in_place(found: Array) -> Array:
            return np.moveaxis(found.reshape(*moved.shape[:-1], best.shape[1]), -1, self.axis)

        return in_place(np.take_along_axis(rows, best, -1)), in_place(
            best.astype(INT64, copy=False)
        )

    def _ranking(self, rows: Array) -> Array:
        if not self.largest:
            return np.argsort(rows, kind="stable")
        mirrored: Array = rows.shape[-1] - 1 - np.argsort(rows[..., ::-1], kind="stable")
        return mirrored[..., ::-1]

    def _selection(self, rows: Array, count: int) -> Array:
        """Where the best elements of each row are, from left to right, in linear time."""
        if self.largest:
            rows = -rows if rows.dtype in FLOATS else ~rows
        worst = np.partition(rows, count - 1)[..., count - 1 : count]
        taken = rows <= worst
        surplus = taken.sum(-1, keepdims=True) - count
        if surplus.any():
            tied = rows == worst
            taken &= ~tied | (tied[..., ::-1].cumsum(-1)[..., ::-1] > surplus)
        places: Array = np.flatnonzero(taken) % rows.shape[-1]
        return places.reshape(*rows.shape[:-1], count)

    def decompose(self, b: Emitter, x: Value, k: Value) -> tuple[Value, Value]:
        axis = self.axis
        if self.largest:
            # Negation would overflow integers and misplace NaN, so the order is mirrored.
            mirrored = b.reverse(b.argsort(b.reverse(x, axis), axis), axis)
            ranking = b.sub(x.shape[axis] - 1, mirrored)
        else:
            ranking = b.argsort(x, axis)
        best = b.slice(ranking, axis, 0, b.size(k))
        return b.emit(TakeAlong(axis), x, best), best

    def flops(self, operands: Sequence[Value], results: Sequence[Value]) -> Size:
        return element_count(operands[0])

    batch = batch_along_axes
