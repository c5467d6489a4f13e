"""Ops along the last axis. NumPy's reductions are slow on short rows, and dot products are not."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
from attrs import frozen

from ir.core.dtypes import Array
from ir.core.graph import Node, Value
from ir.ops.elementwise import Eq, Mul, Not, Select
from ir.ops.normalization import Normalize, RmsNorm
from ir.ops.reduce import Mean
from ir.ops.softmax import Softmax
from ir.passes import patterns
from ir.passes.patterns import match, op
from ir.runtime.fast import chain
from ir.runtime.fast.builder import PlanBuilder, is_large_float
from ir.runtime.fast.memory import Fused, empty

LONGEST_ROW = 8192
"""In a longer row a dot product drifts more than NumPy's pairwise sum does."""

_LEAST_TOTAL = 2.0**-23
"""Divided by this, what ``exp`` lost to underflow is still less than any normal float."""

_X, _FILL = patterns.Any(), patterns.Number()
_MEAN_SQUARE = op(Mean, op(Mul, _X, _X))


def _has_short_rows(x: Array) -> bool:
    return x.size > 0 and x.shape[-1] <= LONGEST_ROW and x.strides[-1] == x.itemsize


def _row_blocks(x: Array, result: Array) -> Iterator[tuple[Array, Array]]:
    rows, out = x.reshape(-1, x.shape[-1]), result.reshape(-1, x.shape[-1])
    step = max(1, chain.CACHED // 2 // x.shape[-1])
    for start in range(0, len(rows), step):
        yield rows[start : start + step], out[start : start + step]


def _sums(x: Array, weights: Array | None = None) -> Any:
    """Unlike one matrix-vector product, a dot product for each row gives equal rows equal sums."""
    return np.vecdot(x, np.ones(x.shape[-1], x.dtype) if weights is None else weights)[..., None]


@frozen
class RowMean(Fused):
    """The mean of each row, or of its squares."""

    squares: bool
    keepdims: bool

    def evaluate(self, x: Array) -> Any:
        if not _has_short_rows(x):
            return Mean((x.ndim - 1,), self.keepdims).evaluate(x * x if self.squares else x)
        means = _sums(x, x if self.squares else None) / x.shape[-1]
        return means if self.keepdims else means[..., 0]


def mean(b: PlanBuilder, node: Node) -> Value | None:
    (x,), plain = node.inputs, node.op
    assert isinstance(plain, Mean)
    if not is_large_float(x) or plain.axes != (x.rank - 1,):
        return None
    found = isinstance(x.producer.op, Mul) and match(node, _MEAN_SQUARE, exclusive=True)
    operand, squares = (found[_X], True) if found else (x, False)
    return b.place(RowMean(squares, plain.keepdims), operand, type=node.outputs[0].type)


@frozen
class RowNorm(Fused):
    """``plain`` over the last axis, with vectors for its scale and any bias."""

    plain: Normalize | RmsNorm

    def evaluate(self, x: Array, scale: Array, *bias: Array) -> Any:
        if not _has_short_rows(x):
            return self.plain.evaluate(x, scale, *bias)
        result, width = empty(x.shape, x.dtype), x.shape[-1]
        for rows, out in _row_blocks(x, result):
            if isinstance(self.plain, Normalize):
                rows = np.subtract(rows, _sums(rows) / width, out)
            np.multiply(rows, 1 / np.sqrt(_sums(rows, rows) / width + self.plain.epsilon), out)
            out *= scale
            if bias:
                out += bias[0]
        return result


def normalize(b: PlanBuilder, node: Node) -> Value | None:
    (x, *affine), plain = node.inputs, node.op
    assert isinstance(plain, Normalize | RmsNorm)
    if not is_large_float(x) or plain.axis != x.rank - 1 or any(v.rank > 1 for v in affine):
        return None
    return b.place(RowNorm(plain), *node.inputs, type=x.type)


@frozen
class RowSoftmax(Fused):
    """Softmax of each row. The peak is subtracted only in rows where ``exp`` leaves its range."""

    nan_to: float | None = None

    def evaluate(self, x: Array) -> Any:
        if not _has_short_rows(x):
            return self._by_definition(x)
        result = empty(x.shape, x.dtype)
        for rows, out in _row_blocks(x, result):
            out /= self.unnormalized(rows, out)
        return result

    def unnormalized(self, rows: Array, out: Array) -> Any:
        """Fill ``out`` with a multiple of each row's softmax, and return the factors."""
        totals = _sums(np.exp(rows, out))
        sound = (totals >= _LEAST_TOTAL) & (totals < np.inf)
        if not sound.all():
            redone = np.flatnonzero(~sound)
            out[redone], totals[redone] = self._by_definition(rows[redone]), 1
        return totals

    def _by_definition(self, x: Array) -> Any:
        result = Softmax(x.ndim - 1).evaluate(x)
        if self.nan_to is not None:
            result[np.isnan(result)] = self.nan_to
        return result


def softmax(b: PlanBuilder, node: Node) -> Value | None:
    (x,) = node.inputs
    is_of_rows = is_large_float(x) and node.op == Softmax(x.rank - 1)
    return b.place(RowSoftmax(), x, type=x.type) if is_of_rows else None


def softmax_without_nan(b: PlanBuilder, node: Node) -> Value | None:
    """``select(p != p, number, p)``, which is how exporters clear the rows that are all masked."""
    p = op(RowSoftmax, _X, nan_to=None)
    found = match(node, op(Select, op(Not, op(Eq, p, p)), _FILL, p), exclusive=True)
    if not found or found[p].type != node.outputs[0].type:
        return None
    return b.place(RowSoftmax(found.number(_FILL)), found[_X], type=found[p].type)
