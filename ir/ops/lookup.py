"""Finding values in a table of keys."""

from __future__ import annotations

import numpy as np

from ir.core import dims
from ir.core.combiner import MAX
from ir.core.dtypes import FLOATS, INT64, STRING, Array
from ir.core.emitter import Emitter
from ir.core.graph import Value
from ir.core.op import Composite
from ir.core.types import TensorType, Type
from ir.ops.batching import Batched
from ir.ops.control import scan
from ir.ops.rules import common_dtype, require_rank

_KEYS_AT_ONCE = 128


class Lookup(Composite):
    """For each element of the second operand, its last position in a vector of keys, or -1.

    The keys have any dtype, and NaN matches NaN.
    """

    widens = True

    def infer(self, b: Emitter, keys: Value, x: Value) -> Type:
        require_rank(keys, "the table of keys", 1, 1)
        common_dtype(keys, x)
        return TensorType(INT64, x.tensor.shape)

    def evaluate(self, keys: Array, x: Array) -> Array:
        if keys.dtype == STRING or keys.size == 0:
            positions = dict(zip(keys.tolist(), range(keys.size), strict=True))
            return np.array([positions.get(key, -1) for key in x.ravel()], INT64).reshape(x.shape)
        order = np.argsort(keys, kind="stable")
        last = order[np.searchsorted(keys[order], x, side="right") - 1]
        found = keys[last]
        return np.where((found == x) | ((found != found) & (x != x)), last, -1)

    def decompose(self, b: Emitter, keys: Value, x: Value) -> Value:
        """Strings have no order to search by, so compare: a block of keys at a time."""
        (count,) = keys.shape
        column = b.reshape(x, b.concat([b.reshape(b.count(x), [1]), b.vector([1])], 0))
        if b.decide(dims.at_most(count, _KEYS_AT_ONCE)):
            found = _last_match(b, keys, b.iota(count), column)
            return b.reshape(found, b.shape_of(x))

        def step(b: Emitter, found: Value, block: Value) -> list[Value]:
            positions = b.min(b.add(b.mul(block, _KEYS_AT_ONCE), b.iota(_KEYS_AT_ONCE)), count - 1)
            return [b.max(found, _last_match(b, b.gather(keys, positions), positions, column))]

        blocks = b.iota(dims.ceil_div(count, _KEYS_AT_ONCE))
        (found,) = scan(b, step, [b.full(column.shape[:1], -1, INT64)], [blocks])
        return b.reshape(found, b.shape_of(x))

    def batch(self, b: Emitter, keys: Batched, x: Batched) -> Batched | None:
        return x.like(b.emit(self, keys.value, x.value)) if keys.shared else None


def _last_match(b: Emitter, keys: Value, positions: Value, column: Value) -> Value:
    matches = b.eq(column, keys)
    if keys.dtype in FLOATS:
        matches = b.or_(matches, b.and_(b.ne(column, column), b.ne(keys, keys)))
    return b.max(b.reduce(MAX, b.select(matches, positions, -1), [1]), -1)
