"""Proving that a table of cosines or sines gives both features of each pair the same entry."""

from __future__ import annotations

import numpy as np

from ir import ops
from ir.core import dims
from ir.core.graph import Value
from ir.core.types import Shape
from ir.ops.elementwise import Elementwise

_DEEPEST = 12


def is_paired(table: Value, interleaved: bool, axis: int = -1, depth: int = _DEEPEST) -> bool:
    """Whether neighbours along the axis are equal or, unless ``interleaved``, its two halves.

    The axis counts from the end, as broadcasting does.
    """

    def paired(value: Value, at: int = axis) -> bool:
        return is_paired(value, interleaved, at, depth - 1)

    if table.rank < -axis or table.shape[axis] == 1:
        return True
    node, size, place = table.producer, table.shape[axis], table.rank + axis
    if not depth or not isinstance(size, int) or size % 2:
        return False
    match node.op:
        case ops.Constant(array=array):
            parts = np.moveaxis(array, axis, 0)
            one, other = (parts[::2], parts[1::2]) if interleaved else np.split(parts, 2)
            return np.array_equal(one, other)
        case ops.Concat() if node.op.axis == place:
            half = len(node.inputs) // 2
            return not interleaved and node.inputs[:half] == node.inputs[half:]
        case Elementwise() | ops.Cast() | ops.Concat():
            return all(map(paired, node.inputs))
        case ops.Broadcast():
            return paired(node.inputs[0])
        case ops.Matmul() if axis >= -2:
            return paired(node.inputs[axis])
        case ops.Transpose(order=order):
            return paired(node.inputs[0], order[place] - table.rank)
        case ops.Slice(axes=axes) if place not in axes:
            return paired(node.inputs[0])
        case ops.Take() if node.op.axis + node.inputs[1].rank <= place:
            return paired(node.inputs[0])
        case ops.Take() if node.op.axis == place and node.inputs[1].rank == 1:
            return paired(node.inputs[1], -1)
        case ops.Gather() if -axis <= node.inputs[0].rank - len(node.inputs[1:]):
            return paired(node.inputs[0])
        case ops.Reshape():
            source, behind = node.inputs[0], dims.product(table.shape[place + 1 :])
            if (same := _axis_of(source.shape, size, behind)) is not None:
                return paired(source, same)
            twins = _axis_of(source.shape, 2, behind if interleaved else behind * size // 2)
            return twins is not None and is_paired(source, False, twins, depth - 1)
    return False


def _axis_of(shape: Shape, size: int, behind: dims.Size) -> int | None:
    """The axis of this size that has so many elements behind it."""
    axes = range(-1, -len(shape) - 1, -1)
    fit = (
        a for a in axes if shape[a] == size and dims.product(shape[len(shape) + a + 1 :]) == behind
    )
    return next(fit, None)
