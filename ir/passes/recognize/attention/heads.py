"""Laying out queries, keys, values and masks as ``[batch, heads, length, size]``."""

from __future__ import annotations

import numpy as np

from ir import ops
from ir.building.builder import Builder
from ir.core import dims
from ir.core.graph import Value
from ir.core.types import Shape
from ir.ops.rules import replaced, with_rank
from ir.passes.patterns import Any, Div, Mul, match
from ir.passes.recognize.casts import unwidened
from ir.passes.recognize.constants import number_in
from ir.passes.recognize.nearby import FARTHEST

_scaled = Any()
_factor = Any(lambda value: 0 < (number_in(value) or 0) < np.inf)
_SCALED = Mul(_scaled, _factor) | Div(_scaled, _factor)


def unscaled(b: Builder, x: Value, steps: int = FARTHEST) -> tuple[Value, float]:
    """A value and a number whose product is ``x``."""
    if not steps:
        return x, 1
    node = unwidened(x).producer
    if isinstance(node.op, ops.Reshape | ops.Transpose):
        inner, factor = unscaled(b, node.inputs[0], steps - 1)
        return (
            (x, 1)
            if inner is node.inputs[0]
            else (b.emit(node.op, inner, *node.inputs[1:]), factor)
        )
    found = match(node, _SCALED)
    if not found or found[_scaled].shape != x.shape:
        return x, 1
    number = number_in(found[_factor]) or 1
    inner, factor = unscaled(b, found[_scaled], steps - 1)
    return inner, factor * number if isinstance(node.op, ops.Mul) else factor / number


def transposed(b: Builder, x: Value, steps: int = FARTHEST) -> Value:
    """Swap the last two axes, ahead of what changes only the others, to cancel an earlier swap."""
    op, sources = x.producer.op, x.producer.inputs
    if (
        steps
        and isinstance(op, ops.Reshape | ops.Broadcast)
        and sources[0].shape[-2:] == x.shape[-2:]
    ):
        sizes = b.vector([*x.shape[:-2], x.shape[-1], x.shape[-2]])
        return b.emit(op, transposed(b, sources[0], steps - 1), sizes)
    return b.move_axis(x, -1, -2)


def in_heads(b: Builder, x: Value, stack: Shape, batch: dims.Size, heads: dims.Size) -> list[Value]:
    """Keys or values, which a matmul broadcasts to ``stack``, with as few heads as can be, first.

    The list is empty if the stack's sizes are not known to fit the heads.
    """
    own, matrix = with_rank(x.shape, len(stack) + 2)[:-2], x.shape[-2:]
    shared = len(stack)
    while shared > 1 and own[shared - 1] == 1:
        shared -= 1
    forms = []
    for spread in ((*stack[:shared], *own[shared:]), stack):
        counts = (
            [n for n in range(1, heads + 1) if not heads % n] if isinstance(heads, int) else [1]
        )
        for count in (heads, *counts):
            if b.decide(dims.equal(batch * count, dims.product(spread))):
                whole = b.reshape(b.broadcast(x, [*spread, *matrix]), [batch, count, *matrix])
                forms += [unrepeated(b, whole, 1), whole]
                break
    return forms


def unrepeated(b: Builder, x: Value, axis: int, steps: int = FARTHEST) -> Value:
    """``x`` with one of each run of copies along the axis."""
    node, size = x.producer, x.shape[axis]
    match node.op if steps else None:
        case ops.Transpose(order=order):
            return b.transpose(unrepeated(b, node.inputs[0], order[axis], steps - 1), order)
        case ops.Cast(dtype=dtype):
            return b.cast(unrepeated(b, node.inputs[0], axis, steps - 1), dtype)
        case ops.Take(axis=along) if along == axis and node.inputs[0].rank == x.rank:
            source, indices = node.inputs[0], node.inputs[1].constant
            count = source.shape[axis]
            if indices is not None and isinstance(count, int) and count:
                runs = np.arange(count).repeat(indices.size // count)
                return source if np.array_equal(indices, runs) else x
        case ops.Broadcast() | ops.Reshape() if isinstance(size, int):
            spread = node if isinstance(node.op, ops.Broadcast) else node.inputs[0].producer
            if isinstance(spread.op, ops.Broadcast):
                return _without_copies(b, x, axis, spread.inputs[0], spread.outputs[0].shape)
    return x


def _without_copies(b: Builder, x: Value, axis: int, source: Value, spread: Shape) -> Value:
    """``x`` is ``source``, broadcast to ``spread`` and reshaped."""
    sizes, heads = with_rank(source.shape, len(spread)), x.shape[axis]
    for place, copies in enumerate(spread):
        if sizes[place] != 1 or not isinstance(copies, int) or copies < 2 or heads % copies != 0:
            continue
        behind = dims.product(spread[place + 1 :]), dims.product(x.shape[axis + 1 :])
        if b.decide(dims.equal(*behind)):
            once = b.broadcast(source, replaced(spread, place, 1))
            return b.reshape(once, replaced(x.shape, axis, heads // copies))
    return x
