"""Reading and writing at computed positions."""

from __future__ import annotations

from collections.abc import Sequence

from frontend.export.draft import Wire
from frontend.export.spellings.common import is_all, made_by, taken
from frontend.export.spellings.maps import read_map
from frontend.export.table import expands, need, spells
from frontend.export.writer import Writer
from ir import Builder, Op, Value
from ir.core import dims, dtypes
from ir.core.combiner import MAX, MIN, PROD, SUM, Combiner
from ir.core.dtypes import BOOL, INT64, UINT8, DType
from ir.core.types import Shape
from ir.ops import elementwise
from ir.ops.control import scan
from ir.ops.index import Gather, Nonzero, PutAlong, Scatter, Take, TakeAlong
from ir.ops.layout import Reshape, Slice

_REDUCTIONS = {
    None: (None, 13),
    SUM: ("add", 16),
    PROD: ("mul", 16),
    MAX: ("max", 18),
    MIN: ("min", 18),
}
MERGES = {
    SUM: elementwise.Add(),
    PROD: elementwise.Mul(),
    MAX: elementwise.Max(),
    MIN: elementwise.Min(),
}


@spells(Take)
def take(w: Writer, op: Take, x: Value, indices: Value) -> Wire:
    return read_map(w, x, indices) or taken(w, w.wire(x), indices, op.axis, x.rank)


@spells(TakeAlong)
def take_along(w: Writer, op: TakeAlong, x: Value, indices: Value) -> Wire:
    return w("GatherElements", x, indices, axis=op.axis)


@spells(Gather)
def gather(w: Writer, op: Op, x: Value, *indices: Value) -> Wire:
    if len(indices) == 1:
        return take(w, Take(0), x, *indices)  # type: ignore[no-any-return]
    result = w.results[0].shape
    return w("GatherND", x, _tuples(w, indices, result[: len(result) - x.rank + len(indices)]))


def _tuples(w: Writer, indices: Sequence[Value], shape: Shape) -> Wire:
    """The indices, broadcast to ``shape`` and stacked on a new last axis."""
    sources = {_column_source(index, position) for position, index in enumerate(indices)}
    whole = sources.pop() if len(sources) == 1 else None
    if whole and whole.shape == (*shape, len(indices)):
        return w.cast(whole, INT64)
    columns = [w.cast(index, INT64) for index in indices]
    if any(index.shape != shape for index in indices):
        full = w("Shape", w("Max", *columns))
        columns = [w("Expand", column, full) for column in columns]
    columns = [w("Unsqueeze", column, [-1]) for column in columns]
    return w("Concat", *columns, axis=-1) if len(columns) > 1 else columns[0]


def _column_source(index: Value, position: int) -> Value | None:
    """The tensor from whose last axis ``index`` is cut at that position, if there is one."""
    column, *_ = made_by(index, Reshape) or [index]
    if column.producer.op != Slice((index.rank,), (1,)) or column.shape != (*index.shape, 1):
        return None
    source, start, _ = column.producer.inputs
    return source if is_all(start, position) else None


def _reduction(w: Writer, combiner: Combiner | None) -> str | None:
    name, since = _REDUCTIONS[combiner]
    need(w.opset >= since)
    return name


@spells(PutAlong)
def put_along(w: Writer, op: PutAlong, x: Value, updates: Value, indices: Value) -> Wire:
    dtype = x.dtype
    wide = _merged_in(x) if op.combiner else dtype
    operands = w.cast(x, wide), indices, w.cast(updates, wide)
    reduction = _reduction(w, op.combiner)
    return w.cast(w("ScatterElements", *operands, axis=op.axis, reduction=reduction), dtype)


@spells(Scatter)
def scatter(w: Writer, op: Scatter, x: Value, updates: Value, *indices: Value) -> Wire:
    wide = _merged_in(x) if op.combiner else x.dtype
    tuples = _tuples(w, indices, updates.shape[: updates.rank - x.rank + len(indices)])
    operands = w.cast(x, wide), tuples, w.cast(updates, wide)
    return w.cast(w("ScatterND", *operands, reduction=_reduction(w, op.combiner)), x.dtype)


def _merged_in(x: Value) -> DType:
    """onnxruntime does not merge narrow floats or order bools."""
    return UINT8 if x.dtype == BOOL else dtypes.widened(x.dtype)


@expands(Scatter)
def scatter_in_a_loop(b: Builder, op: Scatter, x: Value, updates: Value, *indices: Value) -> Value:
    """Before ScatterND had reductions: one update to a trip."""
    need(op.combiner is not None, "ScatterND does not take its dtype")
    item = x.shape[len(indices) :]
    positions = updates.shape[: updates.rank - len(item)]
    count = dims.product(positions)

    def merge(b: Builder, y: Value, update: Value, *at: Value) -> Value:
        assert op.combiner
        return b.scatter(y, at, b.emit(MERGES[op.combiner], b.gather(y, *at), update))

    flat = [b.reshape(b.broadcast(index, positions), [count]) for index in indices]
    return scan(b, merge, [x], [b.reshape(updates, [count, *item]), *flat])[0]


@spells(Nonzero)
def nonzero(w: Writer, op: Op, mask: Value) -> Wire:
    return w("Squeeze", w("NonZero", mask, to=INT64), [0])
