"""Combining and ordering along axes."""

from __future__ import annotations

from frontend.export.inspecting import is_all
from frontend.export.schemas import UINT64, carrier
from frontend.export.spellings.common import as_vector, length, reshaped, shape_of
from frontend.export.table import need, spells
from frontend.export.writer import Writer
from ir import Value, ops
from ir.core import dtypes
from ir.core.combiner import MAX, MIN, PROD, SUM
from ir.core.dtypes import BOOL, FLOAT64, FLOATS, INT64, INTEGERS, STRING


def _reduced(w: Writer, operator: str, op: ops.Reduce | ops.Mean, x: Value) -> Value:
    return w(
        operator, x, axes=None if op.axes is None else list(op.axes), keepdims=int(op.keepdims)
    )


@spells(ops.Reduce)
def reduce(w: Writer, op: ops.Reduce, x: Value) -> Value:
    operator = f"Reduce{op.combiner.name.title()}"
    wide = carrier(operator, w.opset, x.dtype)
    is_narrow = x.dtype in INTEGERS - {wide, UINT64} or (x.dtype == BOOL and wide.kind == "i")
    if op.combiner in (MAX, MIN) and is_narrow:
        # An empty set must give the identity of the narrow type.
        result = _reduced(w, operator, op, w.cast(x, wide))
        return w.cast(w(op.combiner.name.title(), result, op.combiner.identity(x.dtype)), x.dtype)
    return _reduced(w, operator, op, x)


@spells(ops.Mean)
def mean(w: Writer, op: ops.Mean, x: Value) -> Value:
    shape = x.type.shape or ()
    need(all(shape[axis] != 0 for axis in op.axes or ()) if shape else True)  # that gives NaN
    is_image = len(shape) > 3 and all(isinstance(size, int) and size for size in shape[1:])
    # Runtimes round the two differently, and fuse only the pool with quantizers.
    is_image &= w.node.origin is None or w.node.origin.operator != "ReduceMean"
    if is_image and op.keepdims and op.axes == tuple(range(2, x.rank)) and x.dtype != FLOAT64:
        return w("GlobalAveragePool", x)
    return _reduced(w, "ReduceMean", op, x)


@spells(ops.ArgReduce)
def arg_reduce(w: Writer, op: ops.ArgReduce, x: Value) -> Value:
    return w(f"Arg{op.combiner.name.title()}", x, axis=op.axis, keepdims=0, to=INT64)


@spells(ops.Cumulate)
def cumulate(w: Writer, op: ops.Cumulate, x: Value) -> Value:
    need(op.combiner in (SUM, PROD))
    return w(f"Cum{op.combiner.name.title()}", x, op.axis)


@spells(ops.Argsort)
def argsort(w: Writer, op: ops.Argsort, x: Value) -> Value:
    """TopK is stable, but gives NaN no place: a second sort moves those to the end."""

    def order(keys: Value) -> Value:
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


@spells(ops.TopK)
def top_k(w: Writer, op: ops.TopK, x: Value, k: Value) -> tuple[Value, ...]:
    need(not is_all(k, 0))
    operands = x, as_vector(w, k)
    return w.several("TopK", operands, [None, INT64], axis=op.axis, largest=int(op.largest))
