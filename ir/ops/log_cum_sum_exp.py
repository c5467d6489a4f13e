"""A running sum in the log domain."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from attrs import frozen

from ir.core.axes import check_axes
from ir.core.dims import Size
from ir.core.dtypes import FLOATS, Array
from ir.core.emitter import Emitter
from ir.core.graph import Value
from ir.core.op import Composite
from ir.core.types import TensorType, Type
from ir.ops.batching import batch_along_axes
from ir.ops.control import while_loop
from ir.ops.rules import common_dtype, element_count


@frozen
class LogCumSumExp(Composite):
    """``log(cumsum(exp(x)))`` along ``axis``, without overflow or underflow in any prefix."""

    widens = True

    axis: int

    def infer(self, b: Emitter, x: Value) -> Type:
        check_axes([self.axis], x.rank)
        return TensorType(common_dtype(x, among=FLOATS), x.shape)

    def evaluate(self, x: Array) -> Array:
        return np.logaddexp.accumulate(x, self.axis, np.float64)

    def decompose(self, b: Emitter, x: Value) -> Value:
        """Each trip doubles the span that an element covers, so few roundings pile up."""
        length = x.shape[self.axis]
        index = b.iota(length)

        def double(b: Emitter, y: Value, span: Value, trip: Value) -> list[Value]:
            earlier = b.take(y, b.max(b.sub(index, span), 0), self.axis)
            exists = b.unsqueeze(b.ge(index, span), *range(1, x.rank - self.axis))
            span = b.mul(span, 2)
            return [b.select(exists, _log_add_exp(b, y, earlier), y), span, b.lt(span, length)]

        y, _ = while_loop(b, double, [x, b.scalar(1)], b.lt(1, length))
        return y

    def flops(self, operands: Sequence[Value], results: Sequence[Value]) -> Size:
        return 4 * element_count(operands[0])

    batch = batch_along_axes


def _log_add_exp(b: Emitter, x: Value, y: Value) -> Value:
    gap = b.select(b.eq(x, y), 0, b.abs(b.sub(x, y)))  # equal infinities have no difference
    return b.add(b.max(x, y), b.log1p(b.exp(b.neg(gap))))
