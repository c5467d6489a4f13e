"""Running sums and products."""

from __future__ import annotations

from functools import partial

from ir import Builder, Value
from ir.core.combiner import PROD, SUM, Combiner
from ir.ops.log_cum_sum_exp import LogCumSumExp
from ir.ops.rules import replaced
from opsets import Node, translates
from opsets.common import along_axis, sole
from opsets.families.tensors import unranked


def _running(combiner: Combiner, b: Builder, node: Node) -> Value:
    x, axis = node.inputs
    exclusive, reverse = node.flag("exclusive"), node.flag("reverse")

    def along(x: Value, axis: int) -> Value:
        x = b.reverse(x, axis) if reverse else x
        x = _delayed(b, x, axis, combiner.identity(x.dtype)) if exclusive else x
        running = b.cumulate(combiner, x, axis)
        return b.reverse(running, axis) if reverse else running

    if isinstance(chosen := sole(b, axis), int):
        return unranked.along_axis(b, x, chosen, along)
    return along_axis(b, along, x, chosen)


translates("CumSum", 11, 14)(partial(_running, SUM))
translates("CumProd", 26)(partial(_running, PROD))


def _delayed(b: Builder, x: Value, axis: int, first: float) -> Value:
    """Every element moved one place on, so that the last drops out."""
    none = [0] * x.rank
    return b.slice(b.pad(x, replaced(none, axis, 1), none, first), axis, 0, x.shape[axis])


@translates("LogCumSumExp", 29)
def log_cum_sum_exp(b: Builder, node: Node) -> Value:
    (x,) = node.inputs
    return unranked.along_axis(
        b, x, node.integer("axis"), lambda x, axis: b.emit(LogCumSumExp(axis), x)
    )
