"""Layer, instance, RMS and local response normalization, and softmax."""

from __future__ import annotations

from typing import cast

from frontend.export.inspecting import is_all, made_by, unless_zero
from frontend.export.spellings.common import as_vector, shape_of
from frontend.export.table import need, spells
from frontend.export.writer import Writer
from ir import Value, match
from ir import patterns as p
from ir.core import dims
from ir.core.combiner import SUM
from ir.core.dtypes import FLOAT32, Array
from ir.ops import LogSoftmax, Normalize, Pow, ReduceWindow, RmsNorm, Softmax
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


_X = p.Any(lambda x: x.dtype == FLOAT32 and len(x.type.shape or ()) == 4)
_BIAS, _FACTOR, _BETA = (
    p.Any(lambda x: x.type.shape == () and x.constant is not None) for _ in range(3)
)
_SQUARES = p.Mul(_X, _X)
_SUMS = p.ReduceWindow(p.Reshape(_SQUARES) | _SQUARES)
_SCALED = p.Mul(_FACTOR, p.Reshape(_SUMS) | _SUMS)
_LOCAL_RESPONSE = p.Div(_X, p.Pow(p.Add(_BIAS, _SCALED), _BETA))


def local_response(w: Writer) -> Value | None:
    """A quotient as an LRN, in the cases that onnxruntime has."""
    if not made_by(w.node.inputs[1], Pow) or not (found := match(w.node, _LOCAL_RESPONSE)):
        return None
    x, pool = found[_X], found[_SUMS].producer
    size = cast(ReduceWindow, pool.op).sizes[0]
    margins = (size // 2, 0)
    across_channels = ReduceWindow(
        combiner=SUM,
        sizes=(size, 1),
        strides=(1, 1),
        dilations=(1, 1),
        before=margins,
        after=margins,
    )
    if pool.op != across_channels or found[_SCALED].type != x.type:
        return None
    if pool.inputs[0].shape != (x.shape[0], 1, x.shape[1], dims.product(x.shape[2:])):
        return None
    bias, factor, beta = (float(cast(Array, found[n].constant)) for n in (_BIAS, _FACTOR, _BETA))
    if size % 2 == 0 or not (factor > 0 and beta > 0):
        return None
    return w("LRN", x, size=size, alpha=factor * size, beta=beta, bias=bias)
