"""The axes along which an op treats each place alone, and all places alike."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, TypeAlias

from attrs import frozen

from ir import ops
from ir.core.graph import Node, Value
from ir.core.op import as_tuple
from ir.ops import batching
from ir.ops.recurrent.layer import Recurrent

Axes: TypeAlias = Sequence[int | None]


@frozen
class Lane:
    """Place ``i`` of the results is made from place ``i`` of the operands, on the axes given.

    An operand whose axis is None, or is left out at the end, is read whole at every place. With a
    ``table``, the first operand is instead read or written at an index that another one holds.
    A lane counts only if its axes are all of one size.
    """

    operands: Axes
    results: Axes
    table: Table | None = None


@frozen
class Table:
    """Operand number ``index`` points along ``axis`` of the first, and of a result with no lane."""

    axis: int
    index: int


def lanes(node: Node) -> Iterator[Lane]:
    """Those without a table come first."""
    op: Any = node.op
    operands = node.inputs
    rank = node.outputs[0].rank if node.outputs else 0
    match op:
        case ops.Check():
            yield from (Lane([axis], []) for axis in range(operands[0].rank))
        case ops.Broadcast():
            yield from (Lane([_behind(operands[0], rank - i)], [i]) for i in range(rank))
        case ops.RandomUniform():
            yield from (Lane([], [axis]) for axis in range(rank))
        case ops.Transpose():
            yield from (Lane([source], [axis]) for axis, source in enumerate(op.order))
        case ops.Pad() | ops.PadMode():
            yield from (Lane([i], [i]) for i in range(rank))  # where the size stays as it is
        case ops.Matmul() | ops.IntegerMatmul():
            yield from _broadcasting(operands, rank, range(rank - 2))
            for side, behind in enumerate((2, 1)):  # the rows of x, and the columns of y
                axes = [
                    _behind(y, behind) if i % 2 == side else None for i, y in enumerate(operands)
                ]
                yield Lane(axes, [rank - behind])
        case ops.Einsum():
            for axis, letter in enumerate(op.result):
                if all(term.count(letter) <= 1 for term in op.terms):
                    yield Lane([t.index(letter) if letter in t else None for t in op.terms], [axis])
        case ops.Normalize() | ops.RmsNorm():
            yield from _broadcasting(operands, rank, range(op.axis))
        case ops.Det():
            yield from (Lane([axis], [axis]) for axis in range(rank))
        case ops.Dft():
            yield from (Lane([axis], [axis]) for axis in range(rank - 1) if axis != op.axis)
        case ops.Lookup():
            yield from (Lane([None, axis], [axis]) for axis in range(rank))
        case ops.Quantize() | ops.Dequantize():
            for axis in range(rank):
                if op.block is None:
                    yield Lane([axis, 0, 0] if axis == op.axis else [axis], [axis])
                elif axis != op.axis:
                    yield Lane([axis] * 3, [axis])
        case ops.Attention():
            yield from (Lane([i, i, i, _behind(operands[3], 4 - i)], [i]) for i in (0, 1))
        case ops.Rotary():
            yield Lane([0, *(_behind(table, 3) for table in operands[1:])], [0])
            yield Lane([1], [1])
            yield Lane([2, *(_behind(table, 2) for table in operands[1:])], [2])
        case Recurrent():
            states = [1] * op.states
            axes = [1, None, None, None, *states, *[None] * op.has_peepholes, 0]
            yield Lane(axes[: len(operands)], [2, *states])
        case ops.IntegerConv():
            yield Lane([0], [0])
        case ops.GridSample():
            yield Lane([0, 0], [0])
        case ops.GroupedMatmul():
            yield Lane([0, None, 0], [0])
        case ops.DeformConv():
            yield Lane([0, None, 0, 0], [0])
        case ops.RoiAlign() | ops.RoiPool():
            yield from (Lane([None, 0, 0], [0], table) for table in (None, Table(0, 2)))
        case ops.Scan() if not op.states:
            yield Lane([0] * op.scanned, [0] * len(node.outputs))
        case ops.Take() | ops.Gather() | ops.Scatter() | ops.TakeAlong() | ops.PutAlong():
            yield from _indexing(node)
        case _ if operands:
            yield from _by_batching_rule(node, rank)


def _by_batching_rule(node: Node, rank: int) -> Iterator[Lane]:
    """An op that adopts a generic batching rule has thereby said what its lanes are."""
    op: Any = node.op
    rule, results = type(op).batch, len(node.outputs)
    if rule is batching.batch_elementwise:
        yield from _broadcasting(node.inputs, rank, range(rank))
    elif rule is batching.batch_first_operand:
        yield Lane([0], [0] * results)
    elif rule is batching.batch_side_by_side:
        yield from (Lane([i] * len(node.inputs), [i]) for i in range(rank) if i != op.axis)
    elif rule in (batching.batch_along_axes, batching.batch_reduction):
        worked, before = as_tuple(op.axis if hasattr(op, "axis") else op.axes), node.inputs[0].rank
        others = [] if None in worked else [i for i in range(before) if i not in worked]
        for place, axis in enumerate(others):
            yield Lane([axis], [axis if rank == before else place] * results)


def _indexing(node: Node) -> Iterator[Lane]:
    x, rank = node.inputs[0], node.outputs[0].rank
    match op := node.op:
        case ops.Take():
            added = node.inputs[1].rank
            for axis in range(x.rank):
                if axis != op.axis:
                    yield Lane([axis], [axis + (added - 1) * (axis > op.axis)])
            for table in (None, Table(op.axis, 1)):
                yield from (Lane([None, i], [op.axis + i], table) for i in range(added))
        case ops.Gather() | ops.Scatter():
            writes = isinstance(op, ops.Scatter)
            indices = node.inputs[1 + writes :]
            picked = max(index.rank for index in indices)
            for axis in range(len(indices), x.rank):
                moved = axis - len(indices) + picked
                yield Lane([axis, moved], [axis]) if writes else Lane([axis], [moved])
            tables = [Table(axis, 1 + writes + axis) for axis in range(len(indices))]
            for i in range(picked):
                axes = [_behind(index, picked - i) for index in indices]
                if writes:
                    yield from (Lane([None, i, *axes], [None], table) for table in tables)
                else:
                    yield from (Lane([None, *axes], [i], table) for table in (None, *tables))
        case ops.TakeAlong() | ops.PutAlong():
            yield from _by_batching_rule(node, rank)
            if isinstance(op, ops.PutAlong):
                yield Lane([None, op.axis, op.axis], [None], Table(op.axis, 2))
            else:
                yield Lane([None, op.axis], [op.axis])
                yield Lane([None, op.axis], [op.axis], Table(op.axis, 1))


def _broadcasting(operands: Sequence[Value], rank: int, axes: Iterable[int]) -> Iterator[Lane]:
    return (Lane([_behind(x, rank - axis) for x in operands], [axis]) for axis in axes)


def _behind(x: Value, distance: int) -> int | None:
    """The axis at that distance from the end, unless the operand is repeated along it."""
    return x.rank - distance if x.rank >= distance and x.shape[-distance] != 1 else None
