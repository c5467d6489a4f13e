"""Operators that find elements by their order."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

from ir import Builder, Value
from ir.core.combiner import MAX, MIN, Combiner
from ir.ops.top_k import TopK
from opsets import Node, translates
from opsets.common import sole
from opsets.families.tensors.unranked import along_axis, along_shared_axis


def _arg_extreme(combiner: Combiner, b: Builder, node: Node) -> Value:
    (x,) = node.inputs
    last, keepdims = node.flag("select_last_index"), node.flag("keepdims")

    def find(x: Value, axis: int) -> Value:
        if last:
            index = b.sub(x.shape[axis] - 1, b.arg_reduce(combiner, b.reverse(x, axis), axis))
        else:
            index = b.arg_reduce(combiner, x, axis)
        return b.unsqueeze(index, axis) if keepdims else index

    return along_axis(b, x, node.integer("axis"), find)


translates("ArgMax", 1, 11, 12, 13)(partial(_arg_extreme, MAX))
translates("ArgMin", 1, 11, 12, 13)(partial(_arg_extreme, MIN))


@translates("TopK", 1)
def top_k_1(b: Builder, node: Node) -> Sequence[Value]:
    return _top_k(b, node, b.scalar(node.integer("k")))


@translates("TopK", 10, 11, 24)
def top_k_10(b: Builder, node: Node) -> Sequence[Value]:
    node.ignore("sorted")  # sorted=0 allows any order, and so the sorted one
    return _top_k(b, node, b.scalar(sole(b, node.input("K"))))


def _top_k(b: Builder, node: Node, k: Value) -> Sequence[Value]:
    largest = node.flag("largest", default=True)

    def select(operands: Sequence[Value], axis: int) -> Sequence[Value]:
        return b.apply(TopK(axis, largest), *operands, k)

    return along_shared_axis(b, [node.input("X")], node.integer("axis"), select)
