"""Operators that choose by position: diagonals, triangles and one-hot rows."""

from __future__ import annotations

from ir import Builder, Value
from ir.core.axes import normalize_axis
from ir.core.dtypes import INT64
from ir.ops.rules import require_rank, require_shape
from opsets import Node, translates
from opsets.families.tensors.operands import as_scalar, with_known_rank, zero


@translates("EyeLike", 9, 22)
def eye_like(b: Builder, node: Node) -> Value:
    x = with_known_rank(b, node.input(0), 2)
    require_rank(x, "the input", 2, 2)
    return b.cast(b.eq(_diagonals(b, x), node.integer("k")), node.dtype("dtype", x.dtype))


@translates("Trilu", 14)
def trilu(b: Builder, node: Node) -> Value:
    x, k = node.input(0), node.optional("k")
    require_rank(x, "the input", 2)
    kept = b.ge if node.flag("upper") else b.le
    limit = 0 if k is None else as_scalar(b, k, "'k'")
    return b.select(kept(_diagonals(b, x), limit), x, zero(b, x.dtype))


def _diagonals(b: Builder, x: Value) -> Value:
    """The diagonal that each element of a matrix is on: its column less its row."""
    rows, columns = x.shape[-2:]
    return b.sub(b.positions(columns, 1, 2), b.positions(rows, 0, 2))


@translates("OneHot", 9)
def one_hot_9(b: Builder, node: Node) -> Value:
    return _one_hot(b, node, from_end=False)


@translates("OneHot", 11, 28)
def one_hot_11(b: Builder, node: Node) -> Value:
    return _one_hot(b, node, from_end=node.input(0).dtype.kind != "u")


def _one_hot(b: Builder, node: Node, from_end: bool) -> Value:
    indices, depth, values = node.inputs
    axis = normalize_axis(node.integer("axis"), indices.rank + 1)
    classes = b.size(b.cast(as_scalar(b, depth, "'depth'"), INT64))
    values = with_known_rank(b, values, 1)
    require_shape(b, values.shape, (2,), "'values'")
    wanted = b.unsqueeze(b.cast(indices, INT64), axis)
    if from_end:
        wanted = b.select(b.lt(wanted, 0), b.add(wanted, classes), wanted)
    hit = b.eq(wanted, b.positions(classes, axis, wanted.rank))
    return b.select(hit, b.take(values, 1, 0), b.take(values, 0, 0))
