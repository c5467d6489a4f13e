"""A product or a convolution of dequantized bytes, as an integer op and one scaling."""

from __future__ import annotations

from typing import NamedTuple

from ir import ops
from ir.building.builder import Builder
from ir.core import dims
from ir.core.dtypes import FLOAT32
from ir.core.graph import Node, Value
from ir.ops.quantization import BYTES
from ir.ops.windows import per_channel
from ir.passes.recognize.constants import is_all
from ir.passes.recognize.nearby import FARTHEST
from ir.passes.rewriter import rule

_MOST_TERMS = (2**31 - 1) // 255**2
"""int32 holds any sum of this many products of centred bytes."""


class _Quantized(NamedTuple):
    elements: Value
    scale: Value
    zero: Value
    axis: int | None


def _quantized(b: Builder, x: Value, steps: int = FARTHEST) -> _Quantized | None:
    """The bytes that ``x`` stands for, moved as it has been since it was dequantized."""
    node = x.producer
    match node.op if steps else None:
        case ops.Dequantize(axis=axis, block=None) if node.inputs[0].dtype in BYTES:
            elements, scale, zero = node.inputs
            if axis is not None and scale.shape == (1,):
                scale, zero, axis = b.reshape(scale, []), b.reshape(zero, []), None
            return _Quantized(elements, b.cast(scale, FLOAT32), zero, axis)
        case ops.Transpose(order=order) if inner := _quantized(b, node.inputs[0], steps - 1):
            axis = None if inner.axis is None else order.index(inner.axis)
            return inner._replace(elements=b.transpose(inner.elements, order), axis=axis)
        case ops.Reshape() if (
            inner := _quantized(b, node.inputs[0], steps - 1)
        ) and inner.axis is None:
            return inner._replace(elements=b.reshape(inner.elements, node.inputs[1]))
    return None


def _factors(b: Builder, node: Node, terms: dims.Size) -> tuple[_Quantized, _Quantized] | None:
    if node.outputs[0].dtype.itemsize > FLOAT32.itemsize:
        return None
    x, y = (_quantized(b, value) for value in node.inputs[:2])
    return (x, y) if x and y and b.decide(dims.at_most(terms, _MOST_TERMS)) else None


def _spread(b: Builder, x: _Quantized, parameter: Value) -> Value:
    if x.axis is None:
        return parameter
    return b.unsqueeze(parameter, *range(1, x.elements.rank - x.axis))


@rule(ops.Matmul)
def integer_matmul(b: Builder, node: Node) -> Value | None:
    """A scale that varies along the summed axis cannot be taken out of the sum."""
    if not (factors := _factors(b, node, node.inputs[0].shape[-1])):
        return None
    x, y = factors
    if x.axis == x.elements.rank - 1 or y.axis == y.elements.rank - 2:
        return None
    zeros = _spread(b, x, x.zero), _spread(b, y, y.zero)
    sums = b.emit(ops.IntegerMatmul(), x.elements, y.elements, *zeros)
    return b.mul(b.cast(sums, FLOAT32), b.mul(_spread(b, x, x.scale), _spread(b, y, y.scale)))


@rule(ops.Conv)
def integer_conv(b: Builder, node: Node) -> Value | None:
    assert isinstance(node.op, ops.Conv)
    image, filters, bias = node.inputs
    if not (factors := _factors(b, node, dims.product(filters.shape[1:]))):
        return None
    x, w = factors
    if x.axis is not None or w.axis not in (None, 0):
        return None
    op = ops.IntegerConv(groups=node.op.groups, **node.op.geometry)
    sums, scale = b.emit(op, x.elements, w.elements, x.zero, w.zero), b.mul(x.scale, w.scale)
    y = b.mul(b.cast(sums, FLOAT32), per_channel(b, scale, image.rank) if scale.rank else scale)
    return y if is_all(bias, 0) else b.add(y, per_channel(b, b.cast(bias, FLOAT32), image.rank))


RULES = (integer_matmul, integer_conv)
