"""Logic, shifts and bit casts. Older opsets have few of these, so most are also spelled out."""

from __future__ import annotations

import math

import ml_dtypes
import numpy as np
from onnx import helper

from frontend.export.carriers import UINT64
from frontend.export.draft import Wire
from frontend.export.spellings.common import made_by
from frontend.export.spellings.elementwise import has_sign_bit
from frontend.export.table import expands, need, spells
from frontend.export.writer import Writer
from ir import Builder, Op, Value
from ir.core import dtypes
from ir.core.dtypes import BOOL, FLOATS, INT64, INTEGERS, UINT8, DType
from ir.ops import elementwise as ops
from ir.ops.convert import Bitcast, Cast
from ir.ops.lookup import Lookup

_FIRST_WITH_BITWISE = 18


def _width(dtype: DType) -> int:
    if dtype == BOOL:
        return 8
    return int((ml_dtypes.finfo if dtype in FLOATS else ml_dtypes.iinfo)(dtype).bits)


@spells(ops.Not)
def not_(w: Writer, op: Op, x: Value) -> Wire:
    compared = made_by(x, ops.Eq)
    if compared and compared[0] is compared[1] and compared[0].dtype in FLOATS:
        return w("IsNaN", compared[0], to=BOOL)
    if x.dtype == BOOL:
        return w("Not", x)
    if w.opset >= _FIRST_WITH_BITWISE:
        return w("BitwiseNot", x)
    return w("Sub", w.cast(w.constant(-1, INT64), x.dtype), x)


@spells(ops.And, ops.Or, ops.Xor)
def logic(w: Writer, op: Op, x: Value, y: Value) -> Wire:
    operator = type(op).__name__
    if x.dtype == BOOL:
        return w(operator, x, y)
    if w.opset >= _FIRST_WITH_BITWISE:
        return w(f"Bitwise{operator}", x, y)
    # Each bit goes on a new last axis, as a bool.
    powers = w.constant([1 << bit for bit in range(_width(x.dtype))], UINT64)
    columns = (w("Unsqueeze", w.cast(operand, UINT64), [-1]) for operand in (x, y))
    bits = w(operator, *(w.cast(w("Mod", w("Div", c, powers), 2), BOOL) for c in columns))
    sums = w("CumSum", w("Mul", w.cast(bits, UINT64), powers), -1)
    return w.cast(w("Gather", sums, -1, axis=-1), x.dtype)


@spells(ops.Shl, ops.Shr)
def shift(w: Writer, op: Op, x: Value, count: Value) -> Wire:
    """Before opset 28, a count of the dtype's width or more means nothing."""
    in_range = count.constant is not None and (count.constant < _width(x.dtype)).all()
    need(x.dtype.kind == "u" and (in_range or w.opset >= 28))
    return w("BitShift", x, count, direction="LEFT" if isinstance(op, ops.Shl) else "RIGHT")


def _power_of_two(b: Builder, count: Value, width: int) -> Value:
    """``2 ** count``, or 0 unless ``0 <= count < width``."""
    table = Cast(count.dtype).evaluate(np.array([*(1 << bit for bit in range(width)), 0], UINT64))
    return b.take(b.constant(table), b.clamp(b.cast(count, INT64), -1, width), 0)


@expands(ops.Shl)
def shift_left(b: Builder, op: Op, x: Value, count: Value) -> Value:
    return b.mul(x, _power_of_two(b, count, _width(x.dtype)))


@expands(ops.Shr)
def shift_right(b: Builder, op: Op, x: Value, count: Value) -> Value:
    """A negative number is shifted as its complement."""
    signed = dtypes.finite_range(x.dtype)[0] < 0
    divisor = _power_of_two(b, count, _width(x.dtype) - signed)

    def flipped(y: Value) -> Value:
        return b.select(b.lt(x, 0), b.not_(y), y) if signed else y

    return flipped(b.mul(b.div(flipped(x), b.max(divisor, 1)), b.min(divisor, 1)))


@spells(Bitcast)
def bitcast(w: Writer, op: Bitcast, x: Value) -> Wire:
    ends = {x.dtype, op.dtype}
    if ends <= INTEGERS | {BOOL}:
        return w.cast(x, op.dtype)
    need(ends.isdisjoint(dtypes.MINIFLOATS))  # onnxruntime has no kernel for these
    return w.step("BitCast", [x], [op.dtype], {"to": helper.np_dtype_to_tensor_dtype(op.dtype)})[0]


@expands(Bitcast)
def bitcast_by_arithmetic(b: Builder, op: Bitcast, x: Value) -> Value:
    """Exact, except that every NaN has the same bits."""
    need({x.dtype, op.dtype} <= dtypes.NUMBERS | {BOOL}, "BitCast needs opset 26")
    bits = _encoded(b, x) if x.dtype in FLOATS else b.cast(x, UINT64)
    return _decoded(b, bits, op.dtype) if op.dtype in FLOATS else bits


def _every_value(b: Builder, dtype: DType) -> Value:
    return b.widen(b.constant(np.arange(2 ** _width(dtype)).astype(UINT8).view(dtype)))


def _units(b: Builder, dtype: DType) -> Value:
    """For each exponent field, what the last bit of the mantissa is worth."""
    info = ml_dtypes.finfo(dtype)
    fields = np.arange(2**info.nexp).clip(1, 2**info.nexp - 2)
    return b.constant(np.ldexp(1.0, fields - 1 + info.minexp - info.nmant), dtypes.widened(dtype))


def _decoded(b: Builder, bits: Value, dtype: DType) -> Value:
    if dtype in dtypes.MINIFLOATS:
        return b.take(_every_value(b, dtype), b.cast(b.rem(bits, 2 ** _width(dtype)), INT64), 0)
    info, wide = ml_dtypes.finfo(dtype), dtypes.widened(dtype)
    one, fields = 1 << int(info.nmant), 1 << int(info.nexp)
    fraction, field = b.rem(bits, one), b.rem(b.div(bits, one), fields)
    mantissa = b.cast(b.add(fraction, b.mul(b.min(field, 1), one)), wide)
    size = b.mul(mantissa, b.take(_units(b, dtype), b.cast(field, INT64), 0))
    special = b.select(b.eq(fraction, 0), b.scalar(math.inf, wide), math.nan)
    sign = b.cast(b.rem(b.div(bits, one * fields), 2), wide)
    return b.mul(b.select(b.eq(field, fields - 1), special, size), b.sub(1, b.mul(sign, 2)))


def _encoded(b: Builder, value: Value) -> Value:
    dtype, x = value.dtype, b.widen(value)
    if dtype in dtypes.MINIFLOATS:
        # The reciprocal tells the two zeros apart.
        table = _every_value(b, dtype)
        by_value, by_inverse = (
            b.emit(Lookup(), table, x),
            b.emit(Lookup(), b.div(1, table), b.div(1, x)),
        )
        return b.cast(b.select(b.eq(x, 0), by_inverse, by_value), UINT64)
    info, size, units = ml_dtypes.finfo(dtype), b.abs(x), _units(b, dtype)
    one, fields = 1 << int(info.nmant), 1 << int(info.nexp)
    field = b.scalar(0)
    for bit in reversed(range(info.nexp)):  # a binary search
        higher = b.add(field, 1 << bit)
        field = b.select(b.ge(size, b.mul(b.take(units, higher, 0), one)), higher, field)
    field = b.clamp(field, 1, fields - 2)
    mantissa = b.cast(b.div(size, b.take(units, field, 0)), INT64)
    bits = b.add(b.mul(b.sub(field, 1), one), mantissa)
    bits = b.select(b.eq(size, math.inf), (fields - 1) * one, bits)
    bits = b.select(b.eq(x, x), bits, (fields - 1) * one + one // 2)
    return b.add(b.cast(bits, UINT64), b.mul(b.cast(has_sign_bit(b, x), UINT64), one * fields))
