"""Cast, CastLike and BitCast."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import TypeAlias

import ml_dtypes
import numpy as np
from onnx import TensorProto

from ir import Builder, Value
from ir.core import dtypes
from ir.core.dtypes import FLOAT32, FLOATS, INTEGERS, MINIFLOATS, STRING, DType
from ir.ops.text_casts import FormatNumber, ParseNumber
from opsets import Node, translates
from opsets.engine.tensors import decode_dtype
from opsets.errors import InvalidModelError

_E8M0 = np.dtype(ml_dtypes.float8_e8m0fnu)
_FNUZ = {np.dtype(ml_dtypes.float8_e4m3fnuz), np.dtype(ml_dtypes.float8_e5m2fnuz)}
_FLOAT8 = _FNUZ | {np.dtype(ml_dtypes.float8_e4m3fn), np.dtype(ml_dtypes.float8_e5m2)}

RoundsUp: TypeAlias = Callable[[Builder, Value, Value], Value]
"""Whether to take the next power of two, given the one below and the excess over it."""

_ROUND_MODES: dict[str, RoundsUp] = {
    "up": lambda b, power, excess: b.gt(excess, 0),
    "down": lambda b, power, excess: b.constant(False),
    "nearest": lambda b, power, excess: b.ge(b.add(excess, excess), power),
}


def saturating_cast(b: Builder, x: Value, dtype: DType) -> Value:
    """Cast to a type of at most 16 bits. What is out of range becomes its nearest finite value.

    Infinities saturate too. As in any cast, a float that becomes an integer is truncated.
    """
    return b.cast(b.clamp(_as_float(b, x), *dtypes.finite_range(dtype)), dtype)


@translates("Cast", 1)
def cast_1(b: Builder, node: Node) -> Value:
    """The type is given by its name."""
    name = node.text("to")
    code = dict(TensorProto.DataType.items()).get(name.upper())
    if not code:
        raise InvalidModelError(f"attribute 'to' is {name!r}, which is not an element type")
    return _convert(b, node, decode_dtype(code))


@translates("Cast", 6, 9, 13, 24, 25, 28)
def cast(b: Builder, node: Node) -> Value:
    return _convert(b, node, node.dtype("to"))


@translates("Cast", 19, 21, 23)
def cast_19(b: Builder, node: Node) -> Value:
    """An infinity does not saturate in the types without a negative zero: it becomes NaN."""
    return _convert(b, node, node.dtype("to"), infinity_to_nan=True)


@translates("CastLike", 15, 24, 25)
def cast_like(b: Builder, node: Node) -> Value:
    return _convert(b, node, node.inputs[1].dtype)


@translates("CastLike", 19, 21, 23)
def cast_like_19(b: Builder, node: Node) -> Value:
    return _convert(b, node, node.inputs[1].dtype, infinity_to_nan=True)


@translates("BitCast", 26)
def bit_cast(b: Builder, node: Node) -> Value:
    (x,), dtype = node.inputs, node.dtype("to")
    if dtype != STRING and _bits(x.dtype) != _bits(dtype):
        source, target = (f"{dtypes.onnx_name(d)} has {_bits(d)} bits" for d in (x.dtype, dtype))
        raise InvalidModelError(f"the widths must be the same, but {source} and {target}")
    return b.bitcast(x, dtype)


def _bits(dtype: DType) -> int:
    if dtype in dtypes.NUMBERS:
        return int((ml_dtypes.finfo if dtype in FLOATS else ml_dtypes.iinfo)(dtype).bits)
    return 8 * dtype.itemsize


def _convert(b: Builder, node: Node, dtype: DType, infinity_to_nan: bool = False) -> Value:
    x = node.inputs[0]
    saturate, rounds_up = node.flag("saturate"), node.choice("round_mode", _ROUND_MODES, "up")
    if dtype == STRING:
        return x if x.dtype == STRING else b.emit(FormatNumber(), x)
    if x.dtype == STRING:
        x = b.emit(ParseNumber(FLOAT32 if dtype in MINIFLOATS else dtype), x)
    if dtype == _E8M0 and x.dtype != _E8M0:
        return _to_power_of_two(b, x, rounds_up, saturate)
    if dtype in dtypes.SUB_BYTE_INTEGERS and x.dtype in FLOATS:
        x = b.round(b.widen(x))  # as ONNX's page on int4 says; casts to wider integers truncate
    if not saturate or dtype not in _FLOAT8:
        return b.cast(x, dtype)
    if infinity_to_nan and dtype in _FNUZ:
        x = _as_float(b, x)
        x = b.select(b.eq(b.abs(x), math.inf), math.nan, x)
    return saturating_cast(b, x, dtype)


def _as_float(b: Builder, x: Value) -> Value:
    return b.widen(x) if x.dtype in FLOATS else b.cast(x, FLOAT32)


def _to_power_of_two(b: Builder, x: Value, rounds_up: RoundsUp, saturate: bool) -> Value:
    """The sign is dropped. A plain cast finds a neighbouring power, and exact steps do the rest."""
    least, greatest = dtypes.finite_range(_E8M0)
    size = b.abs(_as_float(b, x))
    if x.dtype in INTEGERS - dtypes.SUB_BYTE_INTEGERS:
        whole = x if x.dtype.kind == "u" else b.abs(b.cast(x, dtypes.INT64))
        exact, guess = b.cast(whole, np.dtype(np.uint64)), b.clamp(size, least, 2.0**63)
    else:
        exact = guess = b.clamp(size, least, greatest)
    near = b.cast(b.cast(guess, _E8M0), exact.dtype)
    below = b.select(b.gt(near, exact), b.div(near, 2), near)
    power = b.cast(below, size.dtype)
    power = b.select(rounds_up(b, below, b.sub(exact, below)), b.add(power, power), power)
    if saturate:
        return b.cast(b.max(power, least), _E8M0)
    in_range = b.and_(b.ge(size, least), b.le(size, greatest))
    in_range = b.and_(in_range, b.gt(size, 0))  # where subnormals are flushed, ``least`` is 0
    return b.cast(b.select(in_range, power, math.nan), _E8M0)
