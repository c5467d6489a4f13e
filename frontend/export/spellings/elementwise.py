"""Arithmetic, comparisons, activations and casts."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from attrs import asdict

from frontend.export.draft import Wire
from frontend.export.spellings.common import is_all, made_by
from frontend.export.spellings.linear import gemm
from frontend.export.spellings.sizes import dropout_mask
from frontend.export.table import expands, need, spells
from frontend.export.writer import Writer
from ir import Builder, Op, Value
from ir.core.dtypes import BOOL, FLOAT32, FLOAT64, FLOATS, INT32, INT64, INTEGERS, SUB_BYTE_INTEGERS
from ir.ops import activations, trigonometry
from ir.ops import elementwise as ops
from ir.ops.control import scan
from ir.ops.convert import Cast
from ir.ops.modulo import Mod

_ERF_IS_ONE = 6
_ERF_TERMS = 100

_NAMESAKES = (
    *(ops.Abs, ops.Floor, ops.Round, ops.Sqrt, ops.Exp, ops.Expm1, ops.Log, ops.Log1p),
    *(ops.Sin, ops.Cos, ops.Tanh, ops.Erf, ops.Sub, ops.Mul, ops.Div, ops.Max, ops.Min),
    *(trigonometry.Tan, trigonometry.Asin, trigonometry.Acos, trigonometry.Atan),
    *(trigonometry.Sinh, trigonometry.Cosh),
    *(trigonometry.Asinh, trigonometry.Acosh, trigonometry.Atanh),
    *(activations.Relu, activations.LeakyRelu, activations.Elu, activations.Sigmoid),
    *(activations.HardSigmoid, activations.HardSwish, activations.Softplus, activations.Swish),
)


@spells(*_NAMESAKES)
def namesake(w: Writer, op: Op, *operands: Value) -> Wire:
    """The operator has the name of the op's class, and its fields as float attributes."""
    attributes: dict[str, Any] = {key: float(value) for key, value in asdict(op).items()}
    return w(type(op).__name__, *operands, **attributes)


@spells(ops.Add)
def add(w: Writer, op: Op, x: Value, y: Value) -> Wire:
    return gemm(w, x, y) or w("Add", x, y)


@spells(ops.Neg)
def neg(w: Writer, op: Op, x: Value) -> Wire:
    if (floored := made_by(x, ops.Floor)) and (negated := made_by(floored[0], ops.Neg)):
        return w("Ceil", *negated)
    return w("Neg", x)


@spells(ops.Pow)
def power(w: Writer, op: Op, x: Value, y: Value) -> Wire:
    need(x.dtype in FLOATS or is_all(y, 2) or is_all(y, 3))
    return w("Pow", x, y)


@expands(ops.Pow)
def power_by_squaring(b: Builder, op: Op, x: Value, y: Value) -> Value:
    """onnxruntime raises integers to a power in doubles, which neither wrap nor are exact."""
    steps = 8 * y.dtype.itemsize
    if y.constant is not None:
        steps = max((abs(int(count)) for count in y.constant.flat), default=0).bit_length()
    result, square, rest = b.add(b.mul(x, b.mul(y, 0)), 1), x, y
    for _ in range(steps):
        result = b.select(b.eq(b.rem(rest, 2), 0), result, b.mul(result, square))
        square, rest = b.mul(square, square), b.div(rest, 2)
    return b.select(b.and_(b.lt(y, 0), b.ne(b.abs(x), 1)), 0, result)


@spells(ops.Rem)
def rem(w: Writer, op: Op, x: Value, y: Value) -> Wire:
    if x.dtype in INTEGERS and x.dtype.itemsize == 8:  # onnxruntime's fmod goes through doubles
        divisor = _safe_divisor(w, y)
        return w("Sub", x, w("Mul", w("Div", x, divisor), divisor))
    return w("Mod", x, y, fmod=1)


@spells(Mod)
def mod(w: Writer, op: Op, x: Value, y: Value) -> Wire:
    need(x.dtype in INTEGERS or w.opset >= 28)
    return w("Mod", x, _safe_divisor(w, y))


def _safe_divisor(w: Writer, y: Value) -> Value | Wire:
    """1 leaves the same remainder as -1, which traps the processor beside the least integer."""
    if y.dtype not in (INT32, INT64) or (y.constant is not None and -1 not in y.constant):
        return y
    return w("Where", w("Equal", y, -1, to=BOOL), 1, y)


@spells(ops.Eq)
def equal(w: Writer, op: Op, x: Value, y: Value) -> Wire:
    return w("Equal", x, y, to=BOOL)


@spells(ops.Lt)
def less(w: Writer, op: Op, x: Value, y: Value) -> Wire:
    return w("Less", x, y, to=BOOL)


@spells(ops.Le)
def less_or_equal(w: Writer, op: Op, x: Value, y: Value) -> Wire:
    return dropout_mask(w, x, y) or w("LessOrEqual", x, y, to=BOOL)


@spells(ops.Select)
def select(w: Writer, op: Op, condition: Value, then: Value, otherwise: Value) -> Wire:
    return w("Where", condition, then, otherwise)


@spells(Cast)
def cast(w: Writer, op: Cast, x: Value) -> Wire:
    if op.dtype in SUB_BYTE_INTEGERS and x.dtype in FLOATS and not made_by(x, ops.Round):
        return w.cast(w.cast(x, INT32), op.dtype)  # Cast would round, where we truncate
    return w.cast(x, op.dtype)


@spells(activations.Clip)
def clip(w: Writer, op: Op, x: Value, low: Value, high: Value) -> Wire:
    need(low.type.shape == high.type.shape == ())
    return w("Clip", x, low, high)


@spells(activations.Prelu)
def prelu(w: Writer, op: Op, x: Value, slope: Value) -> Wire:
    need(x.type.shape is not None and w.results[0].type == x.type)
    return w("PRelu", x, slope)


@spells(activations.Gelu)
def gelu(w: Writer, op: activations.Gelu, x: Value) -> Wire:
    return w("Gelu", x, approximate="tanh" if op.approximate else None)


@expands(ops.Log1p)
def log1p(b: Builder, op: Op, x: Value) -> Value:
    """The ratio of ``x`` to what survives of it in ``1 + x`` undoes that sum's rounding."""
    whole = b.add(x, 1)
    corrected = b.mul(b.log(whole), b.div(x, b.sub(whole, 1)))
    return b.select(b.or_(b.eq(whole, 1), b.eq(x, math.inf)), x, corrected)


@expands(ops.Expm1)
def expm1(b: Builder, op: Op, x: Value) -> Value:
    """Near 0, the ratio of ``x`` to the logarithm of ``exp(x)`` undoes its rounding."""
    whole = b.exp(x)
    plain = b.sub(whole, 1)
    near = b.select(b.eq(whole, 1), x, b.mul(plain, b.div(x, b.log(whole))))
    return b.select(b.lt(b.abs(x), 1), near, plain)


@expands(ops.Erf)
def erf_of_doubles(b: Builder, op: Op, x: Value) -> Value:
    """No term cancels in ``2x / sqrt(pi) * exp(-x*x) * sum((2x*x) ** n / (2n+1)!!)``."""
    near = b.clamp(x, -_ERF_IS_ONE, _ERF_IS_ONE)
    square = b.mul(near, near)
    odd = b.constant(np.arange(_ERF_TERMS, 0, -1) + 0.5, x.dtype)
    ones = b.add(b.mul(near, 0), 1)
    (total,) = scan(b, lambda b, rest, n: b.add(b.mul(rest, b.div(square, n)), 1), [ones], [odd])
    result = b.mul(b.mul(near, 2 / math.sqrt(math.pi)), b.mul(total, b.exp(b.neg(square))))
    return b.clamp(b.select(b.eq(b.abs(near), _ERF_IS_ONE), near, result), -1, 1)


@expands(ops.Atan2)
def atan2(b: Builder, op: Op, y: Value, x: Value) -> Value:
    rise, run = b.abs(y), b.abs(x)
    slope = b.div(b.min(rise, run), b.max(rise, run))
    slope = b.select(b.eq(rise, run), b.min(b.cast(b.gt(run, 0), x.dtype), 1), slope)
    angle = b.cast(b.emit(trigonometry.Atan(), b.cast(slope, FLOAT32)), x.dtype)
    if x.dtype == FLOAT64:  # onnxruntime has Atan only for floats: add the tangent of the error
        sin, cos = b.sin(angle), b.cos(angle)
        angle = b.add(angle, b.div(b.sub(b.mul(slope, cos), sin), b.add(cos, b.mul(slope, sin))))
    angle = b.select(b.gt(rise, run), b.sub(math.pi / 2, angle), angle)
    angle = b.select(has_sign_bit(b, x), b.sub(math.pi, angle), angle)
    return b.mul(angle, b.select(has_sign_bit(b, y), b.scalar(-1, x.dtype), 1))


def has_sign_bit(b: Builder, x: Value) -> Value:
    return b.or_(b.lt(x, 0), b.lt(b.div(1, x), 0))
