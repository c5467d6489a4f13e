"""Logic, shifts and bit patterns by arithmetic, in integers no wider than the operands."""

from __future__ import annotations

import math

import ml_dtypes
import numpy as np

from ir.core import dtypes
from ir.core.dtypes import BOOL, FLOATS, INT32, MINIFLOATS, UINT8, Array, DType
from ir.core.emitter import Emitter
from ir.core.graph import Value
from ir.core.op import Op
from ir.ops.fallbacks.arithmetic import has_sign_bit, in_bytes, is_signed, minus_one


def width(dtype: DType) -> int:
    if dtype == BOOL:
        return 8
    return int((ml_dtypes.finfo if dtype in FLOATS else ml_dtypes.iinfo)(dtype).bits)


def not_by_arithmetic(op: Op, b: Emitter, x: Value) -> Value:
    return (
        b.select(x, b.constant(False), True) if x.dtype == BOOL else b.sub(minus_one(b, x.dtype), x)
    )


def not_by_xor(op: Op, b: Emitter, x: Value) -> Value:
    return b.xor(x, True if x.dtype == BOOL else minus_one(b, x.dtype))


def and_by_arithmetic(op: Op, b: Emitter, x: Value, y: Value) -> Value:
    return b.select(x, y, False) if x.dtype == BOOL else b.sub(b.add(x, y), b.or_(x, y))


def or_by_arithmetic(op: Op, b: Emitter, x: Value, y: Value) -> Value:
    return b.select(x, True, y) if x.dtype == BOOL else b.sub(b.add(x, y), b.and_(x, y))


def and_by_or(op: Op, b: Emitter, x: Value, y: Value) -> Value:
    return b.not_(b.or_(b.not_(x), b.not_(y)))


def or_by_and(op: Op, b: Emitter, x: Value, y: Value) -> Value:
    return b.not_(b.and_(b.not_(x), b.not_(y)))


def xor_by_and(op: Op, b: Emitter, x: Value, y: Value) -> Value:
    return b.and_(b.or_(x, y), b.not_(b.and_(x, y)))


def shl_by_product(op: Op, b: Emitter, x: Value, count: Value) -> Value:
    factor = _power_of_two(b, in_bytes(b, count), width(x.dtype))
    return b.cast(b.mul(in_bytes(b, x), factor), x.dtype)


def shr_by_quotient(op: Op, b: Emitter, x: Value, count: Value) -> Value:
    """A negative number is shifted as its complement."""
    whole, signed = in_bytes(b, x), is_signed(x.dtype)
    divisor = _power_of_two(b, in_bytes(b, count), width(x.dtype) - signed)

    def flipped(y: Value) -> Value:
        return b.select(b.lt(whole, 0), b.not_(y), y) if signed else y

    shifted = b.select(b.eq(divisor, 0), 0, b.div(flipped(whole), b.max(divisor, 1)))
    return b.cast(flipped(shifted), x.dtype)


def _power_of_two(b: Emitter, count: Value, limit: int) -> Value:
    """``2 ** count``, wrapped around, or 0 unless ``0 <= count < limit``."""
    table = np.array([*(1 << bit for bit in range(limit)), 0], np.uint64).astype(count.dtype)
    if count.constant is not None:
        inside = (count.constant >= 0) & (count.constant < limit)
        return b.constant(table[np.where(inside, count.constant, limit)])
    index = b.select(b.lt(count, 0), limit, b.min(count, limit))
    return b.gather(b.constant(table), b.cast(index, INT32))


def reinterpreted(b: Emitter, x: Value, dtype: DType) -> Value:
    """``bitcast``, except that the sign and the payload of a NaN are lost."""
    if x.dtype in FLOATS:
        x = _tabled_bits(b, x) if x.dtype in MINIFLOATS else _encoded(b, x)
    elif x.dtype in dtypes.SUB_BYTE_INTEGERS:
        x = b.rem(b.cast(x, UINT8), 1 << width(x.dtype))
    if dtype in MINIFLOATS:
        codes = b.rem(b.cast(b.cast(x, UINT8), INT32), 1 << width(dtype))
        return b.cast(b.gather(b.constant(_every_value(dtype)), codes), dtype)
    return b.cast(_decoded(b, x, dtype) if dtype in FLOATS else x, dtype)


def _every_value(dtype: DType) -> Array:
    return np.arange(1 << width(dtype)).astype(UINT8).view(dtype).astype(np.float32)


def _tabled_bits(b: Emitter, x: Value) -> Value:
    """The codes below the sign bit ascend with their values, up to any NaN."""
    table, wide = _every_value(x.dtype), b.widen(x)
    sign = len(table) // 2 if is_signed(x.dtype) else len(table)
    code = _last_reached(b, table[:sign], b.abs(wide))
    code = b.select(has_sign_bit(b, wide), b.add(code, sign), code)
    return b.select(b.eq(wide, wide), code, int(np.isnan(table).argmax()))


def _last_reached(b: Emitter, table: Array, x: Value) -> Value:
    """A binary search for the last entry that is at most ``x``. The length is a power of 2."""
    entries, index = b.constant(table), b.scalar(0, INT32)
    for bit in reversed(range(len(table).bit_length() - 1)):
        higher = b.add(index, 1 << bit)
        index = b.select(b.le(b.gather(entries, higher), x), higher, index)
    return index


def _layout(dtype: DType) -> tuple[DType, int, int, Array]:
    """An integer to work in, the hidden bit, the top exponent field, and each field's unit."""
    info = ml_dtypes.finfo(dtype)
    top = (1 << int(info.nexp)) - 1
    units = np.ldexp(1.0, np.arange(top + 1).clip(1, top - 1) - 1 + info.minexp - info.nmant)
    whole = np.dtype(f"int{max(width(dtype), 32)}")
    return whole, 1 << int(info.nmant), top, units.astype(dtypes.widened(dtype))


def _encoded(b: Emitter, x: Value) -> Value:
    whole, one, top, units = _layout(x.dtype)
    size = b.abs(b.widen(x))
    field = b.clamp(_last_reached(b, units * one, size), 1, top - 1)
    mantissa = b.select(b.lt(size, math.inf), b.div(size, b.gather(b.constant(units), field)), 0)
    bits = b.add(b.mul(b.cast(b.add(field, -1), whole), one), b.cast(mantissa, whole))
    bits = b.select(b.eq(size, math.inf), top * one, bits)
    bits = b.select(has_sign_bit(b, b.widen(x)), b.add(bits, -(top + 1) * one), bits)
    return b.select(b.eq(size, size), bits, top * one + one // 2)


def _decoded(b: Emitter, bits: Value, dtype: DType) -> Value:
    whole, one, top, units = _layout(dtype)
    bits = b.cast(b.cast(bits, np.dtype(f"int{width(dtype)}")), whole)
    is_negative = b.lt(bits, 0)
    bits = b.select(is_negative, b.sub(bits, -(top + 1) * one), bits)
    fraction, field = b.rem(bits, one), b.div(bits, one)
    mantissa = b.cast(b.select(b.eq(field, 0), fraction, b.add(fraction, one)), units.dtype)
    size = b.mul(mantissa, b.gather(b.constant(units), b.cast(field, INT32)))
    special = b.select(b.eq(fraction, 0), b.scalar(math.inf, units.dtype), math.nan)
    sign = b.select(is_negative, b.scalar(-1, units.dtype), 1)
    return b.mul(b.select(b.eq(field, top), special, size), sign)
