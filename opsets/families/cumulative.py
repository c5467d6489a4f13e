"""Running sums and products."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from ir import Builder, Value, dims
from ir.dims import Size
from ir.ops.reduce import PROD, SUM, Combiner
from ir.ops.rules import normalize_axis, replaced
from opsets import Node, translates


def _running(combiner: Combiner, b: Builder, node: Node) -> Value:
    x, axis_operand = node.inputs
    exclusive, reverse = node.flag("exclusive"), node.flag("reverse")

    def along(x: Value, axis: int) -> Value:
        x = b.reverse(x, axis) if reverse else x
        x = _delayed(b, x, axis, combiner.identity(x.dtype)) if exclusive else x
        running = b.cumulate(combiner, x, axis)
        return b.reverse(running, axis) if reverse else running

    axis = b.size(axis_operand)
    if isinstance(axis, int):
        return along(x, normalize_axis(axis, x.rank))
    return _along_fed_axis(b, along, x, axis)


translates("CumSum", 11, 14)(partial(_running, SUM))
translates("CumProd", 26)(partial(_running, PROD))


def _delayed(b: Builder, x: Value, axis: int, first: float) -> Value:
    """Every element moved one place on, so that the last drops out."""
    none = [0] * x.rank
    return b.slice(b.pad(x, replaced(none, axis, 1), none, first), axis, 0, x.shape[axis])


def _along_fed_axis(b: Builder, along: Callable[[Value, int], Value], x: Value, fed: Size) -> Value:
    """Merge the axes before the fed one, and those after it, so that it is always axis 1."""
    for bound in (dims.at_most(-x.rank, fed), dims.less(fed, x.rank)):
        b.require(bound, f"the axis must be in range for rank {x.rank}")
    axis = dims.from_end(fed, x.rank)
    merged = [
        dims.product(dims.where(relation(i, axis), size, 1) for i, size in enumerate(x.shape))
        for relation in (dims.less, dims.equal, lambda i, axis: dims.less(axis, i))
    ]
    return b.reshape(along(b.reshape(x, merged), 1), x.shape)
