"""Attention, and the rotary embedding of positions."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from attrs import frozen

from ir.core import dims
from ir.core.combiner import MAX
from ir.core.dims import Size
from ir.core.dtypes import FLOATS, Array
from ir.core.emitter import Emitter
from ir.core.graph import Value
from ir.core.op import Composite
from ir.core.types import TensorType, Type
from ir.ops.batching import Batched, all_shared, merged_unless_broadcast
from ir.ops.rules import (
    common_dtype,
    element_count,
    require_broadcast,
    require_rank,
    require_shape,
    with_rank,
)
from ir.ops.softmax import Softmax


class Scores(NamedTuple):
    """The steps from queries and keys to weights, each ``[batch, heads, queries, keys]``."""

    scaled: Value
    capped: Value
    biased: Value
    weights: Value


@frozen
class Attention(Composite):
    """``softmax(cap(scale * query @ key.T) + bias) @ value``.

    ``query``, ``key`` and ``value`` are ``[batch, heads, length, size]``; a run of consecutive
    query heads may share one head of keys and values. ``bias`` broadcasts to ``[batch, heads,
    queries, keys]``, and a query whose biases are all ``-inf`` gives zeros. ``cap(x)`` is
    ``softcap * tanh(x / softcap)``, or ``x`` if ``softcap`` is None.
    """

    widens = True

    scale: float
    softcap: float | None = None

    def infer(self, b: Emitter, query: Value, key: Value, value: Value, bias: Value) -> Type:
        for operand, what in ((query, "the query"), (key, "the key"), (value, "the value")):
            require_rank(operand, what, 4, 4)
        (batch, heads, queries, size), (_, shared, keys, _) = query.shape, key.shape
        require_shape(b, key.shape, (batch, shared, keys, size), "the key")
        require_shape(b, value.shape, (batch, shared, keys, value.shape[3]), "the value")
        if heads != shared:
            reason = f"{heads} query heads must be a multiple of {shared} key heads"
            b.require(dims.at_most(1, shared), reason)
            b.require(dims.equal(heads % shared, 0), reason)
        require_broadcast(b, bias.shape, (batch, heads, queries, keys), "the mask")
        dtype = common_dtype(query, key, value, bias, among=FLOATS)
        return TensorType(dtype, (batch, heads, queries, value.shape[3]))

    def evaluate(self, query: Array, key: Array, value: Array, bias: Array) -> Any:
        scores = _shared_product(query * self.scale, key.swapaxes(2, 3))
        if self.softcap is not None:
            scores = self.softcap * np.tanh(scores / self.softcap)
        if bias.any():
            scores += bias
        weights = Softmax(3).evaluate(scores)
        blind = np.atleast_1d(bias).max(-1, keepdims=True, initial=-np.inf) == -np.inf
        return _shared_product(np.where(blind, 0, weights) if blind.any() else weights, value)

    def decompose(self, b: Emitter, query: Value, key: Value, value: Value, bias: Value) -> Value:
        return shared_product(b, self.scores(b, query, key, bias).weights, value)

    def scores(self, b: Emitter, query: Value, key: Value, bias: Value) -> Scores:
        query = query if self.scale == 1 else b.mul(query, self.scale)
        scaled = capped = shared_product(b, query, b.move_axis(key, 2, 3))
        if self.softcap is not None:
            capped = b.mul(b.tanh(b.div(scaled, self.softcap)), self.softcap)
        if bias.constant is not None and not bias.constant.any():
            return Scores(scaled, capped, capped, b.emit(Softmax(3), capped))
        biased = b.add(capped, bias)
        peak = b.reduce(MAX, b.reshape(bias, with_rank(bias.shape, 4)), [3], True)
        weights = b.select(b.eq(peak, -np.inf), 0, b.emit(Softmax(3), biased))
        return Scores(scaled, capped, biased, weights)

    def flops(self, operands: Sequence[Value], results: Sequence[Value]) -> Size:
        query, key = operands[:2]
        return 2 * (element_count(query) + element_count(results[0])) * key.shape[2]

    def batch(self, b: Emitter, *operands: Batched) -> Batched:
        *inputs, bias = operands
        length = inputs[0].shape[0]
        mask = merged_unless_broadcast(b, bias, 4, length)
        return Batched(b.emit(self, *(x.joined(b, 0) for x in inputs), mask), bias.count, 0, length)


def shared_product(b: Emitter, x: Value, y: Value) -> Value:
    """A product for each head. The heads of ``x`` that share one of ``y`` are stacked as rows."""
    (batch, heads, rows, inner), shared = x.shape, y.shape[1]
    if heads == shared:
        return b.matmul(x, y)
    stacked = b.reshape(x, [batch, shared, heads // shared * rows, inner])
    return b.reshape(b.matmul(stacked, y), [batch, heads, rows, y.shape[3]])


def _shared_product(x: Array, y: Array) -> Any:
    (batch, heads, rows, inner), shared = x.shape, y.shape[1]
    stacked = x.reshape(batch, shared, heads // max(shared, 1) * rows, inner)
    return np.matmul(stacked, y).reshape(batch, heads, rows, y.shape[3])


@frozen
class Rotary(Composite):
    """Rotate pairs of features of ``x``, which is ``[batch, heads, length, size]``.

    ``cos`` and ``sin`` are ``[batch or 1, length or 1, n]``. Feature ``i`` is paired with ``i + n``
    or, if ``interleaved``, ``2i`` with ``2i + 1``. The features from ``2n`` on stay as they are.
    """

    widens = True

    interleaved: bool = False

    def infer(self, b: Emitter, x: Value, cos: Value, sin: Value) -> Type:
        require_rank(x, "the input", 4, 4)
        require_rank(cos, "the table of cosines", 3, 3)
        require_shape(b, sin.shape, cos.shape, "the table of sines")
        (batch, _, length, size), pairs = x.shape, cos.shape[2]
        require_broadcast(b, cos.shape, (batch, length, pairs), "the table of cosines")
        b.require(dims.at_most(2 * pairs, size), f"{pairs} pairs must fit in a head of size {size}")
        return TensorType(common_dtype(x, cos, sin, among=FLOATS), x.shape)

    def evaluate(self, x: Array, cos: Array, sin: Array) -> Array:
        cos, sin, n = cos[:, None], sin[:, None], cos.shape[2]
        first = np.s_[..., 0 : 2 * n : 2] if self.interleaved else np.s_[..., :n]
        second = np.s_[..., 1 : 2 * n : 2] if self.interleaved else np.s_[..., n : 2 * n]
        y = x.copy()
        y[first] = x[first] * cos - x[second] * sin
        y[second] = x[first] * sin + x[second] * cos
        return y

    def decompose(self, b: Emitter, x: Value, cos: Value, sin: Value) -> Value:
        cos, sin, n = b.unsqueeze(cos, 1), b.unsqueeze(sin, 1), cos.shape[2]
        partner, step, pair_axis = (1, 2, 4) if self.interleaved else (n, 1, 3)
        first, second = (b.slice(x, 3, start, n, step) for start in (0, partner))
        real = b.sub(b.mul(first, cos), b.mul(second, sin))
        imaginary = b.add(b.mul(first, sin), b.mul(second, cos))
        rotated = b.reshape(b.stack([real, imaginary], pair_axis), [*x.shape[:3], 2 * n])
        rest = b.simplify(x.shape[3] - 2 * n)
        return rotated if rest == 0 else b.concat([rotated, b.slice(x, 3, 2 * n, rest)], 3)

    def flops(self, operands: Sequence[Value], results: Sequence[Value]) -> Size:
        return 6 * dims.product(operands[0].shape[:3]) * operands[1].shape[2]

    def batch(self, b: Emitter, x: Batched, *tables: Batched) -> Batched:
        if not all_shared(*tables):
            tables = tuple(table.apart(b, 0) for table in tables)
        cos, sin = (merged_unless_broadcast(b, table, 3, x.shape[0]) for table in tables)
        return Batched(b.emit(self, x.joined(b, 0), cos, sin), x.count, 0, x.shape[0])
