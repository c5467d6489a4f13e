"""Operators that were experimental until opset 10, and onnxruntime's copies between devices.

onnx no longer has their schemas. They follow onnxruntime's kernels, or else Caffe2's.
"""

from __future__ import annotations

from ir import Builder, Value
from ir.core import dims
from ir.core.dtypes import FLOAT32, FLOATS, INT32, INT64
from ir.ops.activations import Sigmoid, Softplus
from ir.ops.normalization import moments
from ir.ops.rules import common_dtype, require_rank, require_shape
from opsets import Node, translates
from opsets.common import in_float32, of_rank, sole
from opsets.errors import InvalidModelError
from opsets.families.tensors.operands import as_vector
from opsets.families.tensors.slicing import sliced


def _floats(node: Node, position: int = 0) -> Value:
    x = node.input(position)
    common_dtype(x, among=FLOATS)
    return x


def _affine(b: Builder, x: Value, factor: float, offset: Value | float) -> Value:
    return in_float32(b, lambda x: b.add(b.mul(x, factor), offset), x)


@translates("Affine", 1)
def affine(b: Builder, node: Node) -> Value:
    return _affine(b, _floats(node), node.number("alpha", 1), node.number("beta", 0))


@translates("Scale", 1)
def scale(b: Builder, node: Node) -> Value:
    return in_float32(b, lambda x: b.mul(x, node.number("scale", 1)), _floats(node))


@translates("ImageScaler", 1)
def image_scaler(b: Builder, node: Node) -> Value:
    x, biases = of_rank(b, _floats(node), 4, "the input"), node.numbers("bias", ())
    if biases:
        b.require(dims.equal(x.shape[1], len(biases)), "there must be a bias for each channel")
    bias = b.unsqueeze(b.constant(biases or [0], b.widen(x).dtype), 1, 2)
    return _affine(b, x, node.number("scale", 1), bias)


@translates("ScaledTanh", 1)
def scaled_tanh(b: Builder, node: Node) -> Value:
    alpha, beta = node.number("alpha"), node.number("beta")
    return in_float32(b, lambda x: b.mul(b.tanh(b.mul(x, beta)), alpha), _floats(node))


@translates("ParametricSoftplus", 1)
def parametric_softplus(b: Builder, node: Node) -> Value:
    alpha, beta = node.number("alpha"), node.number("beta")
    return in_float32(b, lambda x: b.mul(b.emit(Softplus(), b.mul(x, beta)), alpha), _floats(node))


@translates("ThresholdedRelu", 1)
def thresholded_relu_1(b: Builder, node: Node) -> Value:
    x = _floats(node)
    return b.select(b.gt(b.widen(x), node.number("alpha", 1)), x, 0)


@translates("MeanVarianceNormalization", 1)
def mean_variance_normalization_1(b: Builder, node: Node) -> Value:
    """The statistics span the batch, as in later versions. There is no epsilon."""
    x = _floats(node)
    require_rank(x, "the input", 2, 4)
    axes = [axis for axis in range(x.rank) if axis != 1 or node.flag("across_channels")]

    def formula(x: Value) -> Value:
        mean, variance = moments(b, x, axes)
        centred = b.sub(x, mean)
        return (
            b.div(centred, b.sqrt(variance)) if node.flag("normalize_variance", True) else centred
        )

    return in_float32(b, formula, x)


@translates("Crop", 1)
def crop(b: Builder, node: Node) -> Value:
    """``scale`` is the height and width to keep. It overrides the right and bottom borders."""
    x = of_rank(b, node.input(0), 4, "the input")
    border, kept = node.integers("border"), node.integers("scale", ())
    if len(border) != 4 or len(kept) not in (0, 2) or min(*border, *kept) < 0:
        raise InvalidModelError("'border' must have 4 entries and 'scale' 2, and none be negative")
    left, top, right, bottom = border
    height, width = kept or (x.shape[2] - top - bottom, x.shape[3] - left - right)
    for axis, start, size in ((2, top, height), (3, left, width)):
        for fits in (dims.at_most(0, size), dims.at_most(start + size, x.shape[axis])):
            b.require(fits, f"the crop must lie within axis {axis}")
        x = b.slice(x, axis, start, size)
    return x


@translates("DynamicSlice", 1)
def dynamic_slice(b: Builder, node: Node) -> Value:
    starts, ends, axes = node.input(1), node.input(2), node.optional(3)
    common_dtype(starts, ends, *([axes] if axes else []), among=frozenset({INT32, INT64}))
    return sliced(b, node.input(0), starts, ends, axes, None)


@translates("ConstantFill", 1)
def constant_fill(b: Builder, node: Node) -> Value:
    return b.full(_shape_to_fill(b, node), node.number("value", 0), node.dtype("dtype", FLOAT32))


@translates("GivenTensorFill", 1)
def given_tensor_fill(b: Builder, node: Node) -> Value:
    return b.reshape(b.constant(node.numbers("values"), FLOAT32), _shape_to_fill(b, node))


def _shape_to_fill(b: Builder, node: Node) -> Value:
    """The attribute ``shape``; or the input's shape or its elements, and then ``extra_shape``."""
    like, as_shape = node.optional(0), node.flag("input_as_shape")
    shape, extra = node.integers("shape", ()), node.integers("extra_shape", ())
    if like is None:
        if extra or as_shape:
            raise InvalidModelError("'extra_shape' and 'input_as_shape' need an input")
        return b.vector(shape)
    if shape:
        raise InvalidModelError("it cannot have both an input and the attribute 'shape'")
    leading = as_vector(b, like, "the shape") if as_shape else b.shape_of(like)
    return b.concat([leading, b.vector(extra)], 0)


@translates("GRUUnit", 1)
def gru_unit(b: Builder, node: Node) -> Value:
    """One step. The gates are reset, update and candidate, and the first has been applied."""
    hidden, gates = (of_rank(b, _floats(node, i), 3, "the state or the gates") for i in (0, 1))
    (steps, batch, width), lengths = hidden.shape, b.cast(node.input(2), INT64)
    require_shape(b, gates.shape, (steps, batch, 3 * width), "the gates")

    def step(hidden: Value, gates: Value) -> Value:
        _, update, candidate = b.split(gates, 2, [width] * 3)
        kept = b.emit(Sigmoid(), update)
        return b.add(b.mul(kept, hidden), b.mul(b.sub(1, kept), b.tanh(candidate)))

    running = b.gt(b.reshape(lengths, [batch, 1]), sole(b, b.cast(node.input(3), INT64)))
    ended = 0 if node.flag("drop_states") else hidden
    return b.select(running, in_float32(b, step, hidden, gates), ended)


@translates("FC", 1)
def fully_connected(b: Builder, node: Node) -> Value:
    """Each of the input and the weights is a matrix, cut at its own axis."""

    def matrix(x: Value, name: str) -> Value:
        axis = node.axis(x.rank, name, 1)
        return b.reshape(x, [dims.product(x.shape[:axis]), dims.product(x.shape[axis:])])

    def formula(x: Value, weights: Value, bias: Value) -> Value:
        require_shape(b, bias.shape, weights.shape[:1], "the bias")
        return b.add(b.matmul(x, b.transpose(weights, [1, 0])), bias)

    x, weights, bias = (_floats(node, position) for position in range(3))
    return in_float32(b, formula, matrix(x, "axis"), matrix(weights, "axis_w"), bias)


@translates("MemcpyFromHost", 1)
@translates("MemcpyToHost", 1)
def memcpy(b: Builder, node: Node) -> Value:
    """In models that onnxruntime has optimised for a GPU, and saved."""
    return node.input(0)
