"""Arithmetic, comparisons, activations and casts."""

from __future__ import annotations

from frontend.export.inspecting import is_fixed, made_by
from frontend.export.spellings.indexing import coordinates
from frontend.export.spellings.linear import gemm
from frontend.export.spellings.normalization import local_response
from frontend.export.spellings.sizes import dropout_mask
from frontend.export.table import need, spells
from frontend.export.writer import Writer
from ir import Op, Value, match, ops, patterns
from ir.core.dtypes import BOOL, FLOATS, INT32, INT64, INTEGERS, SUB_BYTE_INTEGERS
from ir.ops import Cast, Mod

_X = patterns.Any()
_CEIL = patterns.Neg(patterns.Floor(patterns.Neg(_X)))


@spells(ops.Add)
def add(w: Writer, op: Op, x: Value, y: Value) -> Value:
    return gemm(w) or w("Add", x, y)


@spells(ops.Neg)
def neg(w: Writer, op: Op, x: Value) -> Value:
    found = match(w.node, _CEIL) if made_by(x, ops.Floor) else None
    return w("Ceil", found[_X]) if found else w("Neg", x)


@spells(ops.Div)
def div(w: Writer, op: Op, x: Value, y: Value) -> Value:
    return local_response(w) or w("Div", x, _failing_late(w, x, y))


@spells(ops.Rem)
def rem(w: Writer, op: Op, x: Value, y: Value) -> Value:
    if whole := coordinates(w):
        return whole
    if x.dtype in INTEGERS and x.dtype.itemsize == 8:  # onnxruntime's fmod goes through doubles
        divisor = _failing_late(w, x, _safe_divisor(w, y))
        return w("Sub", x, w("Mul", w("Div", x, divisor), divisor))
    return w("Mod", x, _failing_late(w, x, y), fmod=1)


@spells(Mod)
def mod(w: Writer, op: Op, x: Value, y: Value) -> Value:
    need(x.dtype in INTEGERS or w.opset >= 28)
    return w("Mod", x, _failing_late(w, x, _safe_divisor(w, y)))


def _safe_divisor(w: Writer, y: Value) -> Value:
    """1 leaves the same remainder as -1, which traps the processor beside the least integer."""
    if y.dtype not in (INT32, INT64) or (y.constant is not None and -1 not in y.constant):
        return y
    return w("Where", w("Equal", y, -1, to=BOOL), 1, y)


def _failing_late(w: Writer, x: Value, y: Value) -> Value:
    """onnxruntime loads no model with a constant integer divisor of 0, even one never reached."""
    if (
        y.dtype in FLOATS
        or (y.constant is not None and y.constant.all())
        or not is_fixed(w.wire(y))
    ):
        return y
    if w.fed and is_fixed(w.wire(x)):
        x = w.cast(w("Size", w.fed, to=INT64), x.dtype)
    return w("Add", y, w("Sub", x, x))


@spells(ops.Eq, ops.Lt)
def compare(w: Writer, op: Op, x: Value, y: Value) -> Value:
    return w("Equal" if isinstance(op, ops.Eq) else "Less", x, y, to=BOOL)


@spells(ops.Le)
def less_or_equal(w: Writer, op: Op, x: Value, y: Value) -> Value:
    if w.opset >= 12:
        return dropout_mask(w, x, y) or w("LessOrEqual", x, y, to=BOOL)
    if x.dtype in FLOATS:  # NaN is neither greater nor at most
        return w("Or", w("Less", x, y, to=BOOL), w("Equal", x, y, to=BOOL))
    return w("Not", w("Greater", x, y, to=BOOL))


@spells(Cast)
def cast(w: Writer, op: Cast, x: Value) -> Value:
    if op.dtype in SUB_BYTE_INTEGERS and x.dtype in FLOATS and not made_by(x, ops.Round):
        return w.cast(w.cast(x, INT32), op.dtype)  # Cast would round, where we truncate
    return w.cast(x, op.dtype)


@spells(ops.Clip)
def clip(w: Writer, op: Op, x: Value, low: Value, high: Value) -> Value:
    need(low.type.shape == high.type.shape == ())
    return w("Clip", x, low, high)


@spells(ops.Prelu)
def prelu(w: Writer, op: Op, x: Value, slope: Value) -> Value:
    need(x.type.shape is not None and w.results[0].type == x.type)
    return w("PRelu", x, slope)


@spells(ops.Gelu)
def gelu(w: Writer, op: ops.Gelu, x: Value) -> Value:
    return w("Gelu", x, approximate="tanh" if op.approximate else None)
