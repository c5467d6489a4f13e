"""The product at the heart of a mixture of experts."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ir.core import dims
from ir.core.combiner import SUM
from ir.core.dims import Size
from ir.core.dtypes import FLOATS, INDICES, INT64, Array
from ir.core.emitter import Emitter
from ir.core.graph import Value
from ir.core.op import Composite
from ir.core.types import TensorType, Type
from ir.ops.batching import Batched, batch_merged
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
        """Rows are dealt into tiles of one group each, so no row needs a matrix of its own.

        A tile is as tall as the average group, so there are at most two for each group.
        """
        (rows, choices), (count, inner, width) = groups.shape, weights.shape
        total = rows * choices
        height = dims.maximum(dims.ceil_div(total, dims.maximum(count, 1)), 1)
        tiles = dims.minimum(total, 2 * count)
        groups = b.take(b.iota(count), b.reshape(groups, [total]), 0)  # none is negative now
        places = _places(b, groups, count, height)
        owners = b.scatter(b.full([tiles], 0, INT64), [b.div(places, height)], groups)
        origins = b.reshape(b.broadcast(b.positions(rows, 0, 2), [rows, choices]), [total])
        sources = b.scatter(b.full([tiles * height], 0, INT64), [places], origins)
        dealt = b.reshape(b.take(x, sources, 0), [tiles, height, inner])
        products = b.matmul(dealt, b.take(weights, owners, 0))
        y = b.take(b.reshape(products, [tiles * height, width]), places, 0)
        return b.reshape(y, [rows, choices, width])

    def flops(self, operands: Sequence[Value], results: Sequence[Value]) -> Size:
        return 2 * element_count(results[0]) * operands[0].shape[1]

    def batch(self, b: Emitter, *operands: Batched) -> tuple[Batched, ...] | None:
        return batch_merged(self, b, operands, [0, None, 0])


def _places(b: Emitter, groups: Value, count: Size, height: Size) -> Value:
    """Where each row goes if they are ordered by group, and each group starts a new tile."""
    members = b.cast(b.eq(b.unsqueeze(groups, 1), b.iota(count)), INT64)
    ranks = b.gather(b.cumulate(SUM, members, 0), b.iota(groups.shape[0]), groups)
    tiles = b.div(b.add(b.reduce(SUM, members, [0]), height - 1), height)
    starts = b.mul(b.sub(b.cumulate(SUM, tiles, 0), tiles), height)
    return b.add(b.take(starts, groups, 0), b.sub(ranks, 1))
