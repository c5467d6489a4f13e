"""Layer, instance and RMS normalization, and softmax."""

from __future__ import annotations

from frontend.export.inspecting import is_all, unless_zero
from frontend.export.spellings.common import as_vector, shape_of
from frontend.export.table import need, spells
from frontend.export.writer import Writer
from ir import Value
from ir.ops import LogSoftmax, Normalize, RmsNorm, Softmax
from ir.ops.rules import with_rank


@spells(Normalize, RmsNorm)
def normalize(w: Writer, op: Normalize | RmsNorm, x: Value, scale: Value, *bias: Value) -> Value:
    """Parameters that are not those of a layer or of a channel are applied afterwards."""
    need(op.axis < x.rank)
    epsilon = float(op.epsilon)
    if bias and op.axis == 2:
        per_channel = (1, x.shape[1], *[1] * (x.rank - 2))
        if all(tuple(with_rank(p.shape, x.rank)) == per_channel for p in (scale, *bias)):
            vectors = (as_vector(w, parameter) for parameter in (scale, *bias))
            return w("InstanceNormalization", x, *vectors, epsilon=epsilon)
    operator = "LayerNormalization" if bias else "RMSNormalization"
    shifts = list(filter(None, map(unless_zero, bias)))
    if all(parameter.shape == x.shape[op.axis :] for parameter in (scale, *shifts)):
        return w(operator, x, scale, *shifts, axis=op.axis, epsilon=epsilon)
    ones = w("Expand", w.constant(1, x.dtype), shape_of(w, x, op.axis))
    y = w(operator, x, ones, axis=op.axis, epsilon=epsilon)
    y = y if is_all(scale, 1) else w("Mul", y, scale)
    return w("Add", y, *shifts) if shifts else y


@spells(Softmax, LogSoftmax)
def softmax(w: Writer, op: Softmax | LogSoftmax, x: Value) -> Value:
    """Before opset 13 it spans all the axes from ``axis`` on, so the axis must come last."""
    operator = type(op).__name__
    if w.opset >= 13 or op.axis == -1:
        return w(operator, x, axis=op.axis)
    need(x.type.shape is not None, "the rank of its operand is not known")
    if set(x.shape[op.axis + 1 :]) <= {1}:
        return w(operator, x, axis=op.axis)
    swap = list(range(x.rank))
    swap[op.axis], swap[-1] = swap[-1], swap[op.axis]
    return w("Transpose", w(operator, w("Transpose", x, perm=swap), axis=x.rank - 1), perm=swap)
