"""The Gelus, and products with a scale, a transposition or an activation fused in."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

from ir import Builder, Value
from ir.core.op import Op
from ir.ops import activations as ops
from ir.ops.elementwise import Tanh
from ir.ops.rules import common_dtype, require_rank, require_shape
from opsets import Node
from opsets.errors import InvalidModelError, UnsupportedError
from opsets.families.contrib.reading import REALS, contrib, optional_typed, typed, with_bias
from opsets.families.convolution import convolve
from opsets.families.linear import gemm_7, matmul, swap_last_axes


@contrib("Gelu")
def gelu(b: Builder, node: Node) -> Value:
    return b.emit(ops.Gelu(), typed(node, 0, REALS))


@contrib("BiasGelu")
def bias_gelu(b: Builder, node: Node) -> Value:
    x = typed(node, 0, REALS)
    return b.cast(b.emit(ops.Gelu(), with_bias(b, x, typed(node, 1, [x.dtype]))), x.dtype)


@contrib("FastGelu")
def fast_gelu(b: Builder, node: Node) -> Value:
    x = typed(node, 0, REALS)
    biased = with_bias(b, x, optional_typed(node, 1, [x.dtype]))
    return b.cast(b.emit(ops.Gelu(approximate=True), biased), x.dtype)


@contrib("QuickGelu")
def quick_gelu(b: Builder, node: Node) -> Value:
    return b.emit(ops.Swish(node.number("alpha", 1.702)), typed(node, 0, REALS))


@contrib("FusedConv")
def fused_conv(b: Builder, node: Node) -> Value:
    y = convolve(b, node, typed(node, 0, REALS), node.input(1), node.optional(2))
    if (addend := node.optional(3)) is not None:
        require_shape(b, addend.shape, y.shape, "input Z")
        y = b.add(y, addend)
    activation = _activation(node)
    parameters = node.numbers("activation_params", ())
    return activation.apply(b, y, parameters if activation.parameters else ())


@contrib("FusedGemm")
def fused_gemm(b: Builder, node: Node) -> Value:
    dtype = typed(node, 0, REALS).dtype
    typed(node, 1, [dtype])
    optional_typed(node, 2, [dtype])
    activation = _activation(node)
    node.ignore("activation_alpha", "activation_beta", "activation_gamma")  # if it takes fewer
    parameters = [node.number(f"activation_{name}") for name in activation.parameters]
    return activation.apply(b, gemm_7(b, node), parameters)


@contrib("FusedMatMul")
def fused_mat_mul(b: Builder, node: Node) -> Value:
    x, y = _factor(b, node, 0, "A"), _factor(b, node, 1, "B")
    dtype, alpha = common_dtype(x, y), node.number("alpha", 1.0)
    if alpha == 1:
        return matmul(b, x, y)
    return b.cast(b.mul(matmul(b, b.widen(x), b.widen(y)), alpha), dtype)


def _factor(b: Builder, node: Node, position: int, name: str) -> Value:
    x = typed(node, position, REALS)
    if node.flag(f"transBatch{name}"):
        require_rank(x, f"with transBatch{name}, input {name}", 3)
        x = b.move_axis(x, 0, -2)
    return swap_last_axes(b, x) if node.flag(f"trans{name}") else x


class _Activation(NamedTuple):
    formula: Callable[..., Value]
    parameters: tuple[str, ...] = ()

    def apply(self, b: Builder, x: Value, arguments: Sequence[float]) -> Value:
        if len(arguments) != len(self.parameters):
            names = list(self.parameters)
            raise InvalidModelError(f"the activation takes {names}, but is given {list(arguments)}")
        return self.formula(b, x, *arguments)


def _activation(node: Node) -> _Activation:
    if (name := node.text("activation", "")) not in _ACTIVATIONS:
        raise UnsupportedError(f"the activation {name!r} is not supported")
    return _ACTIVATIONS[name]


def _of(op: Callable[..., Op], *parameters: str) -> _Activation:
    return _Activation(lambda b, x, *arguments: b.emit(op(*arguments), x), parameters)


_ACTIVATIONS = {
    "": _Activation(lambda b, x: x),
    "Celu": _Activation(
        lambda b, x, alpha: b.mul(b.emit(ops.Elu(1.0), b.div(x, alpha)), alpha), ("alpha",)
    ),
    "Clip": _Activation(
        lambda b, x, low, high: b.emit(ops.Clip(), *b.alike(x, low, high)), ("min", "max")
    ),
    "Elu": _of(ops.Elu, "alpha"),
    "HardSigmoid": _of(ops.HardSigmoid, "alpha", "beta"),
    "HardSwish": _of(ops.HardSwish),
    "LeakyRelu": _of(ops.LeakyRelu, "alpha"),
    "ParametricSoftplus": _Activation(
        lambda b, x, alpha, beta: b.mul(b.emit(ops.Softplus(), b.mul(x, beta)), alpha),
        ("alpha", "beta"),
    ),
    "Relu": _of(ops.Relu),
    "ScaledTanh": _Activation(
        lambda b, x, alpha, beta: b.mul(b.tanh(b.mul(x, beta)), alpha), ("alpha", "beta")
    ),
    "Selu": _Activation(
        lambda b, x, alpha, gamma: b.mul(b.emit(ops.Elu(alpha), x), gamma), ("alpha", "gamma")
    ),
    "Sigmoid": _of(ops.Sigmoid),
    "Softplus": _of(ops.Softplus),
    "Softsign": _Activation(lambda b, x: b.div(x, b.add(b.abs(x), 1))),
    "Tanh": _of(Tanh),
    "ThresholdedRelu": _Activation(lambda b, x, alpha: b.select(b.gt(x, alpha), x, 0), ("alpha",)),
}
