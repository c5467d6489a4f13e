"""Arithmetic, rounding and comparisons in terms of each other."""

from __future__ import annotations

import math

import numpy as np

from ir.core import dtypes
from ir.core.dtypes import BOOL, FLOATS, INTEGERS, STRING, SUB_BYTE_INTEGERS, DType
from ir.core.emitter import Emitter
from ir.core.graph import Value
from ir.core.op import Op, exact

_LONGEST_PRODUCT = 4


def is_signed(dtype: DType) -> bool:
    return dtypes.finite_range(dtype)[0] < 0


def minus_one(b: Emitter, dtype: DType) -> Value:
    """-1, which in an unsigned integer is the greatest value."""
    wraps = dtype in INTEGERS and not is_signed(dtype)
    return b.scalar(dtypes.finite_range(dtype)[1] if wraps else -1, dtype)


def in_bytes(b: Emitter, x: Value) -> Value:
    """An integer of 2 or 4 bits, which cannot hold the constants of a formula, as an int8."""
    return b.cast(x, np.dtype(np.int8)) if x.dtype in SUB_BYTE_INTEGERS else x


def has_sign_bit(b: Emitter, x: Value) -> Value:
    """The reciprocal tells the two zeros apart."""
    return b.or_(b.lt(x, 0), b.lt(b.div(1, x), 0))


def mirrored(b: Emitter, x: Value) -> Value:
    """In the opposite order, with no overflow. Twice is the identity."""
    return b.neg(x) if x.dtype in FLOATS else b.not_(x)


@exact
def neg_by_product(op: Op, b: Emitter, x: Value) -> Value:
    return b.mul(x, minus_one(b, x.dtype))


def neg_by_difference(op: Op, b: Emitter, x: Value) -> Value:
    return b.sub(-0.0 if x.dtype in FLOATS else 0, x)


@exact
def add_by_negation(op: Op, b: Emitter, x: Value, y: Value) -> Value:
    return b.cast(b.sub(_negatable(b, x), b.neg(_negatable(b, y))), x.dtype)


@exact
def sub_by_negation(op: Op, b: Emitter, x: Value, y: Value) -> Value:
    return b.cast(b.add(_negatable(b, x), b.neg(_negatable(b, y))), x.dtype)


def _negatable(b: Emitter, x: Value) -> Value:
    return x if is_signed(x.dtype) else b.widen(x)


@exact
def abs_by_selection(op: Op, b: Emitter, x: Value) -> Value:
    """``0 - x`` is +0 for either zero."""
    return b.select(b.lt(0, x), x, b.sub(0, x)) if is_signed(x.dtype) else x


def floor_by_round(op: Op, b: Emitter, x: Value) -> Value:
    nearest = b.round(x)
    return b.select(b.lt(x, nearest), b.add(nearest, -1), nearest)


def round_by_floor(op: Op, b: Emitter, x: Value) -> Value:
    """The fraction of a magnitude is exact, as that of a small negative number is not."""
    size = b.abs(x)
    whole = b.floor(size)
    fraction, half = b.sub(size, whole), b.mul(whole, 0.5)
    goes_up = b.select(b.eq(fraction, 0.5), b.lt(b.floor(half), half), b.lt(0.5, fraction))
    rounded = b.select(goes_up, b.add(whole, 1), whole)
    return b.select(b.eq(x, 0), x, b.select(b.lt(x, 0), b.neg(rounded), rounded))


def rem_by_quotient(op: Op, b: Emitter, x: Value, y: Value) -> Value | None:
    return b.sub(x, b.mul(b.div(x, y), y)) if x.dtype in INTEGERS else None


def pow_by_squaring(op: Op, b: Emitter, x: Value, y: Value) -> Value | None:
    if x.dtype not in INTEGERS:
        return None
    steps = 8 * y.dtype.itemsize
    if y.constant is not None:
        steps = max((abs(int(count)) for count in y.constant.ravel()), default=0).bit_length()
    base, power = in_bytes(b, x), in_bytes(b, y)
    result, square, rest = b.add(b.mul(base, b.mul(power, 0)), 1), base, power
    for _ in range(steps):
        result = b.select(b.eq(b.rem(rest, 2), 0), result, b.mul(result, square))
        square, rest = b.mul(square, square), b.div(rest, 2)
    return b.cast(b.select(b.and_(b.lt(power, 0), b.ne(b.abs(base), 1)), 0, result), x.dtype)


def pow_by_products(op: Op, b: Emitter, x: Value, y: Value) -> Value | None:
    if y.constant is None or y.rank or float(y.constant) not in range(1, _LONGEST_PRODUCT + 1):
        return None
    result = x
    for _ in range(int(y.constant) - 1):
        result = b.mul(result, x)
    return result


def pow_by_logarithm(op: Op, b: Emitter, x: Value, y: Value) -> Value | None:
    """It is off by as many units in the last place as the result's logarithm is large."""
    if x.dtype not in FLOATS:
        return None
    size, half, is_whole = b.abs(x), b.mul(y, 0.5), b.eq(b.floor(y), y)
    is_one = b.or_(b.eq(y, 0), b.or_(b.eq(x, 1), b.and_(b.eq(size, 1), is_whole)))
    result = b.select(is_one, 1, b.select(b.eq(y, 1), size, b.exp(b.mul(y, b.log(size)))))
    is_odd = b.and_(is_whole, b.lt(b.floor(half), half))
    result = b.select(b.and_(is_odd, has_sign_bit(b, x)), b.neg(result), result)
    needs_whole = b.and_(b.lt(x, 0), b.lt(-math.inf, x))
    return b.select(b.and_(needs_whole, b.not_(is_whole)), math.nan, result)


@exact
def max_by_selection(op: Op, b: Emitter, x: Value, y: Value) -> Value:
    return _unless_nan(b, y, b.select(b.lt(x, y), y, x))


@exact
def min_by_selection(op: Op, b: Emitter, x: Value, y: Value) -> Value:
    return _unless_nan(b, y, b.select(b.lt(y, x), y, x))


def _unless_nan(b: Emitter, y: Value, result: Value) -> Value:
    is_number = y.dtype not in FLOATS or (y.constant is not None and not np.isnan(y.constant).any())
    return result if is_number else b.select(b.eq(y, y), result, y)


def max_by_min(op: Op, b: Emitter, x: Value, y: Value) -> Value:
    return mirrored(b, b.min(mirrored(b, x), mirrored(b, y)))


def min_by_max(op: Op, b: Emitter, x: Value, y: Value) -> Value:
    return mirrored(b, b.max(mirrored(b, x), mirrored(b, y)))


@exact
def le_by_lt(op: Op, b: Emitter, x: Value, y: Value) -> Value:
    return b.or_(b.lt(x, y), b.eq(x, y)) if x.dtype in FLOATS else b.not_(b.lt(y, x))


@exact
def lt_by_le(op: Op, b: Emitter, x: Value, y: Value) -> Value:
    return b.and_(b.le(x, y), b.not_(b.le(y, x)))


@exact
def eq_by_le(op: Op, b: Emitter, x: Value, y: Value) -> Value | None:
    return None if x.dtype in (STRING, BOOL) else b.and_(b.le(x, y), b.le(y, x))
