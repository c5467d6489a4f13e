"""What the spellings share: looking back at how a value was made, and small int64 vectors."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from frontend.export.draft import Wire
from frontend.export.writer import Writer
from ir import Op, Value
from ir.building.following import stated_formulas
from ir.core import dims
from ir.core.dims import Size
from ir.core.dtypes import INT64, STRING
from ir.ops.layout import Broadcast, Reshape

LAST = 2**63 - 1


def made_by(value: Value, op: type[Op]) -> tuple[Value, ...]:
    """The operands of the op that made a value, or none if it is another op."""
    return value.producer.inputs if type(value.producer.op) is op else ()


def is_all(value: Value, number: float) -> bool:
    """Whether every element is known to be that number."""
    while source := made_by(value, Broadcast) or made_by(value, Reshape):
        value = source[0]
    return value.constant is not None and bool((value.constant == number).all())


def unless_zero(value: Value) -> Value | None:
    return None if is_all(value, 0) else value


def formulas_of(value: Value) -> list[Size] | None:
    """The elements of an integer tensor that is a constant or holds formulas."""
    formulas = stated_formulas(value)
    return None if formulas is None else list(formulas.flat)


def at_least(size: Size, least: int) -> bool:
    return dims.at_most(least, size).decide() is True


def joined(w: Writer, parts: Sequence[Value | Wire | int]) -> Wire:
    """One vector from vectors and numbers. Neighbouring constants become one."""
    runs: list[Wire] = []
    for part in parts:
        wire = w.constant([part], INT64) if isinstance(part, int) else w.wire(part)
        if runs and wire.constant is not None and runs[-1].constant is not None:
            runs[-1] = w.constant(np.concatenate([runs[-1].constant, wire.constant]))
        else:
            runs.append(wire)
    return w("Concat", *runs, axis=0) if len(runs) > 1 else (runs or [w.constant([], INT64)])[0]


def length(w: Writer, x: Value, axis: int) -> Wire:
    """The size of an axis, as a vector of one element."""
    if isinstance(size := x.shape[axis], int):
        return w.constant([size], INT64)
    return w("Gather", w("Shape", x, to=INT64), [axis])


def shape_of(w: Writer, x: Value, start: int = 0) -> Wire:
    """The sizes of the axes from ``start`` on."""
    if x.type.shape is not None and all(isinstance(size, int) for size in x.shape[start:]):
        return w.constant(np.array(x.shape[start:], INT64))
    shape = w("Shape", x, to=INT64)
    return w("Slice", shape, [start], [LAST]) if start else shape


def as_vector(w: Writer, x: Value | Wire) -> Wire:
    if isinstance(x, Value):
        x, *_ = made_by(x, Reshape) or [x]
    x = w.wire(x)
    if x.constant is not None:
        return w.constant(x.constant.reshape(-1))
    return x if len(x.type.shape or ()) == 1 else w("Reshape", x, [-1])


def reshaped(w: Writer, x: Value | Wire, sizes: Value | Wire) -> Wire:
    """A Reshape in which a size of 0 means just that."""
    if w.opset >= 14:
        return w("Reshape", x, sizes, allowzero=1)
    # Here a 0 copies the operand's size, so first give the operand a 0 in each such place.
    emptied = joined(w, [w("Min", sizes, 1), 1])
    return w("Reshape", w("Expand", w("Reshape", x, [-1]), emptied), sizes)


def taken(w: Writer, x: Wire, indices: Value | Wire, axis: int, rank: int) -> Wire:
    """A Gather. Of a row of strings, onnxruntime's copies only the first, so those go singly."""
    if x.dtype != STRING or axis == rank - 1:
        return w("Gather", x, indices, axis=axis)
    numbers = reshaped(
        w, w("Range", 0, w("Size", x, to=INT64), w.constant(1, INT64)), w("Shape", x, to=INT64)
    )
    return w("Gather", as_vector(w, x), w("Gather", numbers, indices, axis=axis))
