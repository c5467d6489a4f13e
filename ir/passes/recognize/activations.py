"""GELU, swish (SiLU), hard swish and sigmoid."""

from __future__ import annotations

import math
from collections.abc import Callable

from ir import ops
from ir.building.builder import Builder
from ir.core.graph import Node, Value
from ir.core.op import Op
from ir.passes.patterns import (
    Any,
    Clip,
    Erf,
    Exp,
    HardSigmoid,
    Max,
    Min,
    Number,
    Pattern,
    Relu,
    Sigmoid,
    Tanh,
    either,
)
from ir.passes.recognize.casts import find, operand
from ir.passes.recognize.nearby import follows
from ir.passes.rewriter import rule

_DIGITS = 1e-6  # constants are often typed with six or seven digits
_CUBIC = 0.044715

x = Any()


def _about(number: float) -> Number:
    return Number(number, _DIGITS)


def _gated_by_odd(gate: Pattern) -> Pattern:
    """``x * (1 + gate) / 2``."""
    return either(
        x * (1 + gate) / 2, x * (0.5 + gate / 2), x / 2 + x * gate / 2, (x + x * gate) / 2
    )


def _cubic(gain: float) -> Pattern:
    """``gain * sqrt(2 / pi) * (x + 0.044715 * x**3)``."""
    k = gain * math.sqrt(2 / math.pi)
    return either(
        _about(k) * (x + _about(_CUBIC) * x**3),
        _about(k) * x * (1 + _about(_CUBIC) * x**2),
        _about(k) * x + _about(k * _CUBIC) * x**3,
        x * (_about(k) + _about(k * _CUBIC) * x**2),
    )


def _clipped(value: Pattern, high: float) -> Pattern:
    return either(
        Clip(value, 0, high),
        Min(Max(value, 0) | Relu(value), high),
        Max(Min(value, high), 0),
        Relu(Min(value, high)),
    )


def _is_a_sixth(alpha: float) -> bool:
    return math.isclose(alpha, 1 / 6, rel_tol=_DIGITS)


_GELU = either(
    _gated_by_odd(Erf(x * _about(math.sqrt(0.5)))),
    x * (1 - Erf(x * _about(-math.sqrt(0.5)))) / 2,  # by erfc
)
_TANH_GELU = either(
    _gated_by_odd(Tanh(_cubic(1))), x * Sigmoid(_cubic(2)), x / (1 + Exp(_cubic(-2)))
)
_HARD_SWISH = either(
    x * HardSigmoid(x, alpha=_is_a_sixth, beta=0.5),
    x * _clipped(x + 3, 6) * _about(1 / 6),
    x * _clipped((x + 3) * _about(1 / 6) | x * _about(1 / 6) + 0.5, 1),
)
_SIGMOID = 1 / (1 + Exp(-x))

_slope = Number()
_SWISHES = (  # each with the alpha that a slope of 1 stands for
    (x * Sigmoid(_slope * x), 1),
    (x / (1 + Exp(_slope * x)), -1),
    (_gated_by_odd(Tanh(_slope * x)), 2),
)


def _raising(op: Op, pattern: Pattern, *gates: type[Op]) -> Callable[[Builder, Node], Value | None]:
    def function(b: Builder, node: Node) -> Value | None:
        found = follows(node, *gates) and find(node, pattern, exclusive=True)
        return b.emit(op, operand(b, node, found[x])) if found else None

    return function


def _swish(b: Builder, node: Node) -> Value | None:
    for pattern, factor in _SWISHES if follows(node, ops.Sigmoid, ops.Exp, ops.Tanh) else ():
        if found := find(node, pattern, exclusive=True):
            return b.emit(ops.Swish(factor * found.number(_slope)), operand(b, node, found[x]))
    return None


RULES = tuple(
    rule(ops.Mul, ops.Div, ops.Add)(function)
    for function in (
        _raising(ops.Gelu(), _GELU, ops.Erf),
        _raising(ops.Gelu(approximate=True), _TANH_GELU, ops.Tanh, ops.Sigmoid, ops.Exp),
        _raising(
            ops.HardSwish(), _HARD_SWISH, ops.HardSigmoid, ops.Clip, ops.Min, ops.Max, ops.Relu
        ),
        _swish,
        _raising(ops.Sigmoid(), _SIGMOID, ops.Exp),
    )
)
