"""Attention, a few heads at a time, so that the scores never all exist at once."""

from __future__ import annotations

import numpy as np
from attrs import frozen

from ir.core.dtypes import Array
from ir.core.graph import Node, Value
from ir.ops.attention import Attention
from ir.ops.elementwise import Add, Div, Mul
from ir.ops.matmul import Matmul
from ir.ops.rules import common_shape
from ir.ops.windows import blocks
from ir.runtime.fast import chain
from ir.runtime.fast.builder import PlanBuilder, is_large_float
from ir.runtime.fast.memory import Fused, empty
from ir.runtime.fast.rows import LONGEST_ROW, RowSoftmax

_FEWEST_QUERIES = 256
"""BLAS packs the keys and values anew for each product, which must be long enough to repay that."""


@frozen
class BlockedAttention(Fused):
    """``softmax(scaling(query @ keys, scale) + bias) @ values``, on ``[batch, heads, ...]``.

    The result lies with the heads inside the queries, as the next projection reads it.
    """

    softmax: RowSoftmax
    scaling: np.ufunc

    def evaluate(
        self, query: Array, keys: Array, values: Array, scale: Array, bias: Array
    ) -> Array:
        result = self.if_finite(query, keys, values, scale, bias)
        if result is None:
            scores = self.scaling(Matmul().evaluate(query, keys), scale) + bias
            result = Matmul().evaluate(self.softmax.evaluate(scores), values)
        return result

    def if_finite(
        self, query: Array, keys: Array, values: Array, scale: Array, bias: Array
    ) -> Array | None:
        """It is the result that is divided by the total weight, and so it may overflow early."""
        (batch, heads, queries, _), count = query.shape, keys.shape[3]
        shape = batch, heads, queries, count
        stacks = {keys.shape[:2], values.shape[:2], shape[:2]}
        broadcasts = len(stacks) > 1 or common_shape(shape, bias.shape) != shape
        if broadcasts or 0 in shape or count > LONGEST_ROW:
            return None
        merged = empty((batch, queries, heads, values.shape[3]), query.dtype)
        result, is_biased, bias = merged.swapaxes(1, 2), bias.any(), np.broadcast_to(bias, shape)
        rows = max(2 * chain.CACHED // count, min(queries, _FEWEST_QUERIES))
        room = empty((2, min(rows, batch * heads * queries), count), query.dtype)
        totals = np.empty((batch, queries, heads, 1), query.dtype)
        for block in blocks(shape[:3], rows):
            part = query[block]
            flat, weights = room[:, : part[..., 0].size]
            scores = np.matmul(part, keys[block[:2]], flat.reshape(*part.shape[:3], count))
            if scale != 1:
                self.scaling(scores, scale, scores)
            if is_biased:
                scores += bias[block]
            sums = self.softmax.unnormalized(flat, weights)
            totals.swapaxes(1, 2)[block] = sums.reshape(*part.shape[:3], 1)
            np.matmul(weights.reshape(scores.shape), values[block[:2]], result[block])
        merged /= totals
        return result if np.isfinite(merged).all() else None


@frozen
class WholeAttention(Fused):
    """``plain``, by blocks if it can be."""

    plain: Attention

    def evaluate(self, query: Array, key: Array, value: Array, bias: Array) -> Array:
        one, blocked = np.ones((), query.dtype), BlockedAttention(RowSoftmax(), np.multiply)
        result = blocked.if_finite(query * self.plain.scale, key.swapaxes(2, 3), value, one, bias)
        return self.plain.evaluate(query, key, value, bias) if result is None else result


def whole(b: PlanBuilder, node: Node) -> Value | None:
    (query, key, *_), (y,), op = node.inputs, node.outputs, node.op
    assert isinstance(op, Attention)
    if not is_large_float(y) or op.softcap is not None or query.shape[1] != key.shape[1]:
        return None
    return b.place(WholeAttention(op), *node.inputs, type=y.type)


def spelled_out(b: PlanBuilder, node: Node) -> Value | None:
    (weights, values), (y,) = node.inputs, node.outputs
    softmax = weights.producer.op
    if not isinstance(softmax, RowSoftmax) or not b.is_read_once(weights):
        return None
    (scores,), bias, scale = weights.producer.inputs, None, None

    def is_step(value: Value, *kinds: type) -> bool:
        is_such = isinstance(value.producer.op, kinds) and value.type == weights.type
        return is_such and b.is_read_once(value)

    if is_step(scores, Add):
        terms = scores.producer.inputs
        scores, bias = terms if is_step(terms[0], Mul, Div, Matmul) else terms[::-1]
    scaling = np.divide if is_step(scores, Div) else np.multiply
    if is_step(scores, Mul, Div):
        scores, scale = scores.producer.inputs
    if not is_step(scores, Matmul) or (scale is not None and scale.type.shape != ()):
        return None
    operands = *scores.producer.inputs, values
    if any(len(x.type.shape or ()) != 4 for x in operands):
        return None
    op = BlockedAttention(softmax, scaling)
    neutral = b.constant(1, y.dtype), b.constant(0, y.dtype)
    return b.place(op, *operands, scale or neutral[0], bias or neutral[1], type=y.type)
