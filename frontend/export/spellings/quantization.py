"""Linear quantization."""

from __future__ import annotations

from typing import Any, cast

from frontend.export.draft import Wire
from frontend.export.spellings.common import as_vector, is_all, joined, length, made_by
from frontend.export.spellings.windows import conv_attributes, one_zero_point
from frontend.export.table import Refusal, need, spells
from frontend.export.writer import Writer
from ir import Op, Value
from ir.core import dtypes
from ir.core.combiner import MAX, MIN, Combiner
from ir.core.dtypes import FLOAT16, FLOAT32, INT32, UINT8
from ir.ops import elementwise as ops
from ir.ops.convert import Cast
from ir.ops.integer_conv import IntegerConv
from ir.ops.quantization import Dequantize, IntegerMatmul, Quantize
from ir.ops.reduce import Reduce


def _granularity(w: Writer, op: Quantize | Dequantize) -> dict[str, Any]:
    need(op.block is None or w.opset >= 21)
    return {"axis": op.axis, "block_size": op.block}


@spells(Quantize)
def quantize(w: Writer, op: Quantize, x: Value, scale: Value, zero: Value) -> Wire:
    need(x.dtype == FLOAT32 or (x.dtype == FLOAT16 and w.opset >= 23))
    if requantized := _quantized_conv(w, x, scale, zero):
        return requantized
    if x.dtype == FLOAT32 and _is_dynamic(x, scale, zero):
        y, *found = w.step("DynamicQuantizeLinear", [x], [UINT8, FLOAT32, UINT8], {})
        for value, wire in zip((scale, zero), found, strict=True):
            w.bind(value, wire)
        return y
    is_float8 = zero.dtype.name.startswith("float8")
    need(zero.dtype in dtypes.INTEGERS or ((op.saturate or is_float8) and is_all(zero, 0)))
    attributes = _granularity(w, op) | {"saturate": 0 if is_float8 and not op.saturate else None}
    return w.step("QuantizeLinear", [x, scale, zero], [zero.dtype], attributes)[0]


def _quantized_conv(w: Writer, x: Value, scale: Value, zero: Value) -> Wire | None:
    """A convolution of bytes, scaled by a factor for each channel and quantized again."""
    try:
        floats, factor = made_by(x, ops.Mul)
        (sums,) = made_by(floats, Cast)
        sums, bias = made_by(sums, ops.Add) or (sums, None)
        image, weights, image_zero, weights_zero = made_by(sums, IntegerConv)
        need(
            x.dtype == FLOAT32 and x.shape == sums.shape and scale.shape == () and is_all(scale, 1)
        )
        channels = (sums.shape[1], *[1] * (sums.rank - 2))
        need(factor.shape in ((), channels) and (bias is None or bias.shape == channels))
        need(image.dtype == zero.dtype and image.dtype in (UINT8, weights.dtype))
        attributes = conv_attributes(cast(IntegerConv, sums.producer.op), sums)
        filters = weights, as_vector(w, factor), one_zero_point(w, weights_zero)
    except (ValueError, Refusal):
        return None
    operands = image, scale, image_zero, *filters, scale, zero, bias and as_vector(w, bias)
    return w.step("QLinearConv", operands, [zero.dtype], attributes)[0]


def _is_dynamic(x: Value, scale: Value, zero: Value) -> bool:
    """Whether the scale and zero point are those that DynamicQuantizeLinear finds for ``x``."""

    def is_bound(value: Value, op: type[Op], combiner: Combiner) -> bool:
        match made_by(value, op):
            case [extreme, limit] if is_all(limit, 0) and made_by(extreme, Reduce) == (x,):
                return extreme.producer.op == Reduce(combiner, tuple(range(x.rank)))
        return False

    try:
        negated, zero_scale, offset = made_by(zero, Quantize)
        flat, one, step = made_by(scale, ops.Select)
        span, levels = made_by(step, ops.Div)
        high, low = made_by(span, ops.Sub)
    except ValueError:  # some other op made one of these
        return False
    return (
        x.type.shape is not None
        and (zero.dtype, scale.shape, zero_scale) == (UINT8, (), scale)
        and (made_by(negated, ops.Neg), made_by(flat, ops.Eq)) == ((low,), (low, high))
        and all(map(is_all, (offset, one, levels), (0, 1, 255)))
        and is_bound(low, ops.Min, MIN)
        and is_bound(high, ops.Max, MAX)
    )


@spells(Dequantize)
def dequantize(w: Writer, op: Dequantize, x: Value, scale: Value, zero: Value) -> Wire:
    has_offset = x.dtype in dtypes.INTEGERS - {INT32}
    need(has_offset or is_all(zero, 0))
    dtype = FLOAT16 if op.dtype == scale.dtype == FLOAT16 and w.opset >= 19 else FLOAT32
    operands = x, w.cast(scale, dtype), zero if has_offset else None
    return w.cast(w.step("DequantizeLinear", operands, [dtype], _granularity(w, op))[0], op.dtype)


@spells(IntegerMatmul)
def integer_matmul(w: Writer, op: Op, x: Value, y: Value, x_zero: Value, y_zero: Value) -> Wire:
    """onnxruntime takes one zero point for ``x``, and one or a row of them for ``y``."""
    need(0 not in (*x.shape, *y.shape))
    need(y_zero.tensor.static_size == 1 or (y.rank == 2 and y_zero.shape[-1] == y.shape[1]))

    def product(left: Value | Wire, *zeros: Value | None) -> Wire:
        plain = (as_vector(w, zero) if zero and zero.rank else zero for zero in zeros)
        return w.step("MatMulInteger", [left, y, *plain], [INT32], {})[0]

    if x_zero.tensor.static_size == 1:
        return product(x, x_zero, y_zero)
    ones = w("Expand", w.constant(1, x.dtype), joined(w, [1, length(w, x, x.rank - 1)]))
    excess = w("Mul", w.cast(x_zero, INT32), product(ones, None, y_zero))
    return w("Sub", product(x, None, y_zero), excess)
