"""Class probabilities from pairwise ones, by the second method of Wu, Lin and Weng.

It minimises ``p Q p`` over distributions ``p``, one coordinate at a time. The answer depends on
where the search stops, so the tolerance and the limit are onnxruntime's.
"""

from __future__ import annotations

import numpy as np

from ir import Builder, Value
from ir.core.combiner import MAX, SUM
from ir.core.dtypes import INT64
from ir.core.emitter import Emitter
from ir.ops.control import scan, while_loop

_TOLERANCE = 0.005
_MOST_SWEEPS = 100


def couple(b: Builder, pairwise: Value, classes: int) -> Value:
    """``pairwise`` has a column for each pair ``i < j``: the probability that ``i`` beats ``j``."""
    q = _quadratic_form(b, pairwise, classes)

    def unsettled(b: Emitter, p: Value) -> Value:
        worst = b.reduce(MAX, b.abs(_residuals(b, q, p)), [1], keepdims=True)
        return b.ge(worst, _TOLERANCE / classes)

    def descend(b: Emitter, p: Value, index: Value) -> list[Value]:
        curvature = b.take(b.take(q, index, 1), index, 1)
        change = b.unsqueeze(b.div(b.take(_residuals(b, q, p), index, 1), curvature), 1)
        moved = b.select(b.eq(b.iota(classes), index), b.add(p, change), p)
        return [b.div(moved, b.add(change, 1))]

    def sweep(b: Emitter, p: Value, _: Value) -> list[Value]:
        (better,) = scan(b, descend, [p], [b.iota(classes)])
        p = b.select(unsettled(b, p), better, p)
        return [p, b.reduce(MAX, unsettled(b, p), None)]

    uniform = b.full([pairwise.shape[0], classes], 1 / classes, pairwise.dtype)
    return while_loop(b, sweep, [uniform], b.constant(True), _MOST_SWEEPS)[0]


def _quadratic_form(b: Builder, pairwise: Value, classes: int) -> Value:
    first, second = np.triu_indices(classes, 1)
    columns = np.full((classes, classes), -1, INT64)
    columns[first, second], columns[second, first] = np.arange(2 * first.size).reshape(2, -1)
    either_way = b.pad(b.concat([pairwise, b.sub(1, pairwise)], 1), [0, 0], [0, 1])
    wins = b.take(either_way, b.constant(columns), 1)
    losses = b.transpose(wins, [0, 2, 1])
    diagonal = b.reduce(SUM, b.mul(losses, losses), [2], keepdims=True)
    return b.select(b.constant(columns < 0), diagonal, b.neg(b.mul(wins, losses)))


def _residuals(b: Emitter, q: Value, p: Value) -> Value:
    """``p Q p - Q p``, which is 0 at the optimum."""
    gradient = b.squeeze(b.matmul(q, b.unsqueeze(p, 2)), 2)
    return b.sub(b.reduce(SUM, b.mul(p, gradient), [1], keepdims=True), gradient)
