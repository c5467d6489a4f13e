"""Linear quantization, and the products of quantized tensors."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from ir import Builder, Value
from ir.core import dims, dtypes
from ir.core.axes import normalize_axis
from ir.core.combiner import MAX, MIN
from ir.core.dims import Size
from ir.core.dtypes import FLOAT32, INT32, INTEGERS, UINT8, DType
from ir.ops.integer_conv import IntegerConv
from ir.ops.quantization import (
    BYTES,
    Dequantize,
    IntegerMatmul,
    Quantize,
    centred,
    require_uniform,
)
from ir.ops.rules import require_shape
from ir.ops.windows import per_channel
from opsets import Node, translates
from opsets.common import flat, positive
from opsets.errors import InvalidModelError
from opsets.families.convolution import with_kernel_shape, with_room
from opsets.windows import read_window

_DIVISIONS = (FLOAT32, dtypes.FLOAT64, dtypes.FLOAT16, dtypes.BFLOAT16, INT32)


class Quantized(NamedTuple):
    """A tensor that stands for ``(values - zero) * scale``. No zero point means 0."""

    values: Value
    scale: Value
    zero: Value | None = None


def quantize(
    b: Builder,
    x: Value,
    scale: Value,
    zero: Value | None = None,
    *,
    axis: int | None = None,
    block: int = 0,
    dtype: DType = UINT8,
    precision: DType = FLOAT32,
    saturate: bool = True,
) -> Value:
    """QuantizeLinear. ``dtype`` is the result's where there is no zero point."""
    along, scale, zero = _granularity(b, x, scale, zero, dtype, axis, block)
    op = Quantize(along, _block(along, block), saturate)
    return b.emit(op, b.cast(x, precision), b.cast(scale, precision), zero)


def dequantize(
    b: Builder,
    x: Value,
    scale: Value,
    zero: Value | None = None,
    *,
    axis: int | None = None,
    block: int = 0,
    dtype: DType | None = None,
) -> Value:
    """DequantizeLinear. The result has the dtype of the scale, unless ``dtype`` names another."""
    along, scale, zero = _granularity(b, x, scale, zero, x.dtype, axis, block)
    return b.emit(Dequantize(along, _block(along, block), dtype or scale.dtype), x, scale, zero)


def _granularity(
    b: Builder,
    x: Value,
    scale: Value,
    zero: Value | None,
    dtype: DType,
    axis: int | None,
    block: int,
) -> tuple[int | None, Value, Value]:
    """The axis along which the scale varies, if any, and the scale and zero point in that form."""
    if block < 0:
        raise InvalidModelError(f"the block size is {block}, and cannot be negative")
    if axis is None or scale.shape in ((), (1,)):
        zero = b.scalar(0, dtype) if zero is None else _scalar(b, zero, "the zero point")
        return None, _scalar(b, scale, "the scale"), zero
    zero = b.full(scale.shape, 0, dtype) if zero is None else zero
    return normalize_axis(axis, x.rank), scale, zero


def _block(axis: int | None, block: int) -> int | None:
    return block if block and axis is not None else None


def _scalar(b: Builder, value: Value, what: str) -> Value:
    """Exporters often write a scalar as a vector of one."""
    b.require(dims.equal(b.size(b.count(value)), 1), f"{what} is {value.type}, not a scalar")
    return b.reshape(value, [])


def _early_axis(node: Node, scale: Value) -> int | None:
    """Version 10 has no axis. A vector of scales goes along the default one of later versions."""
    if scale.tensor.static_size in (1, None):
        return None
    node.tolerate("a scale for each channel", standard_from=13)
    return 1


@translates("QuantizeLinear", 10)
def quantize_linear_10(b: Builder, node: Node) -> Value:
    x, scale = node.inputs
    return quantize(b, x, scale, node.optional("y_zero_point"), axis=_early_axis(node, scale))


@translates("QuantizeLinear", 13, 19, 21)
def quantize_linear_13(b: Builder, node: Node) -> Value:
    """These versions name no precision. As in onnxruntime, narrow floats are divided in float32."""
    return _quantize_linear(b, node, dtypes.widened(node.inputs[1].dtype))


@translates("QuantizeLinear", 23, 24, 25, 28)
def quantize_linear_23(b: Builder, node: Node) -> Value:
    scale = node.inputs[1]
    # float8e8m0 holds only powers of two, by which float32 divides exactly.
    precision = node.dtype("precision", scale.dtype if scale.dtype in _DIVISIONS else FLOAT32)
    if precision not in _DIVISIONS:
        raise InvalidModelError(
            f"a division cannot have the precision {dtypes.onnx_name(precision)}"
        )
    return _quantize_linear(b, node, precision)


def _quantize_linear(b: Builder, node: Node, precision: DType) -> Value:
    x, scale = node.inputs
    zero = node.optional("y_zero_point")
    dtype = node.dtype("output_dtype", UINT8 if zero is None else zero.dtype)
    if zero is not None and zero.dtype != dtype:
        raise InvalidModelError(
            f"output_dtype is {dtypes.onnx_name(dtype)}, but the zero point is {zero.type}"
        )
    if precision == INT32 and not {x.dtype, scale.dtype, dtype} <= INTEGERS:
        precision = FLOAT32
    # saturate is only for float8: the smaller floats have no way to spell an overflow.
    saturate = node.flag("saturate", True) or not dtype.name.startswith("float8")
    return quantize(
        b,
        x,
        scale,
        zero,
        axis=node.integer("axis"),
        block=node.integer("block_size", 0),
        dtype=dtype,
        precision=precision,
        saturate=saturate,
    )


@translates("DequantizeLinear", 10)
def dequantize_linear_10(b: Builder, node: Node) -> Value:
    x, scale = node.inputs
    return dequantize(b, x, scale, node.optional("x_zero_point"), axis=_early_axis(node, scale))


@translates("DequantizeLinear", 13, 19, 21, 23, 24, 25, 28)
def dequantize_linear_13(b: Builder, node: Node) -> Value:
    x, scale = node.inputs
    return dequantize(
        b,
        x,
        scale,
        node.optional("x_zero_point"),
        axis=node.integer("axis"),
        block=node.integer("block_size", 0),
        dtype=node.dtype("output_dtype", scale.dtype),
    )


@translates("DynamicQuantizeLinear", 11)
def dynamic_quantize_linear(b: Builder, node: Node) -> Quantized:
    return quantize_dynamically(b, *node.inputs)


def quantize_dynamically(b: Builder, x: Value) -> Quantized:
    """To uint8, over the range of the elements and 0."""
    low, high = b.min(b.reduce(MIN, x, None), 0), b.max(b.reduce(MAX, x, None), 0)
    scale = b.select(b.eq(low, high), 1, b.div(b.sub(high, low), 255))
    zero = quantize(b, b.neg(low), scale)
    return Quantized(quantize(b, x, scale, zero), scale, zero)


@translates("MatMulInteger", 10)
def matmul_integer(b: Builder, node: Node) -> Value:
    x, y = node.inputs
    return integer_matmul(b, x, y, node.optional("a_zero_point"), node.optional("b_zero_point"))


@translates("QLinearMatMul", 10, 21)
def qlinear_matmul(b: Builder, node: Node) -> Value:
    inputs = node.inputs
    x, y, (scale, zero) = Quantized(*inputs[:3]), Quantized(*inputs[3:6]), inputs[6:]
    product = scaled_matmul(b, x, y, _scalar(b, scale, "y_scale"))
    return quantize(b, product, b.scalar(1, FLOAT32), zero)


@translates("ConvInteger", 10)
def conv_integer(b: Builder, node: Node) -> Value:
    return _integer_conv(b, node, *node.inputs)


@translates("QLinearConv", 10)
def qlinear_conv(b: Builder, node: Node) -> Value:
    x, x_scale, _, w, w_scale, _, y_scale, y_zero = node.inputs
    sums = _integer_conv(b, node, x, w)
    if (bias := node.optional("B")) is not None:
        require_shape(b, flat(b, bias).shape, sums.shape[1:2], "the bias")
        sums = b.add(sums, per_channel(b, flat(b, bias), sums.rank))
    scale = b.mul(_scalar(b, x_scale, "x_scale"), _per_filter(b, w_scale, sums.shape[1]))
    factor = b.div(scale, _scalar(b, y_scale, "y_scale"))
    factor = per_channel(b, factor, sums.rank) if factor.rank else factor
    return quantize(b, b.mul(b.cast(sums, FLOAT32), factor), b.scalar(1, FLOAT32), y_zero)


def _integer_conv(b: Builder, node: Node, x: Value, w: Value) -> Value:
    """In int32, about the node's zero points. Padding stands for the real number 0."""
    x, w, sizes = with_kernel_shape(b, node, x, w)
    x_zero, w_zero = node.optional("x_zero_point"), node.optional("w_zero_point")
    x_zero = b.scalar(0, x.dtype) if x_zero is None else _scalar(b, x_zero, "x_zero_point")
    w_zero = b.scalar(0, w.dtype) if w_zero is None else _per_filter(b, w_zero, w.shape[0])
    x, window = read_window(node, x, sizes).made_static(b, x, x_zero)
    op = IntegerConv(groups=positive(node, "group", 1), **window.geometry)
    return with_room(b, x, b.emit(op, x, w, x_zero, w_zero))


def _per_filter(b: Builder, parameter: Value, filters: Size) -> Value:
    """A scale or zero point as a scalar, or as a vector with an entry for each filter."""
    vector = flat(b, parameter)
    return b.reshape(vector, []) if vector.shape == (1,) else b.broadcast(vector, [filters])


def integer_matmul(
    b: Builder, x: Value, y: Value, x_zero: Value | None = None, y_zero: Value | None = None
) -> Value:
    """MatMulInteger: zero points are scalars, or per row of ``x`` and per column of ``y``."""
    return _on_matrices(b, x, y, lambda x, y: _centred_product(b, x, y, x_zero, y_zero))


def scaled_matmul(b: Builder, x: Quantized, y: Quantized, unit: Value | None = None) -> Value:
    """The float32 product of what two quantized tensors stand for, divided by ``unit``."""

    def product(left: Value, right: Value) -> Value:
        row_scale = _per_row(b, x.scale)
        require_uniform(b, row_scale, left, -1, "the scale")
        require_uniform(b, y.scale, right, -2, "the scale")
        factor = b.mul(b.widen(row_scale), b.widen(y.scale))
        factor = factor if unit is None else b.div(factor, b.widen(unit))
        return b.mul(b.cast(_centred_product(b, left, right, x.zero, y.zero), FLOAT32), factor)

    return _on_matrices(b, x.values, y.values, product)


def _on_matrices(b: Builder, x: Value, y: Value, product: Callable[[Value, Value], Value]) -> Value:
    """As in NumPy, a vector is a row on the left and a column on the right."""
    left = b.unsqueeze(x, 0) if x.rank == 1 else x
    right = b.unsqueeze(y, 1) if y.rank == 1 else y
    added = [axis for axis, factor in ((-2, x), (-1, y)) if factor.rank == 1]
    return b.squeeze(product(left, right), *added)


def _centred_product(
    b: Builder, x: Value, y: Value, x_zero: Value | None, y_zero: Value | None
) -> Value:
    x_zero = b.scalar(0, x.dtype) if x_zero is None else _per_row(b, x_zero)
    y_zero = b.scalar(0, y.dtype) if y_zero is None else y_zero
    if x.dtype in BYTES and y.dtype in BYTES:
        return b.emit(IntegerMatmul(), x, y, x_zero, y_zero)
    require_uniform(b, x_zero, x, -1, "the zero point")
    require_uniform(b, y_zero, y, -2, "the zero point")
    return b.matmul(b.cast(centred(b, x, x_zero), FLOAT32), b.cast(centred(b, y, y_zero), FLOAT32))


def _per_row(b: Builder, parameter: Value) -> Value:
    return b.unsqueeze(parameter, 1) if parameter.rank == 1 else parameter
