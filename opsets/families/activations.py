"""Activation functions, their gated forms, and Clip."""

from __future__ import annotations

import math

from ir import Builder, Value
from ir.core import dims, dtypes
from ir.ops import activations as ops
from ir.ops.rules import with_rank
from opsets import Node, translates
from opsets.common import in_float32, require_same_shapes
from opsets.engine.registry import AsOp
from opsets.errors import InvalidModelError

translates("Relu", 1, 6, 13, 14)(AsOp(ops.Relu()))
translates("Sigmoid", 1, 6, 13)(AsOp(ops.Sigmoid()))
translates("HardSwish", 14, 22)(AsOp(ops.HardSwish()))
translates("Softplus", 1, 22)(AsOp(ops.Softplus()))


@translates("LeakyRelu", 1, 6, 16)
def leaky_relu(b: Builder, node: Node) -> Value:
    return b.emit(ops.LeakyRelu(node.number("alpha")), *node.inputs)


@translates("Elu", 1, 6, 22)
def elu(b: Builder, node: Node) -> Value:
    return b.emit(ops.Elu(node.number("alpha")), *node.inputs)


@translates("Selu", 1, 6, 22)
def selu(b: Builder, node: Node) -> Value:
    alpha, gamma = node.number("alpha"), node.number("gamma")
    return in_float32(b, lambda x: b.mul(b.emit(ops.Elu(alpha), x), gamma), *node.inputs)


@translates("Celu", 12, 28)
def celu(b: Builder, node: Node) -> Value:
    alpha = node.number("alpha")
    if alpha == 0:
        raise InvalidModelError("attribute 'alpha' is a divisor, and must not be 0")

    def formula(x: Value) -> Value:
        is_negative = b.lt(x, 0)
        safe = b.select(is_negative, x, 0)  # an overflow that is not chosen still spoils a gradient
        return b.select(is_negative, b.mul(b.expm1(b.div(safe, alpha)), alpha), x)

    return in_float32(b, formula, *node.inputs)


@translates("ThresholdedRelu", 10, 22)
def thresholded_relu(b: Builder, node: Node) -> Value:
    (x,) = node.inputs
    return b.select(b.gt(b.widen(x), node.number("alpha")), x, 0)


@translates("HardSigmoid", 1, 6, 22)
def hard_sigmoid(b: Builder, node: Node) -> Value:
    return b.emit(ops.HardSigmoid(node.number("alpha"), node.number("beta")), *node.inputs)


@translates("Softsign", 1, 22)
def softsign(b: Builder, node: Node) -> Value:
    return in_float32(b, lambda x: b.div(x, b.add(b.abs(x), 1)), *node.inputs)


@translates("Mish", 18, 22)
def mish(b: Builder, node: Node) -> Value:
    return in_float32(b, lambda x: b.mul(x, b.tanh(b.emit(ops.Softplus(), x))), *node.inputs)


@translates("Swish", 24)
def swish(b: Builder, node: Node) -> Value:
    return b.emit(ops.Swish(node.number("alpha")), *node.inputs)


@translates("SwiGLU", 28)
def swiglu(b: Builder, node: Node) -> Value:
    return _gated(b, ops.Swish(node.number("alpha")), *node.inputs)


@translates("Gelu", 20)
def gelu(b: Builder, node: Node) -> Value:
    return b.emit(_gelu_op(node), *node.inputs)


@translates("GeGLU", 29)
def geglu(b: Builder, node: Node) -> Value:
    return _gated(b, _gelu_op(node), *node.inputs)


def _gelu_op(node: Node) -> ops.Gelu:
    return ops.Gelu(node.choice("approximate", {"none": False, "tanh": True}))


def _gated(b: Builder, activation: ops.Swish | ops.Gelu, gate: Value, linear: Value) -> Value:
    require_same_shapes(b, gate, linear)
    return in_float32(b, lambda gate, x: b.mul(b.emit(activation, gate), x), gate, linear)


@translates("PRelu", 1, 6)
def prelu_1(b: Builder, node: Node) -> Value:
    """A vector of slopes has one for each channel, if it fits them."""
    x, slope = node.inputs
    if slope.tensor.static_size == 1:
        slope = b.reshape(slope, [])
    elif slope.rank == 1 and x.rank > 2:
        fits_channels = b.decide(dims.equal(slope.shape[0], x.shape[1])) is not False
        slope = b.unsqueeze(slope, *range(1, x.rank - 1)) if fits_channels else slope
    return _prelu(b, x, slope)


@translates("PRelu", 7, 9, 16)
def prelu_7(b: Builder, node: Node) -> Value:
    return _prelu(b, *node.inputs)


def _prelu(b: Builder, x: Value, slope: Value) -> Value:
    if x.type.shape is not None and slope.type.shape is not None:
        reason = f"the slope, {slope.type}, must broadcast to {x.type}"
        if slope.rank > x.rank:
            raise InvalidModelError(reason)
        for size, target in zip(with_rank(slope.shape, x.rank), x.shape, strict=True):
            if b.decide(dims.equal(size, 1)) is False or target == 1:
                b.require(dims.equal(size, target), reason)
    return b.emit(ops.Prelu(), x, slope)


@translates("Clip", 1, 6)
def clip_1(b: Builder, node: Node) -> Value:
    (x,) = node.inputs
    lowest, highest = dtypes.finite_range(x.dtype)
    return b.emit(ops.Clip(), *b.alike(x, node.number("min", lowest), node.number("max", highest)))


@translates("Clip", 11, 12, 13)
def clip_11(b: Builder, node: Node) -> Value:
    """An omitted limit is the end of the finite range, so it still clips an infinity."""
    (x,) = node.inputs
    low, high = (_limit(b, node, name) for name in ("min", "max"))
    if x.dtype in dtypes.INTEGERS and (low is None or high is None):
        x = x if low is None else b.max(x, low)
        return x if high is None else b.min(x, high)
    lowest, highest = dtypes.finite_range(x.dtype)
    limits = lowest if low is None else low, highest if high is None else high
    return b.emit(ops.Clip(), *b.alike(x, *limits))


def _limit(b: Builder, node: Node, name: str) -> Value | None:
    limit = node.optional(name)
    if limit is not None and limit.tensor.static_size not in (1, None):
        raise InvalidModelError(f"input {name!r} is {limit.type}, and must be a scalar")
    return None if limit is None else b.reshape(limit, [])


@translates("Shrink", 9)
def shrink(b: Builder, node: Node) -> Value:
    (x,) = node.inputs
    bias, limit = node.number("bias"), node.number("lambd")
    if x.dtype in dtypes.INTEGERS:
        return _shrink_integers(b, x, bias, limit)

    def formula(x: Value) -> Value:
        above = b.select(b.gt(x, limit), b.sub(x, bias), 0)
        return b.select(b.lt(x, -limit), b.add(x, bias), above)

    return in_float32(b, formula, x)


def _shrink_integers(b: Builder, x: Value, bias: float, limit: float) -> Value:
    """The formula on real numbers, truncated, with no integer passing through a float."""
    if not (math.isfinite(bias) and math.isfinite(limit)):
        raise InvalidModelError("attributes 'bias' and 'lambd' must be finite for integers")
    lowest, highest = dtypes.finite_range(x.dtype)

    def below(bound: int) -> Value:
        return b.le(x, highest) if bound > highest else b.lt(x, max(bound, lowest))

    def plus(addend: float) -> Value:
        whole = math.floor(addend)
        total = b.add(x, b.cast(b.constant(whole % 2**64, "uint64"), x.dtype))
        return total if whole == addend else b.add(total, b.cast(below(-whole), x.dtype))

    above = b.select(below(math.floor(limit) + 1), 0, plus(-bias))
    return b.select(below(math.ceil(-limit)), plus(bias), above)
