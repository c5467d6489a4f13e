"""Weighted sums of elements along one axis: where a resize spends its time."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np
from attrs import frozen

from ir.core.axes import check_axes
from ir.core.combiner import SUM
from ir.core.dims import Size
from ir.core.dtypes import FLOATS, INDICES, Array
from ir.core.emitter import Emitter
from ir.core.graph import Value
from ir.core.op import Composite
from ir.core.types import TensorType, Type
from ir.ops.batching import batch_along_axes
from ir.ops.rules import common_dtype, element_count, replaced, require_rank, require_shape

_BLOCK = 1 << 16  # elements that stay in the cache while every tap is added to them


@frozen
class Blend(Composite):
    """Along ``axis``, ``y[i]`` is the sum over ``t`` of ``weights[i, t] * x[indices[i, t]]``.

    The operands are ``x``, ``indices`` and ``weights``. A tap of weight 0 adds nothing, even if
    its element is infinite or NaN.
    """

    widens = True

    axis: int

    def infer(self, b: Emitter, x: Value, indices: Value, weights: Value) -> Type:
        check_axes([self.axis], x.rank)
        common_dtype(indices, among=INDICES)
        require_rank(indices, "the table of indices", 2, 2)
        require_shape(b, weights.shape, indices.shape, "the table of weights")
        dtype = common_dtype(x, weights, among=FLOATS)
        return TensorType(dtype, replaced(x.shape, self.axis, indices.shape[0]))

    def evaluate(self, x: Array, indices: Array, weights: Array) -> Array:
        before, after = math.prod(x.shape[: self.axis]), math.prod(x.shape[self.axis + 1 :])
        source = x.reshape(before, x.shape[self.axis], after)
        result = np.zeros((before, len(indices), after), x.dtype)
        taps = [
            (index, weight[:, None].copy(), np.flatnonzero(weight == 0))
            for index, weight in zip(indices.T.copy(), weights.T, strict=True)
            if weight.any()
        ]
        rows = max(_BLOCK // max(len(indices) * after, 1), 1)
        for start in range(0, before, rows):
            block = np.ascontiguousarray(source[start : start + rows])
            for index, weight, unused in taps:
                term = block.take(index, 1)
                term *= weight
                term[:, unused] = 0
                result[start : start + rows] += term
        return result.reshape(replaced(x.shape, self.axis, len(indices)))

    def decompose(self, b: Emitter, x: Value, indices: Value, weights: Value) -> Value:
        weights = b.reshape(weights, [*weights.shape, *[1] * (x.rank - self.axis - 1)])
        terms = b.mul(b.take(x, indices, self.axis), weights)
        return b.reduce(SUM, b.select(b.eq(weights, 0), 0, terms), [self.axis + 1])

    def flops(self, operands: Sequence[Value], results: Sequence[Value]) -> Size:
        return 2 * element_count(results[0]) * operands[1].shape[1]

    batch = batch_along_axes
