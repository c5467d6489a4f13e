"""Reading and writing at computed positions."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from frontend.export.inspecting import formulas_of, is_all, made_by
from frontend.export.spellings.common import taken
from frontend.export.spellings.maps import read_map
from frontend.export.table import need, spells
from frontend.export.writer import Writer
from ir import Op, Value, match, patterns
from ir.building.folding import SMALL
from ir.core import dims, dtypes
from ir.core.combiner import MAX, MIN, PROD, SUM, Combiner
from ir.core.dtypes import BOOL, INT64, UINT8, Array, DType
from ir.core.types import Shape
from ir.ops import Gather, Nonzero, PutAlong, Reshape, Scatter, Slice, Take
from ir.ops.rules import FEW_AXES, common_shape

_REDUCTIONS = {
    None: (None, 11),
    SUM: ("add", 16),
    PROD: ("mul", 16),
    MAX: ("max", 18),
    MIN: ("min", 18),
}


@spells(Take)
def take(w: Writer, op: Take, x: Value, indices: Value) -> Value:
    return read_map(w, x, indices) or taken(w, w.wire(x), indices, op.axis, x.rank)


@spells(Gather)
def gather(w: Writer, op: Op, x: Value, *indices: Value) -> Value:
    if len(indices) == 1:
        return take(w, Take(0), x, *indices)  # type: ignore[no-any-return]
    result = w.results[0].shape
    return w("GatherND", x, _tuples(w, indices, result[: len(result) - x.rank + len(indices)]))


def _tuples(w: Writer, indices: Sequence[Value], shape: Shape) -> Value:
    """The indices, broadcast to ``shape`` and stacked on a new last axis."""
    sources = {_column_source(index, position) for position, index in enumerate(indices)}
    whole = sources.pop() if len(sources) == 1 else None
    if whole and whole.shape == (*shape, len(indices)):
        return w.cast(whole, INT64)
    arrays = [index.constant for index in indices if index.constant is not None]
    if len(arrays) == len(indices) and len(shape) < FEW_AXES and _is_no_larger(arrays):
        return w.constant(np.stack(np.broadcast_arrays(*arrays), -1), INT64)
    if all(index.shape == shape for index in indices):
        columns = [_column(w, index) for index in indices]
    else:
        parts = [w.cast(index, INT64) for index in indices]
        full = w("Shape", w("Max", *parts))
        columns = [w("Unsqueeze", w("Expand", part, full), axes=[-1]) for part in parts]
    return w("Concat", *columns, axis=-1) if len(columns) > 1 else columns[0]


def _is_no_larger(arrays: Sequence[Array]) -> bool:
    """Whether they broadcast together to no more than the largest, or to something small."""
    count = math.prod(common_shape(*(array.shape for array in arrays)))
    return count <= max(SMALL, *(array.size for array in arrays))


def _column(w: Writer, index: Value) -> Value:
    if index.constant is not None:
        return w.constant(index.constant[..., None], INT64)
    column, *_ = made_by(index, Reshape) or [index]
    if column.type.shape == (*index.shape, 1):
        return w.cast(column, INT64)
    return w("Unsqueeze", w.cast(index, INT64), axes=[-1])


def _column_source(index: Value, position: int) -> Value | None:
    """The tensor from whose last axis ``index`` is cut at that position, if there is one."""
    column, *_ = made_by(index, Reshape) or [index]
    is_slice = column.producer.op == Slice((index.rank,), (1,)) and column.shape[-1] == 1
    is_lookup = column is index and column.producer.op == Take(index.rank)
    if not is_lookup and not (is_slice and column.shape[:-1] == index.shape):
        return None
    source, start, *_ = column.producer.inputs
    return source if is_all(start, position) else None


def _reduction(w: Writer, combiner: Combiner | None) -> str | None:
    name, since = _REDUCTIONS[combiner]
    need(w.opset >= since)
    return name


@spells(PutAlong)
def put_along(w: Writer, op: PutAlong, x: Value, updates: Value, indices: Value) -> Value:
    dtype = x.dtype
    wide = _merged_in(x) if op.combiner else dtype
    operands = w.cast(x, wide), indices, w.cast(updates, wide)
    reduction = _reduction(w, op.combiner)
    return w.cast(w("ScatterElements", *operands, axis=op.axis, reduction=reduction), dtype)


@spells(Scatter)
def scatter(w: Writer, op: Scatter, x: Value, updates: Value, *indices: Value) -> Value:
    wide = _merged_in(x) if op.combiner else x.dtype
    tuples = _tuples(w, indices, updates.shape[: updates.rank - x.rank + len(indices)])
    operands = w.cast(x, wide), tuples, w.cast(updates, wide)
    return w.cast(w("ScatterND", *operands, reduction=_reduction(w, op.combiner)), x.dtype)


def _merged_in(x: Value) -> DType:
    """onnxruntime does not merge narrow floats or order bools."""
    return UINT8 if x.dtype == BOOL else dtypes.widened(x.dtype)


@spells(Nonzero)
def nonzero(w: Writer, op: Op, mask: Value) -> Value:
    return w("Squeeze", w("NonZero", mask, to=INT64), axes=[0])


_MASK, _STRIDES, _LENGTHS = patterns.Any(), patterns.Any(), patterns.Any()
_FLAT = patterns.Nonzero(patterns.Reshape(_MASK))
_POSITIONS = patterns.Reshape(_FLAT) | _FLAT
_COORDINATES = patterns.Rem(patterns.Div(_POSITIONS, _STRIDES), _LENGTHS)


def coordinates(w: Writer) -> Value | None:
    """A remainder as a NonZero, if it takes a mask's flat positions apart by the mask's shape."""
    if not (found := match(w.node, _COORDINATES)) or not (shape := found[_MASK].type.shape):
        return None
    strides, lengths = (formulas_of(found[column]) for column in (_STRIDES, _LENGTHS))
    columns = found[_STRIDES].type.shape == found[_LENGTHS].type.shape == (len(shape), 1)
    is_row = found[_POSITIONS].type.shape in (found[_FLAT].shape, (1, *found[_FLAT].shape))
    if not (strides and lengths and columns and is_row):
        return None
    fits = all(
        lengths[axis] in (size, dims.maximum(size, 1))
        and strides[axis] == dims.product(lengths[axis + 1 :])
        for axis, size in enumerate(shape)
    )
    return w("NonZero", found[_MASK], to=INT64) if fits else None
