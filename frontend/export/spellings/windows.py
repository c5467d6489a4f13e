"""Convolutions and pools."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from frontend.export.draft import Wire
from frontend.export.spellings.common import unless_zero
from frontend.export.table import expands, need, spells
from frontend.export.writer import Writer
from ir import Builder, Value
from ir.core import dims
from ir.core.combiner import MAX
from ir.core.dims import Size
from ir.core.dtypes import FLOATS, INT32
from ir.ops.conv import Conv, ConvTranspose
from ir.ops.integer_conv import IntegerConv
from ir.ops.pool import AvgPool, MaxPool, ReduceWindow
from ir.ops.windows import Sliding, per_channel, tap_positions

_MOST_POOLED_AXES = 3  # in onnxruntime


def geometry(op: Sliding, sizes: Sequence[Size]) -> dict[str, Any]:
    """The attributes that all windowed operators have."""
    return {
        "kernel_shape": list(sizes) if all(isinstance(size, int) for size in sizes) else None,
        "strides": op.strides,
        "dilations": op.dilations if max(op.dilations) > 1 else None,
        "pads": (*op.before, *op.after),
    }


@spells(Conv)
def conv(w: Writer, op: Conv, x: Value, weights: Value, bias: Value) -> Wire:
    return w("Conv", x, weights, unless_zero(bias), **conv_attributes(op, w.results[0]))


@spells(IntegerConv)
def integer_conv(w: Writer, op: IntegerConv, x: Value, weights: Value, *zeros: Value) -> Wire:
    operands = [x, weights, zeros[0], one_zero_point(w, zeros[1])]
    return w.step("ConvInteger", operands, [INT32], conv_attributes(op, w.results[0]))[0]


def conv_attributes(op: Conv | IntegerConv, result: Value) -> dict[str, Any]:
    x, weights, *_ = result.producer.inputs
    need(0 not in (*x.shape, *weights.shape, *result.shape))
    return {"group": op.groups, **geometry(op, weights.shape[2:])}


def one_zero_point(w: Writer, zero: Value) -> Value | Wire:
    """onnxruntime takes the same for every filter."""
    if zero.rank == 0:
        return zero
    found = np.unique(() if zero.constant is None else zero.constant)
    need(found.size == 1)
    return w.constant(found[0])


def _taps(b: Builder, op: Sliding, x: Value, axis: int, size: Size, fill: float) -> Value:
    """One spatial axis as two: the taps of a window, and the windows."""
    before, after = (
        [side[axis] * (i == axis + 2) for i in range(x.rank)] for side in (op.before, op.after)
    )
    x, stride, dilation = b.pad(x, before, after, fill), op.strides[axis], op.dilations[axis]
    count = (x.shape[axis + 2] - (size - 1) * dilation - 1) // stride + 1
    return b.take(x, tap_positions(b, size, count, stride, dilation), axis + 2)


@expands(Conv)
def conv_as_product(b: Builder, op: Conv, x: Value, weights: Value, bias: Value) -> Value:
    batch, (filters, *window), axes = x.shape[0], weights.shape, x.rank - 2
    for axis in reversed(range(axes)):
        x = _taps(b, op, x, axis, window[axis + 1], 0)
    x = b.transpose(x, [0, 1, *range(2, x.rank, 2), *range(3, x.rank, 2)])
    depth, counts = dims.product(window), x.shape[-axes:]
    columns = b.reshape(x, [batch, op.groups, depth, dims.product(counts)])
    sums = b.matmul(b.reshape(weights, [op.groups, filters // op.groups, depth]), columns)
    return b.add(b.reshape(sums, [batch, filters, *counts]), per_channel(b, bias, axes + 2))


@spells(ConvTranspose)
def conv_transpose(w: Writer, op: ConvTranspose, x: Value, weights: Value, bias: Value) -> Wire:
    extra = [max(-after, 0) for after in op.after]
    need(all(more < stride for more, stride in zip(extra, op.strides, strict=True)))
    need(0 not in (*x.shape, *weights.shape, *w.results[0].shape))
    attributes: dict[str, Any] = geometry(op, weights.shape[2:]) | {
        "pads": [*op.before, *(max(after, 0) for after in op.after)],
        "output_padding": extra if any(extra) else None,
        "group": op.groups,
    }
    return w("ConvTranspose", x, weights, unless_zero(bias), **attributes)


def _pool(
    w: Writer, operator: str, op: MaxPool | AvgPool | ReduceWindow, x: Value, **more: Any
) -> Wire:
    """onnxruntime wants each margin to be shorter than the window."""
    margins = zip(op.before + op.after, op.sizes * 2, strict=True)
    need(all(margin < size for margin, size in margins) and len(op.sizes) <= _MOST_POOLED_AXES)
    need(operator == "MaxPool" or w.opset >= 19 or max(op.dilations) == 1)
    need(0 not in (*x.shape, *w.results[0].shape))
    return w(operator, x, **geometry(op, op.sizes), **more)


@spells(MaxPool)
def max_pool(w: Writer, op: MaxPool, x: Value) -> Wire:
    return _pool(w, "MaxPool", op, x)


@spells(AvgPool)
def avg_pool(w: Writer, op: AvgPool, x: Value) -> Wire:
    return _pool(w, "AveragePool", op, x, count_include_pad=int(op.counts_padding))


@spells(ReduceWindow)
def reduce_window(w: Writer, op: ReduceWindow, x: Value) -> Wire:
    if op.combiner is MAX:
        return _pool(w, "MaxPool", op, x)
    need(x.dtype in FLOATS and x.dtype.itemsize >= 4)  # a narrow mean would be rounded
    return w("Mul", _pool(w, "AveragePool", op, x, count_include_pad=1), math.prod(op.sizes))


@expands(ReduceWindow)
def reduce_gathered_windows(b: Builder, op: ReduceWindow, x: Value) -> Value:
    for axis, size in enumerate(op.sizes):
        x = b.reduce(
            op.combiner, _taps(b, op, x, axis, size, op.combiner.identity(x.dtype)), [axis + 2]
        )
    return x
