"""The rotary embedding of positions: by halves or interleaved, of all features or the first."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from ir import ops
from ir.building.builder import Builder
from ir.core import dims
from ir.core.graph import Node, Value
from ir.ops.rules import replaced, with_rank
from ir.passes.patterns import Any, Concat, Match
from ir.passes.recognize.casts import find, operand, unwidened
from ir.passes.recognize.nearby import follows
from ir.passes.recognize.shapes import broadcasts_to, relaid
from ir.passes.recognize.statistics import reshaped
from ir.passes.recognize.tables import is_paired
from ir.passes.rewriter import rule

x, first, second, cos, sin = Any(), Any(), Any(), Any(), Any()

_swapped = Concat(reshaped(-second), reshaped(first))
_rotated = reshaped(_swapped)
_BY_SWAPPING = x * cos + _rotated * sin
_real, _imaginary = first * cos - second * sin, first * sin + second * cos
_joined = Concat(reshaped(_real), reshaped(_imaginary))

_HEAD_AXES = (1, 2, 0)


class _Run(NamedTuple):
    """Features of ``source``, evenly spaced along its last axis."""

    source: Value
    start: int
    step: int
    length: int


def _run(b: Builder, value: Value) -> _Run | None:
    """The features that a value holds, in whatever shape."""
    value = unwidened(value)
    node = value.producer
    if isinstance(node.op, ops.Reshape):
        return _run(b, node.inputs[0])
    if isinstance(node.op, ops.Slice) and len(node.op.axes) == 1:
        axis, step, count = node.op.axes[0], node.op.steps[0], value.shape[node.op.axes[0]]
    elif isinstance(node.op, ops.Take) and not node.inputs[1].rank:
        axis, step, count = node.op.axis, 1, 1
    else:
        return None
    source, starts = unwidened(node.inputs[0]), node.inputs[1].constant
    if starts is None or not isinstance(count, int) or (start := starts.item()) < 0:
        return None
    if source.shape[axis] == 2 and count == 1 and source.rank > 2:  # the pairs have an axis
        *rows, outer, inner = source.shape
        pairs = outer if axis == source.rank - 1 else inner
        if (
            axis >= len(rows)
            and isinstance(pairs, int)
            and isinstance(source.producer.op, ops.Reshape)
        ):
            flat = unwidened(b.reshape(source, [*rows, 2 * pairs]))
            return (
                _Run(flat, start, 2, pairs)
                if axis > len(rows)
                else _Run(flat, start * pairs, 1, pairs)
            )
    return _Run(source, start, step, count) if axis == source.rank - 1 else None


def _pairs(b: Builder, found: Match, joined: Value) -> tuple[Value, bool] | None:
    """The features that are paired, and whether interleaved, if ``joined`` keeps their order."""
    one, other = _run(b, found[first]), _run(b, found[second])
    if not one or not other or one.start or one[::2] != other[::2] or one.length != other.length:
        return None
    source, _, step, n = one
    if (step, other.start) not in ((1, n), (2, 1)) or not b.decide(
        dims.at_most(2 * n, source.shape[-1])
    ):
        return None
    node, rows = joined.producer, source.shape[:-1]
    assert isinstance(node.op, ops.Concat)
    is_two_parts = len(node.inputs) >= 2 and node.inputs[0].shape == node.inputs[1].shape
    part = node.inputs[0].shape
    if not is_two_parts or dims.product(part) != dims.product(rows) * n:
        return None
    if dims.product(part[node.op.axis :]) != (1 if step == 2 else n):
        return None
    return b.slice(source, -1, 0, 2 * n), step == 2


@rule(ops.Add)
def by_swapping(b: Builder, node: Node) -> Value | None:
    """``x * cos + (-second, first) * sin``, with tables that hold each entry twice."""

    def fits(found: Match) -> bool:
        pairs = len(found[_swapped].producer.inputs) == 2 and _pairs(b, found, found[_swapped])
        if (
            not pairs
            or unwidened(pairs[0]) is not found[x]
            or found[_rotated].shape != found[x].shape
        ):
            return False
        return is_paired(found[cos], pairs[1]) and is_paired(found[sin], pairs[1])

    found = follows(node, ops.Concat) and find(node, _BY_SWAPPING, fits)
    if not found or not (pairs := _pairs(b, found, found[_swapped])):
        return None
    size, step = found[x].shape[-1], 2 if pairs[1] else 1
    tables = [operand(b, node, found[table]) for table in (cos, sin)]
    if any(table.shape[-1:] != (size,) for table in tables):
        return None
    halves = [b.slice(table, -1, 0, size // 2, step) for table in tables]
    return _rotary(b, operand(b, node, found[x]), halves, pairs[1])


@rule(ops.Concat)
def by_parts(b: Builder, node: Node) -> Value | None:
    """``(first * cos - second * sin, first * sin + second * cos)``, as complex numbers turn."""
    assert isinstance(node.op, ops.Concat)
    result = node.outputs[0]

    def fits(found: Match) -> bool:
        shapes = {found[part].shape for part in (first, second, _real, _imaginary)}
        return len(shapes) == 1 and bool(_pairs(b, found, result))

    found = follows(node, ops.Mul, steps=4) and find(node, _joined, fits)
    if not found or not (pairs := _pairs(b, found, result)):
        return None
    features, part = pairs[0], found[first].shape
    half = (*features.shape[:-1], features.shape[-1] // 2)
    tables = [relaid(b, operand(b, node, found[table]), part, half) for table in (cos, sin)]
    if (y := _rotary(b, operand(b, node, features), tables, pairs[1])) is None:
        return None
    size = node.inputs[0].shape[node.op.axis]
    y = b.reshape(y, replaced(result.shape, node.op.axis, 2 * size))
    y = b.concat([y, *node.inputs[2:]], node.op.axis)
    return whole if isinstance(whole := with_the_rest(b, y.producer), Value) else y


@rule(ops.Concat)
def with_the_rest(b: Builder, node: Node) -> Value | None:
    """The features that are not rotated, joined on again."""
    assert isinstance(node.op, ops.Concat)
    rotated = node.inputs[0]
    turned = rotated.producer
    while isinstance(turned.op, ops.Transpose | ops.Reshape):
        turned = turned.inputs[0].producer
    if not isinstance(turned.op, ops.Rotary) or len(node.inputs) != 2:
        return None
    rest = _run(b, node.inputs[1])
    if not rest or rest.step != 1 or node.op.axis != rotated.rank - 1 or rotated.rank > 4:
        return None
    whole = b.cast(rest.source, rotated.dtype)
    if whole.shape != node.outputs[0].shape or rest.start != rotated.shape[-1]:
        return None
    for heads in _HEAD_AXES:
        part = _to_heads(b, b.cast(b.slice(rest.source, -1, 0, rest.start), rotated.dtype), heads)
        if (
            part is turned.inputs[0]
            and _from_heads(b, turned.outputs[0], heads, rotated.rank) is rotated
        ):
            y = b.emit(turned.op, _to_heads(b, whole, heads), *turned.inputs[1:])
            return _from_heads(b, y, heads, rotated.rank)
    return None


def _rotary(
    b: Builder, features: Value, tables: Sequence[Value], interleaved: bool
) -> Value | None:
    """The heads are along an axis on which the tables do not vary."""
    shape, rank = tables[0].shape, features.rank
    if tables[1].shape != shape or not len(shape) <= rank <= 4:
        return None
    sizes, full = with_rank(shape, 4), with_rank(features.shape, 4)
    if 2 * sizes[3] != full[3] or not broadcasts_to(b, sizes[:3], full[:3]):
        return None
    for heads in (axis for axis in _HEAD_AXES if sizes[axis] == 1):
        tables = [b.reshape(table, replaced(sizes, heads)) for table in tables]
        y = b.emit(ops.Rotary(interleaved), _to_heads(b, features, heads), *tables)
        return _from_heads(b, y, heads, rank)
    return None


def _to_heads(b: Builder, value: Value, heads: int) -> Value:
    return b.move_axis(b.reshape(value, with_rank(value.shape, 4)), heads, 1)


def _from_heads(b: Builder, value: Value, heads: int, rank: int) -> Value:
    moved = b.move_axis(value, 1, heads)
    return b.reshape(moved, moved.shape[4 - rank :])


RULES = (by_swapping, by_parts, with_the_rest)
