"""Quantized arithmetic, done exactly on whole numbers that stay in float32."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from ir.core import dtypes
from ir.core.dtypes import FLOAT32, INT32, INT64, Array
from ir.core.graph import Node, Value
from ir.core.types import TensorType
from ir.ops.conv import Conv
from ir.ops.convert import Cast
from ir.ops.elementwise import Add, Mul
from ir.ops.integer_conv import IntegerConv
from ir.ops.quantization import BYTES, Dequantize, Quantize
from ir.passes.patterns import match, op
from ir.runtime.fast.builder import PlanBuilder, is_large_float, is_small
from ir.runtime.fast.convolution import convolve
from ir.runtime.fast.memory import Fused, empty
from ir.runtime.fast.weights import linear

_EXACT_UP_TO = 2**24
_BYTE_RANGE = 255


class Centred(Fused):
    """``x - zero`` in float32."""

    keeps_layout = True

    def evaluate(self, x: Array, zero: Array) -> Any:
        result = x.astype(FLOAT32)
        if zero.any():
            result -= zero.astype(FLOAT32)
        return result


class QuantizeCentred(Fused):
    """``quantize(x, scale, zero) - zero`` in float32, for one scale. A zero may be negative."""

    keeps_layout = True

    def evaluate(self, x: Array, scale: Array, zero: Array) -> Any:
        low, high = (limit - int(zero) for limit in dtypes.finite_range(zero.dtype))
        result = np.divide(x, scale, empty(x.shape, FLOAT32) if x.flags.c_contiguous else None)
        np.rint(result, result)
        least, greatest = result.min(initial=0), result.max(initial=0)
        if not low <= least <= greatest <= high:
            result.clip(low, high, result)
            if np.isnan(least):
                result[np.isnan(result)] = low
        return result


class ExactDepth(Fused):
    """How many rows of centred weights can be multiplied by centred bytes and summed exactly.

    The bytes span 255 and include 0. So however BLAS orders a sum, no part of it exceeds 255 times
    the total of a column's positive weights, or of its negative ones.
    """

    def evaluate(self, weights: Array) -> Any:
        magnitudes, pieces = np.abs(weights), 1
        while True:
            depth = math.ceil(len(weights) / pieces)
            runs = (slice(start, start + depth) for start in range(0, len(weights), depth))
            twice = max((magnitudes[r].sum(0) + abs(weights[r].sum(0))).max() for r in runs)
            excess = _BYTE_RANGE * float(twice) / 2 / _EXACT_UP_TO
            if excess <= 1:
                return depth
            pieces = max(pieces + 1, math.ceil(pieces * excess))


class ExactProduct(Fused):
    """The int32 product of centred bytes. A product of one piece is left in float32."""

    def evaluate(self, x: Array, weights: Array, depth: Array) -> Any:
        rows, step = x.reshape(-1, len(weights)), int(depth)
        total = linear(rows[:, :step], weights[:step])
        for start in range(step, len(weights), step):
            piece = rows[:, start : start + step] @ weights[start : start + step]
            total = total.astype(INT32, copy=False) + piece.astype(INT32)
        return total.reshape(*x.shape[:-1], weights.shape[1])


class Whole(Fused):
    """Floats that are whole numbers, as int32."""

    keeps_layout = True

    def evaluate(self, x: Array) -> Array:
        return x.astype(INT32)


def product_as_float(b: PlanBuilder, node: Node) -> Value | None:
    (product,), (y,) = node.inputs, node.outputs
    if node.op != Cast(FLOAT32) or not match(node, op(Cast, op(ExactProduct)), exclusive=True):
        return None
    return b.place(ExactProduct(), *product.producer.inputs, type=y.type)


def product_as_integer(b: PlanBuilder, node: Node) -> Value | None:
    (x, w, x_zero, w_zero), (y,) = node.inputs, node.outputs
    if w.rank != 2 or is_small(w) or max(x_zero.rank - x.rank, w_zero.rank - 2) > 0:
        return None
    weights = b.kept(Centred(), w, w_zero, type=TensorType(FLOAT32, w.shape))
    if weights is None:
        return None
    depth = b.shared(ExactDepth(), weights, type=TensorType(INT64, ()))
    return b.place(ExactProduct(), _centred(b, x, x_zero), weights, depth, type=y.type)


def convolve_as_float(b: PlanBuilder, node: Node) -> Value | None:
    """Where no sum can outgrow float32, any order of summing gives the same whole numbers."""
    (x, w, x_zero, w_zero), (y,), windows = node.inputs, node.outputs, node.op
    assert isinstance(windows, IntegerConv)
    if w.constant is None or w_zero.constant is None or not w.constant.size or is_small(y):
        return None
    zeros = w_zero.constant.reshape(-1, *[1] * (w.rank - 1))
    columns = Centred().evaluate(w.constant, zeros).reshape(len(w.constant), -1).T
    if ExactDepth().evaluate(columns) < len(columns):
        return None
    weights = b.kept(Centred(), w, b.constant(zeros), type=TensorType(FLOAT32, w.shape))
    if weights is None:
        return None
    operands = _centred(b, x, x_zero), weights, b.constant(np.zeros(columns.shape[1], FLOAT32))
    plain = Conv(groups=windows.groups, **windows.geometry)
    floats = Node(plain, operands, [TensorType(FLOAT32, y.shape)], node.origin)
    return b.place(Whole(), convolve(b, floats) or b.keep(floats)[0], type=y.type)


def _centred(b: PlanBuilder, x: Value, zero: Value) -> Value:
    type = TensorType(FLOAT32, x.shape)
    if _is_quantized_about(x, zero):
        return b.shared(QuantizeCentred(), *x.producer.inputs, type=type)
    return b.shared(Centred(), x, zero, type=type)


def _is_quantized_about(x: Value, zero: Value) -> bool:
    maker = x.producer.op
    if type(maker) is not Quantize or maker.axis is not None or x.dtype not in BYTES:
        return False
    real, _, own_zero = x.producer.inputs
    return own_zero is zero and real.dtype == FLOAT32 and is_large_float(real)


def round_trip(b: PlanBuilder, node: Node) -> Value | None:
    """``dequantize(quantize(x))``, with which a QDQ model follows every operator."""
    x, scale, zero = node.inputs
    if node.op != Dequantize() or scale.dtype != FLOAT32 or not _is_quantized_about(x, zero):
        return None
    type = node.outputs[0].type
    positive_zero = b.constant(np.zeros((), FLOAT32))
    whole = b.place(Add(), _centred(b, x, zero), positive_zero, type=type)
    return b.place(Mul(), whole, scale, type=type)
