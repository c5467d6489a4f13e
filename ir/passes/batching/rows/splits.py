"""The ways in which one node's work falls into a share for each row."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence

from attrs import frozen

from ir import ops
from ir.core.graph import Node, Value
from ir.passes.batching.rows.lanes import Lane, Table, lanes
from ir.passes.batching.rows.layout import Layout, one_turn


@frozen
class Split:
    """With the rows laid out so, each row of the results comes from that row of the operands.

    An operand with no layout is shared. With a ``table``, that holds only if each row's indices
    point into its own part of the table.
    """

    operands: Sequence[Layout | None]
    results: Sequence[Layout | None]
    table: Table | None = None


def splits(node: Node, known: Mapping[int, Layout], count: int) -> Iterator[Split]:
    """Those that agree with the ``known`` layouts, which are numbered operands first."""
    values = (*node.inputs, *node.outputs)
    if any(value.type.shape is None for value in values):
        return
    found = [(_along_lane(node, lane, known, count), lane.table) for lane in lanes(node)]
    for layouts, table in [(_across_rows(node, known, count), None), *found]:
        if layouts and all(layouts[place] == layout for place, layout in known.items()):
            yield Split(layouts[: len(node.inputs)], layouts[len(node.inputs) :], table)


def _along_lane(
    node: Node, lane: Lane, known: Mapping[int, Layout], count: int
) -> list[Layout | None] | None:
    axes = [*lane.operands, *[None] * (len(node.inputs) - len(lane.operands)), *lane.results]
    values = (*node.inputs, *node.outputs)
    on_lane = {place: axis for place, axis in enumerate(axes) if axis is not None}
    if len({values[place].shape[axis] for place, axis in on_lane.items()}) != 1:
        return None
    first, axis = next(iter(on_lane.items()))
    given = [known[place] for place in on_lane if place in known]
    layout = given[0] if given else one_turn(values[first].shape, axis, count)
    if layout is None:
        return None
    layouts = [None if axis is None else layout.on(axis) for axis in axes]
    if lane.table:
        table = layouts[0] = one_turn(node.inputs[0].shape, lane.table.axis, count)
        layouts[-1] = layouts[-1] or table
        if table is None or layouts[lane.table.index] is None:
            return None
    return layouts


def _across_rows(
    node: Node, known: Mapping[int, Layout], count: int
) -> Sequence[Layout | None] | None:
    """Ops that work along the very axis of the rows, and yet keep them apart."""
    place, layout = next(iter(known.items()))
    match op := node.op:
        case ops.Reshape():
            source, target = node.inputs[0].shape, node.outputs[0].shape
            before = layout if place == 0 else layout.reshaped(target, source, count)
            after = before and before.reshaped(source, target, count)
            return [before, None, after] if after else None
        case ops.Concat() if op.axis == layout.axis:
            if all(layout.turns(x.shape[op.axis], count) is not None for x in node.inputs):
                return [layout] * (len(node.inputs) + 1)
        case ops.Slice() if layout.axis in op.axes:
            if _takes_whole_turns(op, node.inputs, layout, count):
                return [layout, None, None, layout]
        case ops.Nonzero() if place == 0:
            return [layout, Layout(0, node.inputs[0])]
    return None


def _takes_whole_turns(
    op: ops.Slice, operands: Sequence[Value], layout: Layout, count: int
) -> bool:
    (x, starts, sizes), entry = operands, op.axes.index(layout.axis)
    if starts.constant is None or sizes.constant is None or op.steps[entry] != 1:
        return False
    extents = x.shape[layout.axis], int(starts.constant[entry]), int(sizes.constant[entry])
    return all(layout.turns(extent, count) is not None for extent in extents)
