"""Taking the scale and the bias that follow a norm into it."""

from __future__ import annotations

from collections.abc import Sequence

from ir import ops
from ir.building.builder import Builder
from ir.core import dims
from ir.core.graph import Node, Value
from ir.ops.rules import with_rank
from ir.passes.recognize.constants import is_all
from ir.passes.rewriter import rule


@rule(ops.Mul, ops.Add)
def absorb(b: Builder, node: Node) -> Value | None:
    """``norm(x) * scale`` or ``norm(x) + bias``, also across a transposition or a reshape."""
    slot = 1 if isinstance(node.op, ops.Mul) else 2
    for y, parameter in (node.inputs, node.inputs[::-1]):
        moved = isinstance(y.producer.op, ops.Transpose | ops.Reshape)
        normed = y.producer.inputs[0] if moved else y
        norm = normed.producer
        if not _has_room(norm, slot) or not all(map(_is_only_scaled, (y, normed))):
            continue
        if parameter.rank > y.rank:
            continue
        sizes = zip(with_rank(parameter.shape, y.rank), y.shape, strict=True)
        if all(size in (1, full) for size, full in sizes):
            return _with_parameter(b, y, norm, slot, parameter)
    return None


def _has_room(norm: Node, slot: int) -> bool:
    if not isinstance(norm.op, ops.Normalize | ops.RmsNorm) or slot >= len(norm.inputs):
        return False
    return all(map(is_all, norm.inputs[slot:], (1, 0)[slot - 1 :]))


def _is_only_scaled(value: Value) -> bool:
    """Several readers are the norms of one tensor, if they all do the same."""
    return not value.is_output and len({type(user.op) for user in value.users}) <= 1


def _with_parameter(b: Builder, y: Value, norm: Node, slot: int, parameter: Value) -> Value | None:
    assert isinstance(norm.op, ops.Normalize | ops.RmsNorm)
    operands, axis, move = list(norm.inputs), norm.op.axis, y.producer.op
    x, sizes = operands[0], with_rank(parameter.shape, y.rank)
    if isinstance(move, ops.Transpose):
        back = [move.order.index(place) for place in range(y.rank)]
        if not _is_one_at(range(axis), [sizes[place] for place in back]):
            return None
        operands[slot] = _trimmed(b, b.transpose(b.reshape(parameter, sizes), back), axis)
        return b.emit(move, b.emit(norm.op, *operands))
    core = x.shape[axis:]
    per_channel = axis == 2 and y.rank > 1 and _is_one_at([0, *range(2, y.rank)], sizes)
    if y.shape[y.rank - len(core) :] == core and _is_one_at(range(y.rank - len(core)), sizes):
        operands[slot] = _trimmed(b, parameter, max(parameter.rank - len(core), 0))
    elif per_channel and y.producer is norm:
        operands[slot] = parameter
    elif per_channel and (grouped := _by_group(x, y)):
        if x.shape != grouped:
            if slot == 2 and not is_all(operands[1], 1):
                return None
            neutral = [b.scalar(number, x.dtype) for number in (1, 0)]
            operands = [b.reshape(x, grouped), *neutral][: len(operands)]
        operands[slot] = b.reshape(parameter, [*grouped[1:3], 1] if sizes[1] != 1 else [])
    else:
        return None
    return b.reshape(b.emit(norm.op, *operands), y.shape)


def _is_one_at(axes: Sequence[int], sizes: Sequence[dims.Size]) -> bool:
    return all(sizes[axis] == 1 for axis in axes)


def _trimmed(b: Builder, parameter: Value, count: int) -> Value:
    return b.reshape(parameter, parameter.shape[count:])


def _by_group(x: Value, y: Value) -> tuple[dims.Size, ...] | None:
    """``[samples, groups, channels in a group, positions]``, if ``x`` is ``y`` in groups."""
    (samples, channels, *rest), groups = y.shape, x.shape[1]
    if x.shape[0] != samples or not isinstance(channels, int) or not isinstance(groups, int):
        return None
    if not groups or channels % groups:
        return None
    return samples, groups, channels // groups, dims.product(rest)
