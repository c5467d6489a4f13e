"""Matrix products."""

from __future__ import annotations

import math
from collections.abc import Sequence
from fractions import Fraction
from functools import reduce

from ir import Builder, Value
from ir.core.combiner import PROD
from ir.core.dtypes import INT64, INTEGERS
from ir.ops.grouped_matmul import GroupedMatmul
from ir.ops.rules import require_broadcast, require_rank, require_shape
from opsets import Node, translates
from opsets.common import of_rank
from opsets.errors import UnsupportedError


def matmul(b: Builder, x: Value, y: Value) -> Value:
    """NumPy's product: a vector is a row on the left and a column on the right."""
    if x.type.shape is None and y.rank in (1, 2):
        return _matmul_of_unknown_rank(b, x, y)
    for factor in (x, y):
        require_rank(factor, "a factor", 1)
    if y.rank == 1:
        return b.squeeze(matmul(b, x, b.unsqueeze(y, 1)), -1)
    if x.rank == 1:
        return b.squeeze(b.matmul(b.unsqueeze(x, 0), y), -2)
    return b.matmul(x, y)


def _matmul_of_unknown_rank(b: Builder, x: Value, y: Value) -> Value:
    sizes = b.shape_of(x)
    leading = b.slice(sizes, 0, 0, sizes.shape[0] - 1)
    rows = b.reshape(x, [b.size(b.reduce(PROD, leading, None)), y.shape[0]])
    return b.reshape(matmul(b, rows, y), b.concat([leading, b.vector(y.shape[1:])], 0))


def swap_last_axes(b: Builder, x: Value) -> Value:
    """Transpose each matrix. A vector stays as it is."""
    return b.move_axis(x, -1, -2) if x.rank > 1 else x


@translates("MatMul", 1, 9, 13)
def mat_mul(b: Builder, node: Node) -> Value:
    return matmul(b, *node.inputs)


@translates("GroupedMatMul", 29)
def grouped_mat_mul(b: Builder, node: Node) -> Value:
    x, weights, groups = node.inputs
    weights = swap_last_axes(b, weights) if node.flag("transB") else weights
    b.check(b.ge(groups, 0), "a group index cannot be negative")
    if (bias := node.optional("bias")) is None:
        return b.emit(GroupedMatmul(), x, weights, groups)
    y = b.emit(GroupedMatmul(), b.widen(x), b.widen(weights), groups)
    require_shape(b, bias.shape, (weights.shape[0], weights.shape[2]), "the bias")
    return b.cast(b.add(y, b.widen(b.gather(bias, groups))), x.dtype)


@translates("Gemm", 1, 6)
def gemm_1(b: Builder, node: Node) -> Value:
    y = gemm_7(b, node)
    if not node.flag("broadcast"):
        require_shape(b, node.input(2).shape, y.shape, "without broadcast=1, input C")
    return y


@translates("Gemm", 7, 9, 11, 13)
def gemm_7(b: Builder, node: Node) -> Value:
    return _gemm(b, node, of_rank(b, node.input(0), 2, "input A"))


@translates("Gemm", 29)
def gemm_29(b: Builder, node: Node) -> Value:
    return _gemm(b, node, node.input(0))


def _gemm(b: Builder, node: Node, x: Value) -> Value:
    y, c = of_rank(b, node.input(1), 2, "input B"), node.optional(2)
    alpha, beta = node.number("alpha", 1.0), node.number("beta", 1.0)
    dtype = x.dtype
    if alpha != 1 or c is not None:  # a narrow float is rounded only once
        x, y, c = b.widen(x), b.widen(y), None if c is None else b.widen(c)
    x = swap_last_axes(b, x) if node.flag("transA") else x
    product = matmul(b, x, swap_last_axes(b, y) if node.flag("transB") else y)
    terms = [(alpha, product)]
    if c is not None:
        require_broadcast(b, c.shape, product.shape, "input C")
        terms += [(beta, c)] if beta else []
    add_up = _integer_sum if dtype in INTEGERS else _weighted_sum
    return b.cast(add_up(b, terms), dtype)


def _weighted_sum(b: Builder, terms: Sequence[tuple[float, Value]]) -> Value:
    def weighted(weight: float, x: Value) -> Value:
        if weight < 0 and x.dtype.kind == "u":
            return b.sub(0, weighted(-weight, x))
        return x if weight == 1 else b.mul(x, weight)

    return reduce(b.add, (weighted(*term) for term in terms))


def _integer_sum(b: Builder, terms: Sequence[tuple[float, Value]]) -> Value:
    """The weights are binary fractions, so the sum can be exact. It is rounded towards zero."""
    weights = [weight for weight, _ in terms]
    unit = max(Fraction(w).denominator if math.isfinite(w) else 1 for w in weights)
    if not sum(map(abs, weights)) * unit**2 < 2**63:
        raise UnsupportedError(f"integers cannot be scaled by {weights} in 64 bits")
    values = [b.cast(x, INT64) if x.dtype.itemsize < INT64.itemsize else x for _, x in terms]
    scaled = [(int(weight * unit), x) for weight, x in zip(weights, values, strict=True)]
    if unit == 1:
        return _weighted_sum(b, scaled)
    parts = _weighted_sum(b, [(weight, b.cast(b.rem(x, unit), INT64)) for weight, x in scaled])
    wholes = _weighted_sum(b, [(weight, b.div(x, unit)) for weight, x in scaled])
    total, rest = b.add(wholes, b.cast(b.div(parts, unit), wholes.dtype)), b.rem(parts, unit)
    too_high, too_low = b.and_(b.gt(total, 0), b.lt(rest, 0)), b.and_(b.lt(total, 0), b.gt(rest, 0))
    return b.select(too_high, b.sub(total, 1), b.select(too_low, b.add(total, 1), total))
