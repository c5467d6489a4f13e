"""Slices, joins and lookups that undo each other, or that are one."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ir import ops
from ir.building.builder import Builder
from ir.core import dims
from ir.core.dims import Size
from ir.core.graph import Node, Value
from ir.ops.rules import replaced
from ir.passes.rewriter import rule
from ir.passes.simplify.reading import comes_only_from

_MOST_PARTS = 64
"""Longer joins are not looked into, since each of their readers would go through them."""


class _Cut(NamedTuple):
    start: Size
    size: Size
    step: int = 1


def _cuts(b: Builder, node: Node) -> dict[int, _Cut]:
    """By axis; none unless the node is a slice at places that shapes decide."""
    if not isinstance(node.op, ops.Slice):
        return {}
    _, starts, sizes = node.inputs
    if not all(x.constant is not None or b.is_symbolic(x) for x in (starts, sizes)):
        return {}
    cuts = map(_Cut, b.sizes(starts), b.sizes(sizes), node.op.steps)
    return dict(zip(node.op.axes, cuts, strict=True))


def _sliced(b: Builder, x: Value, cuts: dict[int, _Cut]) -> Value:
    starts, sizes, steps = zip(*cuts.values(), strict=True)
    return b.emit(ops.Slice(tuple(cuts), steps), x, b.vector(starts), b.vector(sizes))


def _is_lone_slice(x: Value) -> bool:
    """The parts that one node of the source cut a tensor into are written as one node again."""
    origin = x.producer.origin
    return comes_only_from(x, ops.Slice) and not (origin and len(origin.outputs) > 1)


@rule(ops.Slice)
def slice_of_slice(b: Builder, node: Node) -> Value | None:
    x = node.inputs[0]
    if not _is_lone_slice(x):
        return None
    cuts, outer = _cuts(b, x.producer), _cuts(b, node)
    if not cuts or not outer:
        return None
    for axis, (start, size, step) in outer.items():
        first = cuts.get(axis, _Cut(0, size))
        cuts[axis] = _Cut(first.start + start * first.step, size, first.step * step)
    fits = all(cut.step < 2**31 for cut in cuts.values())
    return _sliced(b, x.producer.inputs[0], cuts) if fits else None


@rule(ops.Slice)
def slice_of_concat(b: Builder, node: Node) -> Value | None:
    """A slice that takes one of the parts."""
    join = node.inputs[0].producer
    if not isinstance(join.op, ops.Concat) or len(join.inputs) > _MOST_PARTS:
        return None
    cuts, axis = _cuts(b, node), join.op.axis
    start: Size = 0
    for part in join.inputs:
        if cuts == {axis: _Cut(start, part.shape[axis])}:
            return part
        start += part.shape[axis]
    return None


@rule(ops.Concat)
def concat(b: Builder, node: Node) -> Value | None:
    """Without empty parts and inner joins, and with neighbouring slices of a tensor as one."""
    assert isinstance(node.op, ops.Concat)
    axis, parts = node.op.axis, list[Value]()
    for part in node.inputs:
        is_inner = part.producer.op == node.op and comes_only_from(part, ops.Concat)
        if is_inner and len(part.producer.inputs) <= _MOST_PARTS:
            parts += part.producer.inputs
        elif part.shape[axis] != 0:
            parts.append(part)
    if not parts:
        return None
    if whole := _rejoined(b, parts, axis):
        return whole
    return None if tuple(parts) == node.inputs else b.concat(parts, axis)


def _rejoined(b: Builder, parts: list[Value], axis: int) -> Value | None:
    if not (first := _cuts(b, parts[0].producer).get(axis)):
        return None
    source, end = parts[0].producer.inputs[0], first.start
    for part in parts:
        follows = _cuts(b, part.producer) == {axis: _Cut(end, part.shape[axis])}
        if not follows or part.producer.inputs[0] is not source:
            return None
        end += part.shape[axis]
    # The start of an empty slice means nothing.
    if first.start != 0 and not b.decide(dims.at_most(1, first.size)):
        return None
    return b.slice(source, axis, first.start, end - first.start)


@rule(ops.Reshape)
def element_of_axis(b: Builder, node: Node) -> Value | None:
    """A slice of one element, whose axis is then dropped, is a lookup."""
    x = node.inputs[0]
    cuts = _cuts(b, x.producer) if _is_lone_slice(x) else {}
    if len(cuts) != 1:
        return None
    ((axis, (start, size, _)),) = cuts.items()
    if size != 1 or not isinstance(start, int) or node.outputs[0].shape != replaced(x.shape, axis):
        return None
    return b.take(x.producer.inputs[0], start, axis) if start >= 0 else None


@rule(ops.Take)
def take_in_order(b: Builder, node: Node) -> Value | None:
    """A lookup of every element where it stands is at most a reshape."""
    assert isinstance(node.op, ops.Take)
    x, indices = node.inputs
    array, length = indices.constant, x.shape[node.op.axis]
    if array is None or array.size != length or (array.ravel() != np.arange(array.size)).any():
        return None
    is_free = array.ndim == 1 or x.tensor.static_shape is not None
    return b.reshape(x, replaced(x.shape, node.op.axis, *array.shape)) if is_free else None


@rule(ops.Take)
def take_of_concat(b: Builder, node: Node) -> Value | None:
    """An element of a stack is what was stacked."""
    assert isinstance(node.op, ops.Take)
    (x, indices), axis = node.inputs, node.op.axis
    parts, array = x.producer.inputs, indices.constant
    if x.producer.op != ops.Concat(axis) or array is None or array.ndim:
        return None
    if not -len(parts) <= array < len(parts) <= _MOST_PARTS:
        return None
    is_stack = all(part.shape[axis] == 1 for part in parts)
    return b.squeeze(parts[int(array)], axis) if is_stack else None


@rule(ops.Broadcast)
def broadcast_of_broadcast(b: Builder, node: Node) -> Value | None:
    x, sizes = node.inputs
    return b.broadcast(x.producer.inputs[0], sizes) if comes_only_from(x, ops.Broadcast) else None


RULES = (
    *(slice_of_slice, slice_of_concat, concat, element_of_axis),
    *(take_in_order, take_of_concat, broadcast_of_broadcast),
)
