"""Elementwise ops that change nothing, or that one op can do. NaN and infinity stay as they are."""

from __future__ import annotations

import math

from ir import ops
from ir.building.builder import Builder
from ir.core import dtypes
from ir.core.dtypes import BOOL, FLOATS, INTEGERS, DType
from ir.core.graph import Node, Value
from ir.ops.elementwise import Elementwise
from ir.passes import patterns as p
from ir.passes.recognize.casts import holds
from ir.passes.recognize.constants import is_all, number_in
from ir.passes.recognize.shapes import broadcasts_to
from ir.passes.rewriter import rule
from ir.passes.simplify.reading import comes_only_from, is_ceiling, is_read_once, is_spelled_norm

_X, _Y = p.Any(), p.Any()
_IS_NAN = p.Not(p.Eq(_X, _X))


@rule(ops.Mul, ops.Div, ops.Pow, ops.And, ops.Or, ops.Xor, ops.Max, ops.Min, ops.Eq)
def neutral_operand(b: Builder, node: Node) -> Value | None:
    if (neutral := _neutral(node)) is None:
        return None
    commutes = not isinstance(node.op, ops.Div | ops.Pow)
    for x, other in (node.inputs, node.inputs[::-1])[: 1 + commutes]:
        if is_all(other, neutral) and not is_spelled_norm(x):
            return x
    return None


def _neutral(node: Node) -> float | None:
    dtype = node.inputs[0].dtype
    match node.op:
        case ops.Mul() | ops.Div() | ops.Pow():
            return 1
        case ops.And() | ops.Eq() if dtype == BOOL:
            return 1
        case ops.Or() | ops.Xor():
            return 0
        case ops.Max() | ops.Min() if dtype in FLOATS:
            return math.inf if isinstance(node.op, ops.Min) else -math.inf
    return None


@rule(ops.Neg, ops.Not, ops.Abs, ops.Relu, ops.Floor, ops.Round)
def twice(b: Builder, node: Node) -> Value | None:
    (x,) = node.inputs
    if x.producer.op != node.op:
        return None
    return x.producer.inputs[0] if isinstance(node.op, ops.Neg | ops.Not) else x


@rule(ops.And, ops.Or, ops.Max, ops.Min)
def with_itself(b: Builder, node: Node) -> Value | None:
    x, y = node.inputs
    return x if x is y else None


@rule(ops.Select)
def selection(b: Builder, node: Node) -> Value | None:
    truth, then, otherwise = node.inputs
    if (known := number_in(truth)) is not None:
        return then if known else otherwise
    if then is otherwise:
        return then
    if comes_only_from(truth, ops.Not) and not p.match(truth.producer, _IS_NAN):
        return b.select(truth.producer.inputs[0], otherwise, then)
    return None


@rule(ops.Cast)
def cast_of_cast(b: Builder, node: Node) -> Value | None:
    (between,) = node.inputs
    if not isinstance(between.producer.op, ops.Cast):
        return None
    (x,), dtype = between.producer.inputs, node.outputs[0].dtype
    is_exact = _holds(between.dtype, x.dtype)
    # Out of range, an integer wraps and a float does not.
    same_kind = x.dtype == BOOL or (x.dtype in FLOATS) == (between.dtype in FLOATS)
    return b.cast(x, dtype) if is_exact and same_kind else None


def _holds(wide: DType, narrow: DType) -> bool:
    if narrow == BOOL:
        return wide in INTEGERS or (wide in FLOATS and wide.itemsize > 1)
    if not {wide, narrow} <= INTEGERS:
        return holds(wide, narrow)
    (low, high), (least, greatest) = map(dtypes.finite_range, (wide, narrow))
    return int(low) <= int(least) and int(greatest) <= int(high)


_RECIPROCAL = p.Div(p.Any(lambda one: is_all(one, 1)), _Y)
_QUOTIENT = p.Mul(_X, _RECIPROCAL)


@rule(ops.Mul)
def times_reciprocal(b: Builder, node: Node) -> Value | None:
    if node.outputs[0].dtype in FLOATS and (found := p.match(node, _QUOTIENT, exclusive=True)):
        return b.div(found[_X], found[_Y])
    return None


_NEGATION = p.Neg(_Y)
_NEGATED = p.Add(_X, _NEGATION)


@rule(ops.Add)
def plus_negation(b: Builder, node: Node) -> Value | None:
    found = p.match(node, _NEGATED, exclusive=True)
    return b.sub(found[_X], found[_Y]) if found and not is_ceiling(found[_NEGATION]) else None


@rule(ops.Clip, ops.Relu, ops.Max, ops.Min)
def bounds(b: Builder, node: Node) -> Value | None:
    """Two clamps by constants are one."""
    if not (outer := _clamp(node)) or not is_read_once(outer[0]):
        return None
    if not (inner := _clamp(outer[0].producer)):
        return None
    x, low, high = inner[0], max(inner[1], outer[1]), min(inner[2], outer[2])
    if not (math.isfinite(low) and math.isfinite(high) and low <= high):
        return None
    return b.emit(ops.Clip(), x, b.scalar(low, x.dtype), b.scalar(high, x.dtype))


def _clamp(node: Node) -> tuple[Value, float, float] | None:
    """The operand and the bounds."""
    if not isinstance(node.op, ops.Clip | ops.Relu | ops.Max | ops.Min):
        return None
    x, *limits = node.inputs
    numbers = [n for limit in limits if (n := number_in(limit)) is not None]
    if x.dtype not in FLOATS or len(numbers) < len(limits):
        return None
    if isinstance(node.op, ops.Clip):
        return x, numbers[0], numbers[1]
    if isinstance(node.op, ops.Min):
        return x, -math.inf, numbers[0]
    return x, numbers[0] if numbers else 0, math.inf


@rule(Elementwise)
def implicit_broadcast(b: Builder, node: Node) -> Value | None:
    """An operand need not be repeated to a shape that another has."""
    if isinstance(node.op, ops.Clip | ops.Prelu):  # their operands are not equals
        return None
    for place, x in enumerate(node.inputs):
        others = [*node.inputs[:place], *node.inputs[place + 1 :]]
        if isinstance(x.producer.op, ops.Broadcast):
            source = x.producer.inputs[0]
            if _is_restored(b, source, x, others):
                others.insert(place, source)
                return b.emit(node.op, *others)
    return None


def _is_restored(b: Builder, source: Value, x: Value, others: list[Value]) -> bool:
    """Whether each axis along which ``x`` repeats ``source`` is as long in one of the others."""
    if not broadcasts_to(b, source.shape, x.shape):
        return False
    shapes = [value.shape for value in (source, *others)]
    return all(
        any(len(shape) >= back and b.same_shape([shape[-back]], [size]) for shape in shapes)
        for back, size in enumerate(reversed(x.shape), 1)
    )


RULES = (
    *(neutral_operand, twice, with_itself, selection, cast_of_cast),
    *(times_reciprocal, plus_negation, bounds, implicit_broadcast),
)
