"""Random operators. Each is a formula over uniform draws."""

from __future__ import annotations

import math

import numpy as np

from ir import Builder, Value
from ir.core import dims, dtypes
from ir.core.combiner import MAX, PROD, SUM
from ir.core.dtypes import BOOL, FLOAT32, FLOATS, INT32, INT64, DType
from ir.ops.random import RandomUniform
from ir.ops.rules import require_rank
from opsets import Node, translates
from opsets.errors import InvalidModelError


@translates("RandomUniform", 1, 22)
def random_uniform(b: Builder, node: Node) -> Value:
    return _uniform(b, node, b.vector(node.integers("shape")), _float_dtype(node, FLOAT32))


@translates("RandomUniformLike", 1, 22)
def random_uniform_like(b: Builder, node: Node) -> Value:
    (x,) = node.inputs
    return _uniform(b, node, b.shape_of(x), _float_dtype(node, x.dtype))


@translates("RandomNormal", 1, 22)
def random_normal(b: Builder, node: Node) -> Value:
    return _normal(b, node, b.vector(node.integers("shape")), _float_dtype(node, FLOAT32))


@translates("RandomNormalLike", 1, 22)
def random_normal_like(b: Builder, node: Node) -> Value:
    (x,) = node.inputs
    return _normal(b, node, b.shape_of(x), _float_dtype(node, x.dtype))


def _uniform(b: Builder, node: Node, shape: Value, dtype: DType) -> Value:
    low, high = node.number("low"), node.number("high")
    draws = _draw(b, shape, dtype, _seed(node))
    result = b.add(b.mul(draws, high - low), low)
    if low < high:  # rounding could otherwise reach the upper limit, which is excluded
        with np.errstate(over="ignore"):
            last = np.nextafter(np.array(high, dtype), np.array(low, dtype))
        result = b.min(result, float(last))
    return b.cast(result, dtype)


def _normal(b: Builder, node: Node, shape: Value, dtype: DType) -> Value:
    """The Box-Muller transform. Both halves come from one draw, as they share one seed."""
    count = b.size(b.reduce(PROD, shape, None))
    draws = _draw(b, b.vector([2, count]), dtype, _seed(node))
    u, v = (b.reshape(b.take(draws, half, 0), shape) for half in (0, 1))
    standard = b.mul(b.sqrt(b.mul(b.log1p(b.neg(u)), -2)), b.cos(b.mul(v, math.tau)))
    return b.cast(b.add(b.mul(standard, node.number("scale")), node.number("mean")), dtype)


@translates("Bernoulli", 15, 22)
def bernoulli(b: Builder, node: Node) -> Value:
    (probability,) = node.inputs
    draws = _draw(b, b.shape_of(probability), probability.dtype, _seed(node))
    return b.cast(b.lt(draws, b.widen(probability)), node.dtype("dtype", probability.dtype))


@translates("Multinomial", 7, 22)
def multinomial(b: Builder, node: Node) -> Value:
    """A sample is the number of classes whose cumulative weight a draw has reached."""
    logits = b.widen(node.inputs[0])
    require_rank(logits, "the input", 2, 2)
    rows, classes = logits.shape
    b.require(dims.at_most(1, classes), "there must be a class to draw")
    weights = b.exp(b.sub(logits, b.reduce(MAX, logits, [1], keepdims=True)))
    cumulative = b.cumulate(SUM, weights, 1)
    draws = _draw(b, b.vector([rows, node.integer("sample_size")]), logits.dtype, _seed(node))
    targets = b.mul(draws, b.slice(cumulative, 1, classes - 1, 1))
    reached = b.le(b.unsqueeze(cumulative, 1), b.unsqueeze(targets, 2))
    dtype = node.dtype("dtype", INT32)
    if dtype not in (INT32, INT64):
        raise InvalidModelError(f"the samples are int32 or int64, not {dtypes.onnx_name(dtype)}")
    return b.reduce(SUM, b.cast(reached, dtype), [2])


@translates("Dropout", 1, 6)
def dropout_1(b: Builder, node: Node) -> tuple[Value, Value]:
    (x,) = node.inputs
    ratio = b.scalar(node.number("ratio"), FLOAT32)
    y, mask = _keep_all(b, x) if node.flag("is_test") else _drop(b, x, ratio, None)
    return y, b.cast(mask, x.dtype)


@translates("Dropout", 7)
def dropout_7(b: Builder, node: Node) -> tuple[Value, Value]:
    y, mask = dropout_10(b, node)
    return y, b.cast(mask, y.dtype)


@translates("Dropout", 10)
def dropout_10(b: Builder, node: Node) -> tuple[Value, Value]:
    """Versions 7 and 10 have no way to ask for training."""
    node.ignore("ratio")
    return _keep_all(b, *node.inputs)


@translates("Dropout", 12, 13, 22)
def dropout_12(b: Builder, node: Node) -> tuple[Value, Value]:
    (x,) = node.inputs
    ratio, training = node.optional("ratio"), node.optional("training_mode")
    seed = node.integer("seed") if node.has("seed") else None
    if training is None or (training.constant is not None and not training.constant.any()):
        return _keep_all(b, x)
    ratio = b.scalar(0.5, FLOAT32) if ratio is None else b.reshape(ratio, [])
    return _drop(b, x, b.select(b.reshape(training, []), b.widen(ratio), 0), seed)


def _keep_all(b: Builder, x: Value) -> tuple[Value, Value]:
    return x, b.full(b.shape_of(x), True, BOOL)


def _drop(b: Builder, x: Value, ratio: Value, seed: int | None) -> tuple[Value, Value]:
    b.check(b.and_(b.ge(ratio, 0), b.lt(ratio, 1)), "the ratio must be at least 0 and below 1")
    mask = b.ge(_draw(b, b.shape_of(x), ratio.dtype, seed), ratio)
    wide = b.widen(x)
    scale = b.div(1, b.sub(1, b.cast(ratio, wide.dtype)))
    return b.cast(b.mul(b.mul(wide, scale), b.cast(mask, wide.dtype)), x.dtype), mask


def _draw(b: Builder, shape: Value, dtype: DType, seed: int | None) -> Value:
    """Draws from [0, 1), in the dtype in which arithmetic on ``dtype`` is done."""
    op = RandomUniform(dtypes.widened(dtype), None if seed is None else seed % 2**32)
    return b.emit(op, shape)


def _seed(node: Node) -> int | None:
    """A float seed counts by its integer part, as in onnxruntime."""
    if not node.has("seed"):
        return None
    seed = node.number("seed")
    if not math.isfinite(seed):
        raise InvalidModelError(f"the seed is {seed}, and must be finite")
    return int(seed)


def _float_dtype(node: Node, default: DType) -> DType:
    dtype = node.dtype("dtype", default)
    if dtype not in FLOATS:
        raise InvalidModelError(f"the draws must be floats, but dtype is {dtypes.onnx_name(dtype)}")
    return dtype
