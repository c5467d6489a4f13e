"""Functions of one operand: rounding, roots, exponentials, trigonometry and tests of floats."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from typing import TypeAlias

from ir import Builder, Value, ops
from ir.core.dtypes import BOOL, FLOAT32, INTEGERS
from ir.core.op import Op
from opsets import Node, translates
from opsets.engine.registry import AsOp

Unary: TypeAlias = Callable[[Builder, Value], Value]


def _unary(formula: Unary, b: Builder, node: Node) -> Value:
    return formula(b, *node.inputs)


def _sign(b: Builder, x: Value) -> Value:
    if x.dtype in INTEGERS:
        return b.min(x, 1) if x.dtype.kind == "u" else b.clamp(x, -1, 1)
    return b.select(b.gt(x, 0), 1, b.select(b.lt(x, 0), -1, b.abs(x)))  # NaN stays NaN


def _reciprocal(b: Builder, x: Value) -> Value:
    return b.div(1, x)


def _erf(b: Builder, x: Value) -> Value:
    """Erf-9 takes integers, and truncates the result."""
    return b.cast(b.erf(b.cast(x, FLOAT32)), x.dtype) if x.dtype in INTEGERS else b.erf(x)


def _is_nan(b: Builder, x: Value) -> Value:
    return b.ne(x, x)


@translates("IsInf", 10, 20)
def is_inf(b: Builder, node: Node) -> Value:
    x = b.widen(node.inputs[0])  # some float8 types cannot hold the infinity to compare with
    positive, negative = node.flag("detect_positive"), node.flag("detect_negative")
    if positive and negative:
        return b.eq(b.abs(x), math.inf)
    if positive or negative:
        return b.eq(x, math.inf if positive else -math.inf)
    return b.full(b.shape_of(x), False, BOOL)


_OPERATORS: dict[str, tuple[Unary | Op, list[int]]] = {
    "Abs": (ops.Abs(), [1, 6, 13]),
    "Neg": (ops.Neg(), [1, 6, 13]),
    "Sign": (_sign, [9, 13]),
    "Ceil": (Builder.ceil, [1, 6, 13]),
    "Floor": (ops.Floor(), [1, 6, 13]),
    "Round": (ops.Round(), [11, 22]),
    "Sqrt": (ops.Sqrt(), [1, 6, 13]),
    "Reciprocal": (_reciprocal, [1, 6, 13]),
    "Exp": (ops.Exp(), [1, 6, 13]),
    "Expm1": (ops.Expm1(), [29]),
    "Log": (ops.Log(), [1, 6, 13]),
    "Log1p": (ops.Log1p(), [29]),
    "Erf": (_erf, [9, 13]),
    "Sin": (ops.Sin(), [7, 22]),
    "Cos": (ops.Cos(), [7, 22]),
    "Tan": (ops.Tan(), [7, 22]),
    "Asin": (ops.Asin(), [7, 22]),
    "Acos": (ops.Acos(), [7, 22]),
    "Atan": (ops.Atan(), [7, 22]),
    "Sinh": (ops.Sinh(), [9, 22]),
    "Cosh": (ops.Cosh(), [9, 22]),
    "Tanh": (ops.Tanh(), [1, 6, 13]),
    "Asinh": (ops.Asinh(), [9, 22]),
    "Acosh": (ops.Acosh(), [9, 22]),
    "Atanh": (ops.Atanh(), [9, 22]),
    "IsNaN": (_is_nan, [9, 13, 20]),
    "Not": (ops.Not(), [1]),
    "BitwiseNot": (ops.Not(), [18]),
}
for _operator, (_formula, _versions) in _OPERATORS.items():
    _translator = AsOp(_formula) if isinstance(_formula, Op) else partial(_unary, _formula)
    translates(_operator, *_versions)(_translator)
