"""Operators on 8-bit tensors. Most dequantize, do what their float namesake does, and quantize."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from ir import Builder, Value
from ir.core import dims
from ir.core.dtypes import BOOL, FLOAT32, INT32, INTEGERS, DType
from ir.core.types import Shape
from ir.ops.activations import LeakyRelu, Sigmoid
from ir.ops.pool import AvgPool
from ir.ops.quantization import BYTES, require_uniform
from ir.ops.rules import common_dtype, require_broadcast, require_rank
from opsets import Node
from opsets.families.contrib.reading import REALS, contrib, optional_typed, typed, with_bias
from opsets.families.linear import swap_last_axes
from opsets.families.pooling import average_windows
from opsets.families.quantization import (
    Quantized,
    dequantize,
    integer_matmul,
    quantize,
    quantize_dynamically,
    scaled_matmul,
)
from opsets.families.softmax import over_flattened_axes, over_one_axis, softmax
from opsets.windows import read_kernel_shape, read_window, with_spatial_rank

_INTEGERS = sorted(INTEGERS, key=str)


@contrib("QuantizeLinear")
def quantize_linear(b: Builder, node: Node) -> Value:
    x, zero = typed(node, 0, REALS), optional_typed(node, 2, _INTEGERS)
    return quantize(b, x, typed(node, 1, [x.dtype]), zero, axis=node.integer("axis", 1))


@contrib("DequantizeLinear")
def dequantize_linear(b: Builder, node: Node) -> Value:
    x, scale = typed(node, 0, _INTEGERS), typed(node, 1, REALS)
    return dequantize(b, x, scale, node.optional(2), axis=node.integer("axis", 1))


def _quantized(node: Node, position: int) -> Quantized:
    """The inputs from ``position`` on: a tensor, its scale and its zero point."""
    values, scale = typed(node, position, BYTES), typed(node, position + 1, REALS)
    return Quantized(values, scale, optional_typed(node, position + 2, [values.dtype]))


def _real(b: Builder, node: Node, position: int) -> Value:
    return dequantize(b, *_quantized(node, position), dtype=FLOAT32)


def _result(b: Builder, node: Node, y: Value, position: int, dtype: DType) -> Value:
    """``y``, quantized by the scale at ``position`` and the zero point after it."""
    zero = optional_typed(node, position + 1, [dtype])
    return quantize(b, y, typed(node, position, REALS), zero, dtype=dtype)


def _mapped(b: Builder, node: Node, formula: Callable[[Value], Value]) -> Value:
    return _result(b, node, formula(_real(b, node, 0)), 3, node.input(0).dtype)


def _binary(formula: Callable[[Builder, Value, Value], Value], b: Builder, node: Node) -> Value:
    y = formula(b, _real(b, node, 0), _real(b, node, 3))
    return _result(b, node, y, 6, common_dtype(node.input(0), node.input(3)))


contrib("QLinearAdd")(partial(_binary, Builder.add))
contrib("QLinearMul")(partial(_binary, Builder.mul))


@contrib("QLinearSigmoid")
def qlinear_sigmoid(b: Builder, node: Node) -> Value:
    return _mapped(b, node, partial(b.emit, Sigmoid()))


@contrib("QLinearLeakyRelu")
def qlinear_leaky_relu(b: Builder, node: Node) -> Value:
    return _mapped(b, node, partial(b.emit, LeakyRelu(node.number("alpha", 0.01))))


@contrib("QLinearSoftmax")
def qlinear_softmax(b: Builder, node: Node) -> Value:
    over = over_one_axis if node.integer("opset") >= 13 else over_flattened_axes
    y = over(softmax, b, _real(b, node, 0), node.integer("axis", -1))
    # onnxruntime divides the range from 0 to 1 into a whole number of steps.
    steps, dtype = b.floor(b.div(1, typed(node, 3, [FLOAT32]))), node.input(0).dtype
    zero, y = optional_typed(node, 4, [dtype]), b.mul(y, b.reshape(steps, []))
    return quantize(b, y, b.scalar(1, FLOAT32), zero, dtype=dtype)


@contrib("QLinearWhere")
def qlinear_where(b: Builder, node: Node) -> Value:
    y = b.select(typed(node, 0, [BOOL]), _real(b, node, 1), _real(b, node, 4))
    return _result(b, node, y, 7, common_dtype(node.input(1), node.input(4)))


@contrib("QLinearConcat")
def qlinear_concat(b: Builder, node: Node) -> Value:
    dtype = typed(node, 1, BYTES).dtype
    parts = [_real(b, node, position) for position in range(2, max(len(node.inputs), 3), 3)]
    return _result(b, node, b.concat(parts, node.integer("axis")), 0, dtype)


@contrib("QLinearAveragePool")
def qlinear_average_pool(b: Builder, node: Node) -> Value:
    pool = _over_whole_kernel if node.flag("count_include_pad") else average_windows
    return _pooled(b, node, partial(pool, b, node))


def _over_whole_kernel(b: Builder, node: Node, x: Value) -> Value:
    """Unlike in AveragePool, the overhang of ceil_mode counts as padding."""
    sizes = read_kernel_shape(node)
    x = with_spatial_rank(b, x, len(sizes))
    x, window = read_window(node, x, sizes).made_static(b, x)
    return b.emit(AvgPool(sizes=sizes, counts_padding=True, **window.geometry), x)


@contrib("QLinearGlobalAveragePool")
def qlinear_global_average_pool(b: Builder, node: Node) -> Value:
    return _pooled(b, node, lambda x: b.mean(x, range(2, x.rank), keepdims=True))


def _pooled(b: Builder, node: Node, pool: Callable[[Value], Value]) -> Value:
    require_rank(node.input(0), "the input", 3)
    channels = -1 if node.flag("channels_last") else 1
    return _mapped(b, node, lambda x: b.move_axis(pool(b.move_axis(x, channels, 1)), 1, channels))


@contrib("QGemm")
def qgemm(b: Builder, node: Node) -> Value:
    left, right = _quantized(node, 0), _quantized(node, 3)
    x, y = _matrix(b, node, left.values, "A"), _matrix(b, node, right.values, "B")
    sums = integer_matmul(b, x, y, left.zero, right.zero)
    if (c := optional_typed(node, 6, [INT32])) is not None:
        require_broadcast(b, c.shape, sums.shape, "input C")
        sums = b.add(sums, c)
    require_uniform(b, right.scale, y, -2, "b_scale")
    factor = b.mul(b.mul(b.reshape(left.scale, []), node.number("alpha", 1.0)), right.scale)
    if (unit := node.optional(7)) is None:
        return b.mul(b.cast(sums, FLOAT32), factor)
    # As in onnxruntime, the scales are merged first, so that ties round the same way.
    steps = b.mul(b.cast(sums, FLOAT32), b.div(factor, b.reshape(unit, [])))
    return quantize(b, steps, b.scalar(1, FLOAT32), typed(node, 8, BYTES))


def _matrix(b: Builder, node: Node, x: Value, name: str) -> Value:
    require_rank(x, f"input {name}", 2, 2)
    return swap_last_axes(b, x) if node.flag(f"trans{name}") else x


@contrib("DynamicQuantizeMatMul")
def dynamic_quantize_mat_mul(b: Builder, node: Node) -> Value:
    x = quantize_dynamically(b, typed(node, 0, [FLOAT32]))
    return _biased_product(b, x, _quantized(node, 1), node.optional(4))


@contrib("MatMulIntegerToFloat")
def mat_mul_integer_to_float(b: Builder, node: Node) -> Value:
    x, y = (
        Quantized(typed(node, i, BYTES), typed(node, 2 + i, REALS), node.optional(4 + i))
        for i in (0, 1)
    )
    dtype = common_dtype(x.scale, y.scale)
    if _is_for_columns(b, x.scale):
        x, y = x._replace(scale=y.scale), y._replace(scale=x.scale)
    return b.cast(_biased_product(b, x, y, node.optional(6)), dtype)


def _is_for_columns(b: Builder, scale: Value) -> bool:
    """The fusion that writes this operator cannot tell the scales apart, so their shapes do."""
    if _is_scalar(scale):
        return False
    is_for_rows = dims.equal(scale.shape[-1], 1)
    if scale.rank == 1 or b.decide(is_for_rows) is False:
        return True
    b.require(is_for_rows, f"a_scale is {scale.type}, and must have one number for each row")
    return False


def _is_scalar(scale: Value) -> bool:
    return scale.shape in ((), (1,))


def _biased_product(b: Builder, x: Quantized, y: Quantized, bias: Value | None) -> Value:
    """Any scale but one for the tensor, or for each column of ``y``, applies after the bias."""
    weights, late, one = y.values, [], b.scalar(1, FLOAT32)
    if not _is_scalar(x.scale):
        late, x = [x.scale], x._replace(scale=one)
    columns = (*weights.shape[:-2], 1, weights.shape[-1])
    allowed = [columns, columns[1:]] if weights.rank == 2 else [columns]
    if not _is_scalar(y.scale) and not any(_may_equal(b, y.scale.shape, fit) for fit in allowed):
        late, y = [*late, y.scale], y._replace(scale=one)
    product = with_bias(b, scaled_matmul(b, x, y), bias)
    for scale in late:
        require_broadcast(b, scale.shape, product.shape, "a scale")
        product = b.reshape(b.mul(product, b.widen(scale)), product.shape)
    return product


def _may_equal(b: Builder, shape: Shape, other: Shape) -> bool:
    if len(shape) != len(other):
        return False
    return all(b.decide(dims.equal(*pair)) is not False for pair in zip(shape, other, strict=True))
