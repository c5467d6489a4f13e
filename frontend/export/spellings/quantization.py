"""Linear quantization."""

from __future__ import annotations

import numpy as np

from frontend.export.inspecting import is_all
from frontend.export.spellings.common import as_vector, joined, length
from frontend.export.spellings.windows import conv_attributes, one_zero_point
from frontend.export.table import need, spells
from frontend.export.writer import Writer
from ir import Op, Value, match
from ir import patterns as p
from ir.core import dtypes
from ir.core.combiner import MAX, MIN
from ir.core.dtypes import FLOAT16, FLOAT32, INT32, UINT8
from ir.ops import Dequantize, IntegerMatmul, Quantize
from ir.ops.quantization import BYTES


def _all(number: int) -> p.Pattern:
    return p.Any(lambda value: value.type.shape == () and is_all(value, number))


_X, _FACTOR, _BIAS = p.Any(), p.Any(), p.Any()

_SUMS = p.IntegerConv()
_QLINEAR_CONV = p.Quantize(p.Mul(p.Cast(_SUMS | p.Add(_SUMS, _BIAS)), _FACTOR), _all(1))

_LEAST, _GREATEST = p.Reduce(_X, combiner=MIN), p.Reduce(_X, combiner=MAX)
_LOW, _HIGH = p.Min(_LEAST, _all(0)), p.Max(_GREATEST, _all(0))
_STEP = p.Select(p.Eq(_LOW, _HIGH), _all(1), p.Div(p.Sub(_HIGH, _LOW), _all(255)))
_DYNAMIC = p.Quantize(_X, _STEP, p.Quantize(p.Neg(_LOW), _STEP, _all(0)))


@spells(Quantize)
def quantize(w: Writer, op: Quantize, x: Value, scale: Value, zero: Value) -> Value:
    need(x.dtype == FLOAT32 or (x.dtype == FLOAT16 and w.opset >= 23))
    if requantized := x.dtype == FLOAT32 and _quantized_conv(w, scale, zero):
        return requantized
    if (x.dtype, zero.dtype) == (FLOAT32, UINT8) and match(w.node, _DYNAMIC, where=_spans_all):
        y, *found = w.step("DynamicQuantizeLinear", [x], [UINT8, FLOAT32, UINT8], {})
        for value, wire in zip((scale, zero), found, strict=True):
            w.bind(value, wire)
        return y
    is_float8 = zero.dtype.name.startswith("float8")
    need(zero.dtype in dtypes.INTEGERS or ((op.saturate or is_float8) and is_all(zero, 0)))
    saturate = 0 if is_float8 and not op.saturate else None
    attributes = {"axis": op.axis, "block_size": op.block, "saturate": saturate}
    return w.step("QuantizeLinear", [x, scale, zero], [zero.dtype], attributes)[0]


def _quantized_conv(w: Writer, one: Value, zero: Value) -> Value | None:
    """A convolution of bytes, scaled by a factor for each channel and quantized again."""
    if one.constant is None or not (found := match(w.node, _QLINEAR_CONV)):
        return None
    sums, factor = found[_SUMS], found[_FACTOR]
    bias = found[_BIAS] if _BIAS in found else None  # noqa: SIM401
    image, weights, image_zero, weights_zero = sums.producer.inputs
    channels = (sums.shape[1], *[1] * (sums.rank - 2))
    if factor.type.shape not in ((), channels) or (bias and bias.type.shape != channels):
        return None
    if image.dtype != zero.dtype or image.dtype not in (UINT8, weights.dtype):
        return None  # onnxruntime has no kernel for the other mixtures
    filters = weights, as_vector(w, factor), one_zero_point(w, weights_zero)
    operands = image, one, image_zero, *filters, one, zero, bias and as_vector(w, bias)
    return w.step("QLinearConv", operands, [zero.dtype], conv_attributes(sums))[0]


def _spans_all(found: p.Match) -> bool:
    """Whether the range is that of the whole tensor, as DynamicQuantizeLinear finds it."""
    return found[_LEAST].type.shape == found[_GREATEST].type.shape == ()


@spells(Dequantize)
def dequantize(w: Writer, op: Dequantize, x: Value, scale: Value, zero: Value) -> Value:
    has_offset = x.dtype in dtypes.INTEGERS - {INT32}
    need(has_offset or is_all(zero, 0))
    if w.opset < 13 and op.axis is not None and op.block is None and x.dtype in BYTES:
        return w.cast(_dequantized_by_axis(w, op.axis, x, scale, zero), op.dtype)
    dtype = FLOAT16 if op.dtype == scale.dtype == FLOAT16 and w.opset >= 19 else FLOAT32
    operands = x, w.cast(scale, dtype), zero if has_offset else None
    attributes = {"axis": op.axis, "block_size": op.block}
    return w.cast(w.step("DequantizeLinear", operands, [dtype], attributes)[0], op.dtype)


def _dequantized_by_axis(w: Writer, axis: int, x: Value, scale: Value, zero: Value) -> Value:
    """Without the attribute. With a Cast, onnxruntime folds weights and quantizes them anew."""

    def spread(parameter: Value) -> Value:
        axes = list(range(1, x.rank - axis))
        if parameter.constant is not None:
            parameter = w.constant(np.expand_dims(parameter.constant, axes))
        elif axes:
            parameter = w("Unsqueeze", parameter, axes=axes)
        return w.cast(parameter, FLOAT32)

    (numbers,) = w.step("DequantizeLinear", [x, w.constant(1, FLOAT32)], [FLOAT32], {})
    centred = numbers if is_all(zero, 0) else w("Sub", numbers, spread(zero))
    return w("Mul", centred, spread(scale))


@spells(IntegerMatmul)
def integer_matmul(w: Writer, op: Op, x: Value, y: Value, x_zero: Value, y_zero: Value) -> Value:
    """onnxruntime takes one zero point for ``x``, and one or a row of them for ``y``."""
    need(y_zero.tensor.static_size == 1 or (y.rank == 2 and y_zero.shape[-1] == y.shape[1]))

    def product(left: Value, *zeros: Value | None) -> Value:
        plain = (as_vector(w, zero) if zero and zero.rank else zero for zero in zeros)
        return w.step("MatMulInteger", [left, y, *plain], [INT32], {})[0]

    if x_zero.tensor.static_size == 1:
        return product(x, x_zero, y_zero)
    ones = w("Expand", w.constant(1, x.dtype), joined(w, [1, length(w, x, x.rank - 1)]))
    excess = w("Mul", w.cast(x_zero, INT32), product(ones, None, y_zero))
    return w("Sub", product(x, None, y_zero), excess)
