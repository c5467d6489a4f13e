"""Arithmetic, comparison and logic on two operands, with the broadcasting of before opset 7."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import TypeAlias

from ir import Builder, Op, Value, ops
from ir.core.axes import normalize_axis
from ir.ops.rules import require_broadcast, require_shape
from opsets import Node, translates
from opsets.engine.registry import AsOp
from opsets.errors import InvalidModelError

Binary: TypeAlias = Callable[[Builder, Value, Value], Value]


def binary(formula: Binary, b: Builder, node: Node) -> Value:
    return formula(b, *node.inputs)


def legacy_binary(formula: Binary, b: Builder, node: Node) -> Value:
    """Only the second operand is broadcast, only on request, and from ``axis`` on."""
    x, y = node.inputs
    axis = node.integer("axis") if node.has("axis") else None
    if not node.flag("broadcast"):
        if x.type.shape is not None and y.type.shape is not None:
            require_shape(b, y.shape, x.shape, "without broadcast=1, the second operand")
        return formula(b, x, y)
    if y.tensor.static_size == 1:
        return formula(b, x, b.reshape(y, []))
    if axis is None and None in (x.type.shape, y.type.shape):
        return formula(b, x, y)
    start = x.rank - y.rank if axis is None else normalize_axis(axis, x.rank)
    if not 0 <= start <= x.rank - y.rank:
        raise InvalidModelError(f"{y.type} does not fit in {x.type} from axis {start} on")
    require_broadcast(b, y.shape, x.shape[start : start + y.rank], "the second operand")
    aligned = b.reshape(y, y.shape + (1,) * (x.rank - y.rank - start))
    return b.reshape(formula(b, x, aligned), x.shape)


def _as_op(op: Op) -> Binary:
    return lambda b, x, y: b.emit(op, x, y)


# The formula, the versions with a broadcast attribute, and those that broadcast as NumPy does.
_OPERATORS: dict[str, tuple[Binary | Op, list[int], list[int]]] = {
    "Add": (ops.Add(), [1, 6], [7, 13, 14]),
    "Sub": (ops.Sub(), [1, 6], [7, 13, 14]),
    "Mul": (ops.Mul(), [1, 6], [7, 13, 14]),
    "Div": (ops.Div(), [1, 6], [7, 13, 14]),
    "And": (ops.And(), [1], [7]),
    "Or": (ops.Or(), [1], [7]),
    "Xor": (ops.Xor(), [1], [7]),
    "Equal": (ops.Eq(), [1], [7, 11, 13, 19]),
    "Less": (ops.Lt(), [1], [7, 9, 13]),
    "Greater": (Builder.gt, [1], [7, 9, 13]),
    "LessOrEqual": (ops.Le(), [], [12, 16]),
    "GreaterOrEqual": (Builder.ge, [], [12, 16]),
}
for _operator, (_how, _early, _late) in _OPERATORS.items():
    _formula = _as_op(_how) if isinstance(_how, Op) else _how
    translates(_operator, *_early)(partial(legacy_binary, _formula))
    translates(_operator, *_late)(AsOp(_how) if isinstance(_how, Op) else partial(binary, _how))
