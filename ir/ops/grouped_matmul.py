"""The product at the heart of a mixture of experts."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ir.core import dims
from ir.core.dims import Size
from ir.core.dtypes import FLOATS, Array
from ir.core.emitter import Emitter
from ir.core.graph import Value
from ir.core.op import Composite
from ir.core.types import TensorType, Type
from ir.ops.batching import Batched, batch_merged
from ir.ops.index import INDICES
from ir.ops.rules import common_dtype, element_count, require_rank


class GroupedMatmul(Composite):
    """``y[i, j] = x[i] @ weights[groups[i, j]]``.

    ``x`` is ``[m, k]``, ``weights`` is ``[g, k, n]`` and ``groups`` is ``[m, s]``.
    """

    widens = True

    def infer(self, b: Emitter, x: Value, weights: Value, groups: Value) -> Type:
        require_rank(x, "the input", 2, 2)
        require_rank(weights, "the stack of weights", 3, 3)
        require_rank(groups, "the table of groups", 2, 2)
        common_dtype(groups, among=INDICES)
        reason = f"the columns of {x.type} must match the rows of {weights.type}"
        b.require(dims.equal(x.shape[1], weights.shape[1]), reason)
        reason = f"{groups.type} must have a row for each row of {x.type}"
        b.require(dims.equal(groups.shape[0], x.shape[0]), reason)
        return TensorType(common_dtype(x, weights, among=FLOATS), (*groups.shape, weights.shape[2]))

    def evaluate(self, x: Array, weights: Array, groups: Array) -> Array:
        y = np.empty((*groups.shape, weights.shape[2]), x.dtype)
        for group in np.unique(groups):
            rows, choices = np.nonzero(groups == group)
            y[rows, choices] = x[rows] @ weights[group]
        return y

    def decompose(self, b: Emitter, x: Value, weights: Value, groups: Value) -> Value:
        return b.squeeze(b.matmul(b.unsqueeze(x, 1, 2), b.gather(weights, groups)), 2)

    def flops(self, operands: Sequence[Value], results: Sequence[Value]) -> Size:
        return 2 * element_count(results[0]) * operands[0].shape[1]

    def batch(self, b: Emitter, *operands: Batched) -> tuple[Batched, ...] | None:
        return batch_merged(self, b, operands, [0, None, 0])
