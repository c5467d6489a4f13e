"""The matrix product."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ir.core import dims
from ir.core.dims import Size
from ir.core.dtypes import FLOAT32, FLOAT64, INT64, INTEGERS, NUMBERS, Array
from ir.core.emitter import Emitter
from ir.core.graph import Value
from ir.core.op import Op, exact, from_types
from ir.core.types import Shape, TensorType, Type
from ir.ops.batching import Batched, batch_elementwise
from ir.ops.control import scan
from ir.ops.rules import broadcast_shapes, common_dtype, element_count, require_rank

# Every integer of at most this magnitude is a float of that dtype.
_EXACT_UP_TO = {FLOAT32: 2**24, FLOAT64: 2**53}


class Matmul(Op):
    """``[..., m, k]`` times ``[..., k, n]``, of floats or integers.

    Both have rank 2 or more, and the leading axes broadcast. If ``k`` is 0 the result is zeros.
    Integers are exact, and wrap as their dtype does.
    """

    widens = True

    @from_types
    def infer(self, b: Emitter, x: Value, y: Value) -> Type:
        return TensorType(common_dtype(x, y, among=NUMBERS), product_shape(b, x, y))

    def evaluate(self, x: Array, y: Array) -> Any:
        return exactly(product, x, y, x.shape[-1]) if x.dtype in INTEGERS else product(x, y)

    def flops(self, operands: Sequence[Value], results: Sequence[Value]) -> Size:
        return 2 * element_count(results[0]) * operands[0].shape[-1]

    def batch(self, b: Emitter, x: Batched, y: Batched) -> Batched:
        if y.shared and y.rank == 2:  # the batch may then lie among the rows
            x = x.before_last(b, 1)
            return x.like(b.matmul(x.value, y.value))
        return batch_elementwise(self, b, x, y, core=2)

    @exact
    def as_rows(self, b: Emitter, x: Value, y: Value) -> Value | None:
        """A stack that shares ``y`` is one tall matrix."""
        if any(size != 1 for size in y.shape[:-2]):
            return None
        rows = b.reshape(x, [dims.product(x.shape[:-1]), x.shape[-1]])
        return b.reshape(b.matmul(rows, b.reshape(y, y.shape[-2:])), product_shape(b, x, y))

    @exact
    def as_one_stack(self, b: Emitter, x: Value, y: Value) -> Value:
        shape = product_shape(b, x, y)
        stack = shape[:-2]
        if all(size == 1 for size in y.shape[:-2]):  # rather than a copy of y for each matrix
            stack, x = y.shape[:-2], b.reshape(x, [dims.product(x.shape[:-1]), x.shape[-1]])
        whole = (b.broadcast(v, [*stack, *v.shape[-2:]]) for v in (x, y))
        return b.reshape(b.matmul(*(_stack(b, v) for v in whole)), shape)

    @exact
    def matrix_by_matrix(self, b: Emitter, x: Value, y: Value) -> Value:
        shape, stacks = product_shape(b, x, y), (_stack(b, x), _stack(b, y))
        places = (b.reshape(b.iota(dims.product(v.shape[:-2])), v.shape[:-2]) for v in (x, y))
        trips = [b.reshape(b.broadcast(p, shape[:-2]), [dims.product(shape[:-2])]) for p in places]
        (products,) = scan(b, lambda b, *at: b.matmul(*map(b.gather, stacks, at)), [], trips)
        return b.reshape(products, shape)

    forms = (as_rows, as_one_stack, matrix_by_matrix)


def _stack(b: Emitter, x: Value) -> Value:
    return b.reshape(x, [dims.product(x.shape[:-2]), *x.shape[-2:]])


def product(x: Array, y: Array) -> Any:
    """``np.matmul``, with one GEMM, not one per matrix, where the whole stack shares ``y``."""
    if y.ndim != 2 or x.ndim == 2:
        return np.matmul(x, y)
    rows = x.reshape(math.prod(x.shape[:-1]), x.shape[-1])
    return np.matmul(rows, y).reshape(*x.shape[:-1], y.shape[1])


def exactly(contract: Callable[[Array, Array], Any], x: Array, y: Array, terms: int) -> Any:
    """Run a kernel that sums ``terms`` products of integers for each element of its result.

    BLAS has only floats, and they are exact if no partial sum can outgrow their mantissa.
    """
    bound = _magnitude(x) * _magnitude(y) * terms
    for dtype, limit in _EXACT_UP_TO.items():
        if bound <= limit:
            exact = contract(x.astype(dtype), y.astype(dtype))
            fits = x.dtype.kind == "i" and bound <= np.iinfo(x.dtype).max
            return (exact if fits else exact.astype(INT64)).astype(x.dtype, copy=False)
    return contract(x, y)


def _magnitude(x: Array) -> int:
    return max(int(x.max()), -int(x.min())) if x.size else 0


def product_shape(b: Emitter, x: Value, y: Value) -> Shape:
    for operand in (x, y):
        require_rank(operand, "a factor", 2)
    reason = f"the columns of {x.type} must match the rows of {y.type}"
    b.require(dims.equal(x.shape[-1], y.shape[-2]), reason)
    stack = broadcast_shapes(b, x.shape[:-2], y.shape[:-2]) or ()
    return (*stack, x.shape[-2], y.shape[-1])
