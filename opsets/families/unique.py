"""Unique: sort the slices, and start a group wherever one differs from the one before."""

from __future__ import annotations

from ir import Builder, Value
from ir.core import dims
from ir.core.combiner import MIN, SUM
from ir.core.dtypes import INT64
from ir.ops.control import scan
from opsets import Node, translates
from opsets.common import flat


@translates("Unique", 11, 28)
def unique(b: Builder, node: Node) -> tuple[Value, ...]:
    (x,) = node.inputs
    x, axis = (x, node.axis(x.rank)) if node.has("axis") else (flat(b, x), 0)
    slices = b.move_axis(x, axis, 0)
    rows = b.reshape(slices, [slices.shape[0], dims.product(slices.shape[1:])])
    order = _lexicographic_order(b, rows)
    starts = _differs_from_previous(b, b.gather(rows, order))
    # The sort is stable, so each group starts with its first occurrence.
    firsts = b.gather(order, b.nonzero(starts))
    groups = _placed(b, b.sub(b.cumulate(SUM, b.cast(starts, INT64), 0), 1), order)
    if not node.flag("sorted"):
        by_occurrence = b.argsort(firsts, 0)
        renumbered = _placed(b, b.iota(firsts.shape[0]), by_occurrence)
        firsts, groups = b.gather(firsts, by_occurrence), b.gather(renumbered, groups)
    zeros, ones = b.full(firsts.shape, 0, INT64), b.full(groups.shape, 1, INT64)
    return b.take(x, firsts, axis), firsts, groups, b.scatter(zeros, [groups], ones, SUM)


def _lexicographic_order(b: Builder, rows: Value) -> Value:
    """One stable sort for each column, from the last to the first."""
    if rows.shape[1] == 1:
        return b.argsort(b.squeeze(rows, 1), 0)

    def refine(b: Builder, order: Value, column: Value) -> Value:
        return b.gather(order, b.argsort(b.gather(column, order), 0))

    columns = b.reverse(b.transpose(rows, [1, 0]), 0)
    (order,) = scan(b, refine, [b.iota(rows.shape[0])], [columns])
    return order


def _differs_from_previous(b: Builder, rows: Value) -> Value:
    """NaNs count as equal, as they do in ``numpy.unique``."""
    index = b.iota(rows.shape[0])
    previous = b.gather(rows, b.sub(index, 1))
    same = b.or_(b.eq(rows, previous), b.and_(b.ne(rows, rows), b.ne(previous, previous)))
    return b.or_(b.eq(index, 0), b.not_(b.reduce(MIN, same, [1])))


def _placed(b: Builder, values: Value, permutation: Value) -> Value:
    """The vector that has ``values[i]`` at ``permutation[i]``."""
    return b.scatter(values, [permutation], values)
