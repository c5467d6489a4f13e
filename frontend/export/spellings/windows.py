"""Convolutions and pools."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, cast

from frontend.export.inspecting import sole_number, unless_zero
from frontend.export.table import need, spells
from frontend.export.writer import Writer
from ir import Value
from ir.core.combiner import MAX
from ir.core.dims import Size
from ir.core.dtypes import FLOATS, INT32
from ir.ops import AvgPool, Conv, ConvTranspose, IntegerConv, MaxPool, ReduceWindow
from ir.ops.windows import Sliding, extent


def geometry(op: Sliding, sizes: Sequence[Size]) -> dict[str, Any]:
    """The attributes that all windowed operators have."""
    return {
        "kernel_shape": list(sizes) if all(isinstance(size, int) for size in sizes) else None,
        "strides": op.strides,
        "dilations": op.dilations if max(op.dilations) > 1 else None,
        "pads": (*op.before, *op.after),
    }


@spells(Conv)
def conv(w: Writer, op: Conv, x: Value, weights: Value, bias: Value) -> Value:
    return w("Conv", x, weights, unless_zero(bias), **conv_attributes(w.results[0]))


@spells(IntegerConv)
def integer_conv(w: Writer, op: IntegerConv, x: Value, weights: Value, *zeros: Value) -> Value:
    operands = [x, weights, zeros[0], one_zero_point(w, zeros[1])]
    return w.step("ConvInteger", operands, [INT32], conv_attributes(w.results[0]))[0]


def conv_attributes(sums: Value) -> dict[str, Any]:
    op, weights = cast(Conv, sums.producer.op), sums.producer.inputs[1]
    return {"group": op.groups, **geometry(op, weights.shape[2:])}


def one_zero_point(w: Writer, zero: Value) -> Value:
    """A scalar, where every filter has the same."""
    number = sole_number(zero)
    return zero if number is None else w.constant(number)


@spells(ConvTranspose)
def conv_transpose(w: Writer, op: ConvTranspose, x: Value, weights: Value, bias: Value) -> Value:
    extra = [max(-after, 0) for after in op.after]
    need(all(more < stride for more, stride in zip(extra, op.strides, strict=True)))
    attributes: dict[str, Any] = geometry(op, weights.shape[2:]) | {
        "pads": [*op.before, *(max(after, 0) for after in op.after)],
        "output_padding": extra if any(extra) else None,
        "group": op.groups,
    }
    return w("ConvTranspose", x, weights, unless_zero(bias), **attributes)


def _pool(
    w: Writer, operator: str, op: MaxPool | AvgPool | ReduceWindow, x: Value, **more: Any
) -> Value:
    attributes = geometry(op, op.sizes) | more
    if not more.get("count_include_pad") and (after := _padding_if_rounded_up(op, x)):
        attributes |= {"pads": (*op.before, *after), "ceil_mode": 1}
    return w(operator, x, **attributes)


def _padding_if_rounded_up(op: MaxPool | AvgPool | ReduceWindow, x: Value) -> list[int] | None:
    """The end padding with which ``ceil_mode`` gives the same windows over open lengths.

    Only with ``ceil_mode`` does onnxruntime give no element where no window fits.
    """
    if max(op.strides) == 1 or all(isinstance(length, int) for length in x.shape[2:]):
        return None
    after = [padding - (stride - 1) for padding, stride in zip(op.after, op.strides, strict=True)]
    extents = map(extent, op.sizes, op.dilations)
    starts_inside = all(a < cast(int, e) for a, e in zip(op.after, extents, strict=True))
    return after if op.after != op.before and min(after) >= 0 and starts_inside else None


@spells(MaxPool)
def max_pool(w: Writer, op: MaxPool, x: Value) -> Value:
    return _pool(w, "MaxPool", op, x)


@spells(AvgPool)
def avg_pool(w: Writer, op: AvgPool, x: Value) -> Value:
    return _pool(w, "AveragePool", op, x, count_include_pad=int(op.counts_padding))


@spells(ReduceWindow)
def reduce_window(w: Writer, op: ReduceWindow, x: Value) -> Value:
    if op.combiner is MAX:
        return _pool(w, "MaxPool", op, x)
    need(x.dtype in FLOATS and x.dtype.itemsize >= 4)  # a narrow mean would be rounded
    return w("Mul", _pool(w, "AveragePool", op, x, count_include_pad=1), math.prod(op.sizes))
