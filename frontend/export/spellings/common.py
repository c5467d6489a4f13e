"""What the spellings share: small int64 vectors, and reshapes and gathers that are safe."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from frontend.export.inspecting import made_by
from frontend.export.writer import Writer
from ir import Value
from ir.core.dtypes import BOOL, INT64, STRING
from ir.ops import Reshape

LAST = 2**63 - 1


def joined(w: Writer, parts: Sequence[Value | int]) -> Value:
    """One vector from vectors and numbers. Neighbouring constants become one."""
    runs: list[Value] = []
    for part in parts:
        value = w.constant([part], INT64) if isinstance(part, int) else w.wire(part)
        if runs and value.constant is not None and runs[-1].constant is not None:
            runs[-1] = w.constant(np.concatenate([runs[-1].constant, value.constant]))
        else:
            runs.append(value)
    return w("Concat", *runs, axis=0) if len(runs) > 1 else (runs or [w.constant([], INT64)])[0]


def length(w: Writer, x: Value, axis: int) -> Value:
    """The size of an axis, as a vector of one element."""
    if isinstance(size := x.shape[axis], int):
        return w.constant([size], INT64)
    return w("Gather", w("Shape", x, to=INT64), [axis])


def shape_of(w: Writer, x: Value, start: int = 0) -> Value:
    """The sizes of the axes from ``start`` on."""
    if x.type.shape is not None and all(isinstance(size, int) for size in x.shape[start:]):
        return w.constant(np.array(x.shape[start:], INT64))
    shape = w("Shape", x, to=INT64)
    return w("Slice", shape, [start], [LAST]) if start else shape


def as_vector(w: Writer, x: Value) -> Value:
    x, *_ = made_by(x, Reshape) or [x]
    if x.constant is not None:
        return w.constant(x.constant.reshape(-1))
    if x.type.shape == ():
        return w("Unsqueeze", x, axes=[0])
    return x if len(x.type.shape or ()) == 1 else w("Reshape", x, [-1])


def reshaped(w: Writer, x: Value, sizes: Value) -> Value:
    """A Reshape in which a size of 0 means just that."""
    if w.opset >= 14:
        return w("Reshape", x, sizes, allowzero=1)
    # Here a 0 copies the operand's size, so first give the operand a 0 in each such place.
    emptied = joined(w, [w.cast(w.cast(sizes, BOOL), INT64), 1])
    return w("Reshape", w("Expand", w("Reshape", x, [-1]), emptied), sizes)


def taken(w: Writer, x: Value, indices: Value, axis: int, rank: int) -> Value:
    """A Gather. Of a row of strings, onnxruntime's copies only the first, so those go singly."""
    if x.dtype != STRING or axis == rank - 1:
        return w("Gather", x, indices, axis=axis)
    numbers = reshaped(
        w, w("Range", 0, w("Size", x, to=INT64), w.constant(1, INT64)), w("Shape", x, to=INT64)
    )
    return w("Gather", as_vector(w, x), w("Gather", numbers, indices, axis=axis))
