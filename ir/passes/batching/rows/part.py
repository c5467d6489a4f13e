"""What one row has of a value, and how to get it from a tensor that no node computes."""

from __future__ import annotations

from typing import Any

import numpy as np
from attrs import frozen

from ir import ops
from ir.core.dtypes import INDICES, STRING, Array
from ir.core.emitter import Emitter
from ir.core.graph import Value
from ir.ops.rules import replaced
from ir.passes.batching.rows.layout import Layout
from ir.passes.batching.rows.spans import UNKNOWN, of_numbers, spans_of, within


@frozen(eq=False)
class Part:
    """``value`` is in the graph of one row. With no ``layout`` it is the whole, which all share."""

    value: Value
    layout: Layout | None = None
    spans: Array = UNKNOWN


def shared(b: Emitter, value: Value) -> Part:
    """With the limits of the integers in it, where it states them."""
    if value.dtype in INDICES and isinstance(value.producer.op, ops.Iota):
        return Part(value, None, spans_of(within(0, value.shape[0] - 1)))
    elements = stated_elements(b, value) if value.dtype in INDICES else None
    return Part(value, None, UNKNOWN if elements is None else of_numbers(elements))


def stated_elements(b: Emitter, value: Value) -> Array | None:
    """Those of a constant, or of a tensor of formulas."""
    if isinstance(op := value.producer.op, ops.Sizes):
        return np.array(b.formulas(value), object).reshape(op.shape)
    return value.constant


def repeated(b: Emitter, whole: Value, layout: Layout, count: int) -> Part | None:
    """One row of a constant, an iota or formulas, if the rows are equal or a fixed step apart."""
    axis, run = layout.axis, layout.run
    if isinstance(run, Value) or (turns := layout.turns(whole.shape[axis], count)) is None:
        return None
    if isinstance(whole.producer.op, ops.Iota):
        return Part(b.iota(run), layout, spans_of(within(0, run - 1, run))) if turns == 1 else None
    array = stated_elements(b, whole)
    if array is None or not isinstance(run, int) or not isinstance(turns, int):
        return None
    rows = np.moveaxis(array.reshape(replaced(array.shape, axis, turns, count, run)), axis + 1, 0)
    first = np.array(rows[0]).reshape(replaced(array.shape, axis, turns * run))
    are_indices = whole.dtype in INDICES
    step: Any = 0
    if are_indices and first.size:
        steps = np.diff(rows.astype(np.int64) if rows.dtype != object else rows, axis=0)
        step = steps.item(0)
        if np.any(steps != step) or (isinstance(step, int) and abs(step) * count >= 2**31):
            return None
    elif not all(_same(rows[0], row) for row in rows[1:]):
        return None
    if whole.constant is None:
        value = b.from_sizes(first.ravel(), first.shape, whole.dtype)
    else:
        value = b.constant(first)
    return Part(value, layout, of_numbers(first, step) if are_indices else UNKNOWN)


def _same(one: Array, other: Array) -> bool:
    """Bit for bit, since NaN repeats too, and -0 is not 0."""
    return np.array_equal(one, other) if one.dtype == STRING else one.tobytes() == other.tobytes()
