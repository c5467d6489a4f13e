"""Computing only the rows that are read, as when a classifier takes the first token's."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable

from attrs import evolve

from ir.core.dims import Size
from ir.core.graph import Node, Value
from ir.core.types import VARYING, TensorType
from ir.ops import Erf, Gelu, Slice, Take
from ir.ops.elementwise import Elementwise
from ir.ops.rules import replaced
from ir.runtime.fast.builder import PlanBuilder, is_large_float
from ir.runtime.fast.in_place import OneBlock
from ir.runtime.fast.rows import RowMean, RowNorm
from ir.runtime.fast.weights import Linear


def take_early(b: PlanBuilder, node: Node) -> Value | None:
    (x, index), (y,), op = node.inputs, node.outputs, node.op
    assert isinstance(op, Take)
    if index.constant is None or index.rank or not is_large_float(x):
        return None
    position, back = index.constant, op.axis - x.rank

    def cut(value: Value) -> Value:
        indices = b.constant(position[None])
        return b.place(Take(value.rank + back), value, indices, type=_resized(value, back, 1))

    row = _on_fewer_rows(b, x, back, 1, cut)
    return row and b.place(op, row, b.constant(0, index.dtype), type=y.type)


def slice_early(b: PlanBuilder, node: Node) -> Value | None:
    (x, *bounds), (y,), op = node.inputs, node.outputs, node.op
    assert isinstance(op, Slice)
    if len(op.axes) != 1 or not is_large_float(x):
        return None
    back, count = op.axes[0] - x.rank, y.shape[op.axes[0]]

    def cut(value: Value) -> Value:
        moved = evolve(op, axes=(value.rank + back,))
        return b.place(moved, value, *bounds, type=_resized(value, back, count))

    return _on_fewer_rows(b, x, back, count, cut)


def _on_fewer_rows(
    b: PlanBuilder, x: Value, back: int, count: Size, cut: Callable[[Value], Value]
) -> Value | None:
    """``cut(x)``, from cut operands. ``back`` is the axis, counted from the end."""
    if back == -1 or x.shape[back] in (1, VARYING) or not b.is_read_once(x):
        return None
    nodes = _only_for(x, back)
    if not any(isinstance(node.op, Linear) for node in nodes):
        return None
    origin, narrowed = b.origin, dict[Value, Value]()
    for node in reversed(nodes):
        (y,), rows = node.outputs, _with_rows(node, back)
        narrowed.update({value: cut(value) for value in rows if value not in narrowed})
        operands = [narrowed[value] if value in rows else value for value in node.inputs]
        op = OneBlock(node.op) if count == 1 and isinstance(node.op, Erf | Gelu) else node.op
        b.origin = node.origin
        narrowed[y] = b.place(op, *operands, type=_resized(y, back, count))
        b.origin = origin
    return narrowed[x]


def _only_for(x: Value, back: int) -> list[Node]:
    """From the last: the nodes that work row by row, and that nothing but ``x`` needs."""
    nodes, reads, pending = [], Counter[Value](), [x]
    while pending:
        if rows := _with_rows(node := pending.pop().producer, back):
            nodes.append(node)
            for value in rows:
                reads[value] += 1
                if reads[value] == len(value.users) + value.is_output:
                    pending.append(value)
    return nodes


def _with_rows(node: Node, back: int) -> list[Value]:
    """The operands whose rows give the result's, one for one. There are none unless all do."""
    op = node.op
    if isinstance(op, Linear | RowNorm) or (isinstance(op, RowMean) and op.keepdims):
        x, *others = node.inputs
        return [] if x in others else [x]
    if not isinstance(op, Elementwise):
        return []
    rows = [x for x in node.inputs if x.rank >= -back and x.shape[back] != 1]
    return rows if all(x.shape[back] == node.outputs[0].shape[back] for x in rows) else []


def _resized(value: Value, back: int, count: Size) -> TensorType:
    return TensorType(value.dtype, replaced(value.shape, value.rank + back, count))
