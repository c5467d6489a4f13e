"""The batching rules that serve most ops. An op adopts one with ``batch = batch_elementwise``."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from attrs import evolve

from ir.core.dims import Size
from ir.core.emitter import Emitter
from ir.core.graph import Value
from ir.core.op import Op, as_tuple
from ir.ops.batching.operand import Batched, all_shared
from ir.ops.rules import replaced


def batch_elementwise(op: Op, /, b: Emitter, *operands: Batched, core: int = 0) -> Batched:
    """For an op whose operands broadcast together, but for their last ``core`` axes."""
    if all_shared(*operands):
        return operands[0].like(b.emit(op, *(x.value for x in operands)))
    layout, values = aligned(b, operands, core)
    return layout.like(b.emit(op, *values))


def aligned(b: Emitter, operands: Sequence[Batched], core: int = 0) -> tuple[Batched, list[Value]]:
    """Values that broadcast as the samples do, and an operand that shows where the batch is."""
    rank = max(x.rank for x in operands)
    leader = max((x for x in operands if not x.shared), key=lambda x: x.rank)
    leader = leader.with_rank(b, rank).before_last(b, core)
    behind = rank - leader.position

    def can_merge(x: Batched) -> bool:
        return (x.shape[-behind] if x.rank >= behind else 1) == (1 if x.shared else leader.length)

    if leader.length is not None and not all(map(can_merge, operands)):
        leader = leader.apart(b)

    def lined_up(x: Batched) -> Value:
        if not x.shared:
            return _laid_out_as(b, x.with_rank(b, rank), leader)
        if leader.length is None and x.rank > behind:
            return b.unsqueeze(x.value, x.rank - behind)
        return x.value

    return leader, list(map(lined_up, operands))


def batch_along_axes(op: Any, /, b: Emitter, x: Batched, *rest: Batched) -> Any:
    """For an op that works along its ``axis`` or ``axes`` of the first operand, and keeps them."""
    if not all_shared(*rest):
        return None
    x = x.clear_of(b, _axes(op))
    return tuple(map(x.like, b.apply(_placed(op, x), x.value, *(y.value for y in rest))))


def batch_reduction(op: Any, /, b: Emitter, x: Batched) -> Batched:
    """For an op that removes its ``axis`` or ``axes``, or leaves them with size 1."""
    if x.length == 1 and x.axis in getattr(op, "axes", ()):  # one element combines to itself
        op = evolve(op, axes=tuple(axis for axis in op.axes if axis != x.axis))
        reduced = batch_reduction(op, b, x)
        return reduced if op.keepdims else evolve(reduced, length=None)
    x = x.clear_of(b, _axes(op))
    op = _placed(op, x)
    result = b.emit(op, x.value)
    gone = _axes(op) if result.rank < x.value.rank else ()
    return x.like(result, -sum(axis < x.position for axis in gone))


def batch_side_by_side(op: Any, /, b: Emitter, *operands: Batched) -> Batched:
    """For an op along ``axis`` whose operands, all of one rank, correspond on the other axes."""
    leader = next(x for x in operands if not x.shared).clear_of(b, [op.axis])
    if leader.length is not None and any(
        x.shape[leader.position] != leader.length for x in operands
    ):
        leader = leader.apart(b)
    values = [_laid_out_as(b, x, leader) for x in operands]
    return leader.like(b.emit(_placed(op, leader), *values))


def batch_merged(
    op: Op,
    b: Emitter,
    operands: Sequence[Batched],
    axes: Sequence[int | None],
    result_axes: Sequence[int] = (0,),
) -> tuple[Batched, ...] | None:
    """For an op with a batch axis of its own, which the batch joins.

    ``axes`` gives it for each operand, or None for a weight, which must be shared.
    """
    pairs = list(zip(operands, axes, strict=True))
    if not all_shared(*(x for x, axis in pairs if axis is None)):
        return None
    length = next(x.shape[axis] for x, axis in pairs if axis is not None)
    results = b.apply(op, *(x.value if axis is None else x.joined(b, axis) for x, axis in pairs))
    return tuple(
        Batched(result, operands[0].count, axis, length)
        for result, axis in zip(results, result_axes, strict=True)
    )


def batch_first_operand(op: Op, /, b: Emitter, x: Batched, *weights: Batched) -> Any:
    """For an op that treats each place on the first axis of its first operand alone."""
    return batch_merged(op, b, [x, *weights], [0, *[None] * len(weights)])


def merged_unless_broadcast(b: Emitter, x: Batched, rank: int, length: Size) -> Value:
    """An operand that broadcasts to ``rank`` axes, the first of which the batch is joining."""
    if x.shared and (x.rank < rank or x.shape[0] == 1):
        return x.value
    stack = x.with_rank(b, rank).stacked(b)
    stack = b.broadcast(stack, replaced(stack.shape, 1, length))
    return Batched(stack, x.count, 0).joined(b, 0)


def _laid_out_as(b: Emitter, x: Batched, leader: Batched) -> Value:
    return (x.stacked if leader.length is None else x.joined)(b, leader.position)


def _axes(op: Any) -> tuple[int, ...]:
    return as_tuple(op.axis if hasattr(op, "axis") else op.axes)


def _placed(op: Any, x: Batched) -> Any:
    if hasattr(op, "axis"):
        return evolve(op, axis=x.place(op.axis))
    return evolve(op, axes=tuple(map(x.place, op.axes)))
