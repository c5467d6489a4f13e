"""Distances between the rows of two matrices."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from ir.core import dims
from ir.core.dims import Size
from ir.core.dtypes import FLOATS, Array
from ir.core.emitter import Emitter
from ir.core.graph import Value
from ir.core.op import Composite
from ir.core.types import TensorType, Type
from ir.ops.batching import batch_first_operand
from ir.ops.control import scan
from ir.ops.rules import common_dtype, element_count, require_rank


class SquaredDistances(Composite):
    """From ``[m, k]`` and ``[n, k]``, the ``[m, n]`` squared Euclidean distances between rows.

    Differences are taken first: spelled as a matrix product, nearby rows would lose every digit.
    """

    widens = True

    def infer(self, b: Emitter, x: Value, y: Value) -> Type:
        for operand in (x, y):
            require_rank(operand, "a table of points", 2, 2)
        b.require(dims.equal(x.shape[1], y.shape[1]), f"{x.type} must be as wide as {y.type}")
        return TensorType(common_dtype(x, y, among=FLOATS), (x.shape[0], y.shape[0]))

    def evaluate(self, x: Array, y: Array) -> Any:
        from scipy.spatial import distance

        return distance.cdist(x, y, "sqeuclidean")

    def decompose(self, b: Emitter, x: Value, y: Value) -> Value:
        def step(b: Emitter, total: Value, one: Value, other: Value) -> list[Value]:
            difference = b.sub(b.unsqueeze(one, 1), other)
            return [b.add(total, b.mul(difference, difference))]

        zeros = b.full([x.shape[0], y.shape[0]], 0, x.dtype)
        return scan(b, step, [zeros], [b.transpose(x, [1, 0]), b.transpose(y, [1, 0])])[0]

    def flops(self, operands: Sequence[Value], results: Sequence[Value]) -> Size:
        return 3 * element_count(results[0]) * operands[0].shape[1]

    batch = batch_first_operand
