"""Arithmetic, comparison and logic on two operands, with the broadcasting of before opset 7."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import TypeAlias

from ir import Builder, Value
from ir.core.axes import normalize_axis
from ir.ops.rules import require_broadcast, require_shape
from opsets import Node, translates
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


# The formula, the versions with a broadcast attribute, and those that broadcast as NumPy does.
_OPERATORS: dict[str, tuple[Binary, list[int], list[int]]] = {
    "Add": (Builder.add, [1, 6], [7, 13, 14]),
    "Sub": (Builder.sub, [1, 6], [7, 13, 14]),
    "Mul": (Builder.mul, [1, 6], [7, 13, 14]),
    "Div": (Builder.div, [1, 6], [7, 13, 14]),
    "And": (Builder.and_, [1], [7]),
    "Or": (Builder.or_, [1], [7]),
    "Xor": (Builder.xor, [1], [7]),
    "Equal": (Builder.eq, [1], [7, 11, 13, 19]),
    "Less": (Builder.lt, [1], [7, 9, 13]),
    "Greater": (Builder.gt, [1], [7, 9, 13]),
    "LessOrEqual": (Builder.le, [], [12, 16]),
    "GreaterOrEqual": (Builder.ge, [], [12, 16]),
}
for _operator, (_formula, _early, _late) in _OPERATORS.items():
    translates(_operator, *_early)(partial(legacy_binary, _formula))
    translates(_operator, *_late)(partial(binary, _formula))
