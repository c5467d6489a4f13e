"""The determinant."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from ir.core import dims
from ir.core.combiner import MAX
from ir.core.dims import Size
from ir.core.dtypes import FLOATS, Array
from ir.core.emitter import Emitter
from ir.core.graph import Value
from ir.core.op import Composite
from ir.core.types import TensorType, Type
from ir.ops.batching import Batched, batch_elementwise
from ir.ops.control import scan
from ir.ops.rules import common_dtype, element_count, require_rank


class Det(Composite):
    """The determinants of the square matrices in the last two axes. An empty one gives 1."""

    widens = True

    def infer(self, b: Emitter, x: Value) -> Type:
        require_rank(x, "the input", 2)
        b.require(dims.equal(*x.shape[-2:]), f"the matrices of {x.type} must be square")
        return TensorType(common_dtype(x, among=FLOATS), x.shape[:-2])

    def evaluate(self, x: Array) -> Any:
        return np.linalg.det(x)

    def decompose(self, b: Emitter, x: Value) -> Value:
        """Gaussian elimination with partial pivoting, masked so that shapes stay fixed."""
        count, n = dims.product(x.shape[:-2]), x.shape[-1]
        matrices, rows = b.positions(count, 0, 2), b.positions(n, 1, 2)

        def eliminate(b: Emitter, a: Value, product: Value, k: Value) -> list[Value]:
            sizes = b.select(b.ge(rows, k), b.abs(b.take(a, k, 2)), -1)
            best = b.unsqueeze(b.arg_reduce(MAX, sizes, 1), 1)
            swapped = b.select(b.eq(rows, k), best, b.select(b.eq(rows, best), k, rows))
            a = b.gather(a, matrices, swapped)
            row = b.take(a, k, 1)
            pivot = b.unsqueeze(b.take(row, k, 1), 1)
            factors = b.div(b.take(a, k, 2), b.select(b.eq(pivot, 0), 1, pivot))
            # This spoils the rows down to k as well, but they are never read again.
            a = b.sub(a, b.mul(b.unsqueeze(factors, 2), b.unsqueeze(row, 1)))
            return [a, b.mul(product, b.select(b.eq(best, k), pivot, b.neg(pivot)))]

        initial = [b.reshape(x, [count, n, n]), b.full([count, 1], 1, x.dtype)]
        _, product = scan(b, eliminate, initial, [b.iota(n)])
        return b.reshape(product, x.shape[:-2])

    def flops(self, operands: Sequence[Value], results: Sequence[Value]) -> Size:
        return 2 * element_count(operands[0]) * operands[0].shape[-1] // 3

    def batch(self, b: Emitter, x: Batched) -> Batched:
        return batch_elementwise(self, b, x, core=2)
