"""One step of each optimizer in ai.onnx.preview.training."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NoReturn

from ir import Builder, Value
from ir.ops.rules import common_dtype
from opsets import Node, translates
from opsets.errors import InvalidModelError, UnsupportedError

_DOMAIN = "ai.onnx.preview.training"


@translates("Adagrad", 1, domain=_DOMAIN)
def adagrad(b: Builder, node: Node) -> list[Value]:
    decay, epsilon = node.number("decay_factor"), node.number("epsilon")

    def step(rate: Value, count: Value, x: Value, g: Value, h: Value) -> Sequence[Value]:
        rate = b.div(rate, b.add(b.mul(count, decay), 1))
        h = b.add(h, b.mul(g, g))
        return b.sub(x, b.div(b.mul(rate, g), b.add(b.sqrt(h), epsilon))), h

    return _optimize(b, node, step, states=1)


@translates("Adam", 1, domain=_DOMAIN)
def adam(b: Builder, node: Node) -> list[Value]:
    alpha, beta, epsilon = node.number("alpha"), node.number("beta"), node.number("epsilon")
    kept = 1 - node.number("norm_coefficient_post")

    def step(rate: Value, count: Value, x: Value, g: Value, v: Value, h: Value) -> Sequence[Value]:
        v = b.add(b.mul(v, alpha), b.mul(g, 1 - alpha))
        h = b.add(b.mul(h, beta), b.mul(b.mul(g, g), 1 - beta))
        unbias = b.div(b.sqrt(b.sub(1, b.pow(beta, count))), b.sub(1, b.pow(alpha, count)))
        rate = b.select(b.gt(count, 0), b.mul(rate, unbias), rate)
        return b.mul(b.sub(x, b.div(b.mul(rate, v), b.add(b.sqrt(h), epsilon))), kept), v, h

    return _optimize(b, node, step, states=2)


@translates("Momentum", 1, domain=_DOMAIN)
def momentum(b: Builder, node: Node) -> list[Value]:
    alpha, beta = node.number("alpha"), node.number("beta")
    looks_ahead = node.choice("mode", {"standard": False, "nesterov": True})

    def step(rate: Value, count: Value, x: Value, g: Value, v: Value) -> Sequence[Value]:
        v = b.add(b.mul(v, alpha), b.select(b.gt(count, 0), b.mul(g, beta), g))
        direction = b.add(g, b.mul(v, alpha)) if looks_ahead else v
        return b.sub(x, b.mul(rate, direction)), v

    return _optimize(b, node, step, states=1)


@translates("Gradient", 1, domain=_DOMAIN)
def gradient(b: Builder, node: Node) -> NoReturn:
    raise UnsupportedError(
        "graphs are not differentiated. Export the backward pass as ordinary operators."
    )


def _optimize(
    b: Builder, node: Node, step: Callable[..., Sequence[Value]], states: int
) -> list[Value]:
    """Step each tensor, given its regularized gradient. Inputs and outputs are grouped by role."""
    rate, count, *operands = node.inputs
    tensors, extra = divmod(len(operands), 2 + states)
    if extra:
        raise InvalidModelError(
            f"each tensor needs {2 + states} inputs after R and T, but there are {len(operands)}"
        )
    results = []
    for index in range(tensors):
        x, gradient, *state = operands[index::tensors]
        dtype = common_dtype(x, gradient, *state)
        scalars = (b.cast(b.reshape(scalar, []), dtype) for scalar in (rate, count))
        regularized = b.add(b.mul(x, node.number("norm_coefficient")), gradient)
        results.append(step(*scalars, x, regularized, *state))
    return [value for role in zip(*results, strict=True) for value in role]
