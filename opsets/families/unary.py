"""Functions of one operand: rounding, roots, exponentials, trigonometry and tests of floats."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from typing import TypeAlias

from ir import Builder, Value
from ir.core.dtypes import BOOL, FLOAT32, INTEGERS
from ir.core.op import Op
from ir.ops import trigonometry
from opsets import Node, translates

Unary: TypeAlias = Callable[[Builder, Value], Value]


def unary(formula: Unary | Op, b: Builder, node: Node) -> Value:
    (x,) = node.inputs
    return b.emit(formula, x) if isinstance(formula, Op) else formula(b, x)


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
    "Abs": (Builder.abs, [1, 6, 13]),
    "Neg": (Builder.neg, [1, 6, 13]),
    "Sign": (_sign, [9, 13]),
    "Ceil": (Builder.ceil, [1, 6, 13]),
    "Floor": (Builder.floor, [1, 6, 13]),
    "Round": (Builder.round, [11, 22]),
    "Sqrt": (Builder.sqrt, [1, 6, 13]),
    "Reciprocal": (_reciprocal, [1, 6, 13]),
    "Exp": (Builder.exp, [1, 6, 13]),
    "Expm1": (Builder.expm1, [29]),
    "Log": (Builder.log, [1, 6, 13]),
    "Log1p": (Builder.log1p, [29]),
    "Erf": (_erf, [9, 13]),
    "Sin": (Builder.sin, [7, 22]),
    "Cos": (Builder.cos, [7, 22]),
    "Tan": (trigonometry.Tan(), [7, 22]),
    "Asin": (trigonometry.Asin(), [7, 22]),
    "Acos": (trigonometry.Acos(), [7, 22]),
    "Atan": (trigonometry.Atan(), [7, 22]),
    "Sinh": (trigonometry.Sinh(), [9, 22]),
    "Cosh": (trigonometry.Cosh(), [9, 22]),
    "Tanh": (Builder.tanh, [1, 6, 13]),
    "Asinh": (trigonometry.Asinh(), [9, 22]),
    "Acosh": (trigonometry.Acosh(), [9, 22]),
    "Atanh": (trigonometry.Atanh(), [9, 22]),
    "IsNaN": (_is_nan, [9, 13, 20]),
    "Not": (Builder.not_, [1]),
    "BitwiseNot": (Builder.not_, [18]),
}
for _operator, (_formula, _versions) in _OPERATORS.items():
    translates(_operator, *_versions)(partial(unary, _formula))
