"""Logic, shifts and bit casts."""

from __future__ import annotations

import ml_dtypes
from onnx import helper

from frontend.export.schemas import UINT64
from frontend.export.table import need, spells
from frontend.export.writer import Writer
from ir import Op, Value, match, ops, patterns
from ir.core.dtypes import BOOL, FLOATS, INT64, INTEGERS, DType
from ir.ops import Bitcast

_FIRST_WITH_BITWISE = 18
_FLOAT = patterns.Any(lambda x: x.dtype in FLOATS)
_IS_NAN = patterns.Not(patterns.Eq(_FLOAT, _FLOAT))


def _width(dtype: DType) -> int:
    if dtype == BOOL:
        return 8
    return int((ml_dtypes.finfo if dtype in FLOATS else ml_dtypes.iinfo)(dtype).bits)


@spells(ops.Not)
def not_(w: Writer, op: Op, x: Value) -> Value:
    if found := match(w.node, _IS_NAN):
        return w("IsNaN", found[_FLOAT], to=BOOL)
    if x.dtype == BOOL:
        return w("Not", x)
    if w.opset >= _FIRST_WITH_BITWISE:
        return w("BitwiseNot", x)
    return w("Sub", w.cast(w.constant(-1, INT64), x.dtype), x)


@spells(ops.And, ops.Or, ops.Xor)
def logic(w: Writer, op: Op, x: Value, y: Value) -> Value:
    operator = type(op).__name__
    if x.dtype == BOOL:
        return w(operator, x, y)
    if w.opset >= _FIRST_WITH_BITWISE:
        return w(f"Bitwise{operator}", x, y)
    # Each bit goes on a new last axis, as a bool.
    powers = w.constant([1 << bit for bit in range(_width(x.dtype))], UINT64)
    columns = (w("Unsqueeze", w.cast(operand, UINT64), axes=[-1]) for operand in (x, y))
    bits = w(operator, *(w.cast(w("Mod", w("Div", c, powers), 2), BOOL) for c in columns))
    sums = w("CumSum", w("Mul", w.cast(bits, UINT64), powers), -1)
    return w.cast(w("Gather", sums, -1, axis=-1), x.dtype)


@spells(ops.Shl, ops.Shr)
def shift(w: Writer, op: Op, x: Value, count: Value) -> Value:
    """Before opset 28, a count of the dtype's width or more means nothing."""
    in_range = count.constant is not None and (count.constant < _width(x.dtype)).all()
    need(x.dtype.kind == "u" and (in_range or w.opset >= 28))
    return w("BitShift", x, count, direction="LEFT" if isinstance(op, ops.Shl) else "RIGHT")


@spells(Bitcast)
def bitcast(w: Writer, op: Bitcast, x: Value) -> Value:
    if {x.dtype, op.dtype} <= INTEGERS | {BOOL}:
        return w.cast(x, op.dtype)
    return w.step("BitCast", [x], [op.dtype], {"to": helper.np_dtype_to_tensor_dtype(op.dtype)})[0]
