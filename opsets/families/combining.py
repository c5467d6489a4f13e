"""Elementwise operators of several operands: choices, powers, remainders, bits and folds."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial, reduce

import numpy as np

from ir import Builder, Value
from ir.core.dtypes import FLOAT32, FLOAT64, FLOATS, INT64, INTEGERS, DType
from ir.ops.modulo import Mod
from opsets import Node, translates
from opsets.common import in_float32, require_same_shapes
from opsets.errors import InvalidModelError
from opsets.families.arithmetic import binary, legacy_binary

translates("Pow", 1)(partial(legacy_binary, Builder.pow))
translates("BitwiseAnd", 18)(partial(binary, Builder.and_))
translates("BitwiseOr", 18)(partial(binary, Builder.or_))
translates("BitwiseXor", 18)(partial(binary, Builder.xor))


@translates("Where", 9, 16)
def where(b: Builder, node: Node) -> Value:
    return b.select(*node.inputs)


@translates("BitShift", 11, 28)
def bit_shift(b: Builder, node: Node) -> Value:
    return node.choice("direction", {"LEFT": b.shl, "RIGHT": b.shr})(*node.inputs)


@translates("Mod", 10, 13)
def mod_10(b: Builder, node: Node) -> Value:
    if node.inputs[0].dtype in FLOATS and not node.flag("fmod"):
        raise InvalidModelError("before opset 28, attribute 'fmod' must be 1 for floats")
    return mod_28(b, node)


@translates("Mod", 28)
def mod_28(b: Builder, node: Node) -> Value:
    fmod = node.integer("fmod")
    if fmod not in (0, 1):
        raise InvalidModelError(f"attribute 'fmod' is {fmod}, and must be 0 or 1")
    return b.rem(*node.inputs) if fmod else b.emit(Mod(), *node.inputs)


@translates("Pow", 7, 12, 13, 15)
def power(b: Builder, node: Node) -> Value:
    """The exponent may have any dtype; the result has that of the base."""
    x, y = node.inputs
    if x.dtype == y.dtype or _is_constant_that_fits(y, x.dtype):
        return b.pow(x, b.cast(y, x.dtype))
    formula = _integer_power if x.dtype in INTEGERS else _float_power
    return b.cast(formula(b, x, y), x.dtype)


def _is_constant_that_fits(value: Value, dtype: DType) -> bool:
    if value.constant is None:
        return False
    with np.errstate(all="ignore"):
        return bool(value.constant.astype(dtype).tolist() == value.constant.tolist())


def _integer_power(b: Builder, x: Value, y: Value) -> Value:
    """Exact wherever the exponent is whole."""
    exact = b.pow(b.cast(x, INT64), b.cast(y, INT64))
    if y.dtype in INTEGERS:
        return exact
    return b.select(b.eq(b.floor(y), y), exact, b.cast(_float_power(b, x, y), INT64))


def _float_power(b: Builder, x: Value, y: Value) -> Value:
    # A constant exponent is no reason to bring double into a graph.
    in_double = x.dtype == FLOAT64 or (y.dtype == FLOAT64 and y.constant is None)
    base, exponent = (b.cast(operand, FLOAT64 if in_double else FLOAT32) for operand in (x, y))
    result = b.pow(base, exponent)
    if y.dtype in FLOATS:
        return result
    # As a float, a large odd exponent has become even. The sign of a zero shows in its inverse.
    signed = b.lt(b.add(base, b.div(1, base)), 0)
    negative = b.and_(signed, b.eq(b.and_(y, 1), 1))
    return b.select(negative, b.neg(b.abs(result)), result)


def _max(b: Builder, *operands: Value) -> Value:
    return reduce(b.max, operands)


def _min(b: Builder, *operands: Value) -> Value:
    return reduce(b.min, operands)


def _sum(b: Builder, *operands: Value) -> Value:
    if len(operands) <= 2:
        return reduce(b.add, operands)
    return in_float32(b, lambda *wide: reduce(b.add, wide), *operands)


def _mean(b: Builder, *operands: Value) -> Value:
    return in_float32(b, lambda *wide: b.div(_sum(b, *wide), len(wide)), *operands)


def _of_one_shape(formula: Callable[..., Value], b: Builder, node: Node) -> Value:
    require_same_shapes(b, *node.inputs)
    return formula(b, *node.inputs)


def _broadcasting(formula: Callable[..., Value], b: Builder, node: Node) -> Value:
    return formula(b, *node.inputs)


# The formula, and the versions that broadcast. Versions 1 and 6 do not.
_FOLDS: dict[str, tuple[Callable[..., Value], list[int]]] = {
    "Max": (_max, [8, 12, 13]),
    "Min": (_min, [8, 12, 13]),
    "Sum": (_sum, [8, 13]),
    "Mean": (_mean, [8, 13]),
}
for _operator, (_formula, _versions) in _FOLDS.items():
    translates(_operator, 1, 6)(partial(_of_one_shape, _formula))
    translates(_operator, *_versions)(partial(_broadcasting, _formula))
