"""Quantization. Scales are powers of two, so a tie is a tie in every implementation."""

import numpy as np

from tests.differential.families.linear import right_factor
from tests.differential.families.windows import convolution
from tests.differential.graph import code
from tests.differential.recipes import draws
from tests.differential.values import RUNS, in_run, size_of

BYTES = ("uint8", "int8")


def _scale(g, shape=(), dtype="float32"):
    return g.fresh(dtype, shape, among=[0.25, 0.5, 1, 2, 4])


def _zero(g, dtype, shape=()):
    limits = np.iinfo(dtype)
    return g.fresh(dtype, shape, among=[0, 1, 3, limits.min + 2, limits.max - 5])


def _granularity(g, x):
    """Attributes, and the shape of the scale: for the tensor, along an axis, or in blocks."""
    if g.opset < 13 or not x.rank or g.chance(0.4):
        return {}, []
    axis = g.axis(x.rank)
    if g.opset < 21 or g.chance(0.6):
        return {"axis": axis}, [x.shape[axis]]
    block, shape = g.pick(2, 3), list(x.shape)
    shape[axis] = size_of(-(-in_run(shape[axis], run) // block) for run in RUNS)
    return {"axis": axis, "block_size": block}, shape


def _storage(g):
    return g.pick(*BYTES, *["int16", "uint16"] * (g.opset >= 21))


@draws("QuantizeLinear", weight=3)
def quantize(g, operator):
    x, dtype = g.operand(operator, among=("float32", "float16")), _storage(g)
    named, shape = _granularity(g, x)
    scale, zero = _scale(g, shape, x.dtype), g.maybe(_zero(g, dtype, shape))
    y = g.op(operator, x, scale, zero, output_dtype=g.maybe(code(dtype)), **named)
    if g.chance(0.5):
        return y
    return g.op("DequantizeLinear", y, scale, zero, exact=x.dtype == "float32", **named)


@draws("DequantizeLinear", weight=2)
def dequantize(g, operator):
    x = g.operand(operator)
    x = g.fresh(x.dtype, x.shape) if g.chance(0.3) else x
    named, shape = _granularity(g, x)
    zero = None if x.dtype == "int32" else g.maybe(_zero(g, x.dtype, shape))
    return g.op(operator, x, _scale(g, shape), zero, exact=True, **named)


@draws("DynamicQuantizeLinear")
def dynamic_quantize(g, operator):
    """The range is 255 quarters, halves or wholes."""
    step, zero, shape = g.pick(0.25, 0.5, 1), g.pick(0, 7, 128, 255), [g.size(), g.size()]

    def spanning(sizes, run):
        levels = g.elements("float32", [sizes[0], sizes[1] + 2], 0, 255)
        levels[:, :2] = 0, 255
        return (levels - zero) * np.float32(step)

    return g.op(operator, g.made(shape, spanning), outputs=3, exact=True)


def _weights(g, shape):
    """Small, since onnxruntime saturates sums of large products on some CPUs."""
    return g.fresh(g.pick(*BYTES), shape)


def _product(g, operator, x, w, channels, **named):
    x_zero, w_zero = _zero(g, x.dtype), g.fresh(w.dtype, channels)
    if operator.endswith("Integer"):
        return g.op(operator, x, w, g.maybe(x_zero), g.maybe(w_zero), **named)
    operands = x, _scale(g), x_zero, w, _scale(g, channels), w_zero, _scale(g), _zero(g, x.dtype)
    return g.op(operator, *operands, **named)


@draws("MatMulInteger QLinearMatMul")
def integer_matmul(g, operator):
    x = g.operand(operator, [1, 2, 3], BYTES)
    w = _weights(g, right_factor(g, x))
    return _product(g, operator, x, w, g.pick([], w.shape[-1:]) if w.rank == 2 else [])


@draws("ConvInteger QLinearConv", weight=2)
def integer_conv(g, operator):
    x = g.operand(operator, [3, 4], BYTES, fixed=[1])
    named, shape = convolution(g, x)
    w = _weights(g, shape)
    if operator == "ConvInteger":
        return _product(g, operator, x, w, [], **named)
    scales = _scale(g), _scale(g, g.pick([], shape[:1])), _scale(g)
    zeros = _zero(g, x.dtype), g.fresh(w.dtype, []), _zero(g, x.dtype)
    operands = x, scales[0], zeros[0], w, scales[1], zeros[1], scales[2], zeros[2]
    return g.op(operator, *operands, g.maybe(g.fresh("int32", shape[:1])), **named)
