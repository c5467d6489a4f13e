"""Distances between the rows of two matrices."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from ir import dims
from ir.dims import Size
from ir.dtypes import FLOATS, Array
from ir.ops.base import Composite
from ir.ops.batching import batch_first_operand
from ir.ops.control import scan
from ir.ops.rules import common_dtype, element_count, require_rank
from ir.types import TensorType, Type

if TYPE_CHECKING:
    from ir.building.emitter import Emitter
    from ir.graph import Value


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
