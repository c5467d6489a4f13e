"""Combining and ordering along axes."""

from __future__ import annotations

from frontend.export.carriers import UINT64
from frontend.export.draft import Wire
from frontend.export.spellings.common import as_vector, is_all, length, made_by, reshaped, shape_of
from frontend.export.spellings.indexing import MERGES
from frontend.export.table import expands, need, spells
from frontend.export.writer import Writer
from ir import Builder, Value
from ir.core import dtypes
from ir.core.combiner import MAX, MIN, PROD, SUM
from ir.core.dtypes import BOOL, FLOAT64, FLOATS, INT64, INTEGERS, STRING
from ir.ops.control import scan
from ir.ops.convert import Cast
from ir.ops.log_cum_sum_exp import LogCumSumExp
from ir.ops.reduce import ArgReduce, Argsort, Cumulate, Mean, Reduce
from ir.ops.softmax import LogSoftmax, Softmax
from ir.ops.top_k import TopK


def _reduced(w: Writer, operator: str, op: Reduce | Mean, x: Value | Wire) -> Wire:
    axes = None if op.axes is None else list(op.axes)
    if w.opset >= 18 or operator == "ReduceSum":
        return w(operator, x, axes, keepdims=int(op.keepdims))
    return w(operator, x, axes=axes, keepdims=int(op.keepdims))


@spells(Reduce)
def reduce(w: Writer, op: Reduce, x: Value) -> Wire:
    need(x.type.shape is None or _fits_doubles(op, x))
    operator = f"Reduce{op.combiner.name.title()}"
    wide = w.carrier(operator, x.dtype)
    if op.combiner in (MAX, MIN) and x.dtype in INTEGERS - {wide, UINT64}:
        # An empty set must give the identity of the narrow type.
        result = _reduced(w, operator, op, w.cast(x, wide))
        return w.cast(w(op.combiner.name.title(), result, op.combiner.identity(x.dtype)), x.dtype)
    return _reduced(w, operator, op, x)


def _fits_doubles(op: Reduce, x: Value) -> bool:
    """onnxruntime adds and multiplies integers as doubles, which neither wrap nor hold 64 bits."""
    if x.dtype not in INTEGERS or op.combiner in (MAX, MIN):
        return True
    source, *_ = made_by(x, Cast) or [x]
    return op.combiner is SUM and source.dtype.itemsize <= 4 and source.dtype not in FLOATS


@expands(Reduce)
def last_of_running_totals(b: Builder, op: Reduce, x: Value) -> Value:
    need(op.axes is not None and x.type.shape is not None, "ONNX cannot reduce its dtype")
    for axis in reversed(op.axes or ()):
        before = [int(other == axis) for other in range(x.rank)]
        padded = b.pad(x, before, [0] * x.rank, op.combiner.identity(x.dtype))
        x = b.take(
            b.cumulate(op.combiner, padded, axis), b.vector([-1]) if op.keepdims else -1, axis
        )
    return x


@spells(Mean)
def mean(w: Writer, op: Mean, x: Value) -> Wire:
    shape = x.type.shape or ()
    need(all(shape[axis] != 0 for axis in op.axes or ()) if shape else True)  # that gives NaN
    is_image = len(shape) > 3 and all(isinstance(size, int) and size for size in shape[1:])
    if is_image and op.keepdims and op.axes == tuple(range(2, x.rank)) and x.dtype != FLOAT64:
        return w("GlobalAveragePool", x)
    return _reduced(w, "ReduceMean", op, x)


@spells(ArgReduce)
def arg_reduce(w: Writer, op: ArgReduce, x: Value) -> Wire:
    return w(f"Arg{op.combiner.name.title()}", x, axis=op.axis, keepdims=0, to=INT64)


@spells(Cumulate)
def cumulate(w: Writer, op: Cumulate, x: Value) -> Wire:
    need(op.combiner in (SUM, PROD))
    return w(f"Cum{op.combiner.name.title()}", x, op.axis)


@expands(Cumulate)
def cumulate_in_a_loop(b: Builder, op: Cumulate, x: Value) -> Value:
    def step(b: Builder, total: Value, item: Value) -> list[Value]:
        return [b.emit(MERGES[op.combiner], total, item)] * 2

    items = b.move_axis(x, op.axis, 0)
    start = b.full(items.shape[1:], op.combiner.identity(x.dtype), x.dtype)
    return b.move_axis(scan(b, step, [start], [items])[1], 0, op.axis)


@spells(Argsort)
def argsort(w: Writer, op: Argsort, x: Value) -> Wire:
    """TopK is stable, but gives NaN no place: a second sort moves those to the end."""

    def order(keys: Value | Wire) -> Wire:
        operands = keys, length(w, x, op.axis)
        return w.several("TopK", operands, [None, INT64], axis=op.axis, largest=0)[1]

    if 0 in x.shape:
        return w("Expand", w.constant(0, INT64), shape_of(w, x))
    if x.dtype == STRING:
        *_, ranks = w.step("Unique", [x], [STRING, INT64, INT64], {})
        return order(reshaped(w, ranks, shape_of(w, x)))
    if x.dtype not in FLOATS:
        return order(x)
    is_nan = w("IsNaN", x, to=BOOL)
    first = order(w("Where", is_nan, 0, w.cast(x, dtypes.widened(x.dtype))))
    second = order(w("GatherElements", is_nan, first, axis=op.axis))
    return w("GatherElements", first, second, axis=op.axis)


@spells(TopK)
def top_k(w: Writer, op: TopK, x: Value, k: Value) -> tuple[Wire, ...]:
    need(not is_all(k, 0))
    operands = x, as_vector(w, k)
    return w.several("TopK", operands, [None, INT64], axis=op.axis, largest=int(op.largest))


@spells(Softmax, LogSoftmax)
def softmax(w: Writer, op: Softmax | LogSoftmax, x: Value) -> Wire:
    return w(type(op).__name__, x, axis=op.axis)


@spells(LogCumSumExp)
def log_cum_sum_exp(w: Writer, op: LogCumSumExp, x: Value) -> Wire:
    return w("LogCumSumExp", x, axis=op.axis)
