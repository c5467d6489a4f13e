"""Operators that find elements by their order."""

from __future__ import annotations

from functools import partial

from ir import Builder, Value
from ir.ops.reduce import MAX, MIN, Combiner
from ir.ops.top_k import TopK
from opsets import Node, translates


def _arg_extreme(combiner: Combiner, b: Builder, node: Node) -> Value:
    (x,) = node.inputs
    axis = node.axis(x.rank)
    if node.flag("select_last_index"):
        index = b.sub(x.shape[axis] - 1, b.arg_reduce(combiner, b.reverse(x, axis), axis))
    else:
        index = b.arg_reduce(combiner, x, axis)
    return b.unsqueeze(index, axis) if node.flag("keepdims") else index


translates("ArgMax", 1, 11, 12, 13)(partial(_arg_extreme, MAX))
translates("ArgMin", 1, 11, 12, 13)(partial(_arg_extreme, MIN))


@translates("TopK", 1)
def top_k_1(b: Builder, node: Node) -> tuple[Value, ...]:
    (x,) = node.inputs
    return b.apply(TopK(node.axis(x.rank), largest=True), x, b.scalar(node.integer("k")))


@translates("TopK", 10, 11, 24)
def top_k_10(b: Builder, node: Node) -> tuple[Value, ...]:
    x, k = node.inputs
    node.ignore("sorted")  # sorted=0 allows any order, and so the sorted one
    op = TopK(node.axis(x.rank), node.flag("largest", default=True))
    return b.apply(op, x, b.scalar(b.size(k)))
