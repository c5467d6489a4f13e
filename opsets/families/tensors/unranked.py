"""Working along one axis of a tensor whose rank is not known."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from ir import Builder, Value
from ir.core import dims
from ir.core.axes import normalize_axis
from ir.core.combiner import PROD


def along_axis(b: Builder, x: Value, axis: int, work: Callable[[Value, int], Value]) -> Value:
    """Apply ``work``, which replaces the axis that it is given by any number of axes."""
    (result,) = along_shared_axis(b, [x], axis, lambda parts, axis: [work(parts[0], axis)])
    return result


def along_shared_axis(
    b: Builder,
    operands: Sequence[Value],
    axis: int,
    work: Callable[[Sequence[Value], int], Sequence[Value]],
) -> Sequence[Value]:
    """Without a rank, ``work`` sees three axes: all before, the axis itself, and all after."""
    if operands[0].type.shape is not None:
        return work(operands, normalize_axis(axis, operands[0].rank))
    thirds = [_sizes_around(b, x, axis) for x in operands]
    before, _, after = thirds[0]
    for others in thirds[1:]:
        for one, other in ((before, others[0]), (after, others[2])):
            b.require(dims.equal(one.shape[0], other.shape[0]), "the ranks must be equal")
            b.check(b.eq(one, other), f"the shapes may differ only on axis {axis}")
    views = [as_three_axes(b, x, axis) for x in operands]
    return [b.reshape(y, b.concat([before, _inner_sizes(b, y), after], 0)) for y in work(views, 1)]


def as_three_axes(b: Builder, x: Value, axis: int) -> Value:
    """All before the axis, the axis itself, and all after."""
    sizes = [b.reduce(PROD, third, None) for third in _sizes_around(b, x, axis)]
    return b.reshape(x, b.stack(sizes, 0))


def as_matrix(b: Builder, x: Value, axis: int) -> Value:
    """All before the axis, and all from it on."""
    view = as_three_axes(b, x, axis)
    return b.reshape(view, [view.shape[0], view.shape[1] * view.shape[2]])


def _sizes_around(b: Builder, x: Value, axis: int) -> list[Value]:
    sizes = b.shape_of(x)
    (rank,) = sizes.shape
    least = axis + 1 if axis >= 0 else -axis
    b.require(dims.at_most(least, rank), f"axis {axis} is out of range")
    position = dims.from_end(axis, rank)
    return b.split(sizes, 0, [position, 1, rank - position - 1])


def _inner_sizes(b: Builder, x: Value) -> Value:
    sizes = b.shape_of(x)
    return b.slice(sizes, 0, 1, sizes.shape[0] - 2)
