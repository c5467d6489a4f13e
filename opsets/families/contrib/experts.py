"""MoE and QMoE: each token goes through a few of many feed-forward networks."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import TypeAlias

from ir import Builder, Value
from ir.core import dims
from ir.core.combiner import SUM
from ir.core.dims import Size
from ir.core.dtypes import FLOAT32, INT64
from ir.ops.activations import Gelu, Relu, Swish
from ir.ops.grouped_matmul import GroupedMatmul
from ir.ops.rules import require_rank, require_shape
from opsets import Node
from opsets.errors import InvalidModelError
from opsets.families.contrib.expert_weights import Matrices, float_matrices, quantized_matrices
from opsets.families.contrib.reading import REALS, contrib, optional_typed, typed, within
from opsets.families.contrib.routing import Routes, given_shares, positive_shares, route

_Layer: TypeAlias = tuple[Matrices, Value | None]
"""The weights and the biases of one projection, for all the experts."""

_ACTIVATIONS: dict[str, Callable[[Builder, Value], Value]] = {
    "identity": lambda b, x: x,
    "relu": lambda b, x: b.emit(Relu(), x),
    "relu2": lambda b, x: b.mul(b.emit(Relu(), x), b.emit(Relu(), x)),
    "gelu": lambda b, x: b.emit(Gelu(approximate=True), x),
    "geglu": lambda b, x: b.emit(Gelu(approximate=True), x),
    "silu": lambda b, x: b.emit(Swish(1.0), x),
}


@contrib("MoE")
def mixture_of_experts(b: Builder, node: Node) -> Value:
    x, logits = _tokens(b, node)

    def layer(position: int) -> _Layer:
        weights, bias = typed(node, position, [x.dtype]), optional_typed(node, position + 1, REALS)
        return float_matrices(b, weights), bias

    layers = [layer(position) for position in (2, 4, 6)[: _layer_count(node, 6)]]
    routes = route(b, node, logits, normalizes=node.flag("normalize_routing_weights"))
    return _mixed(b, node, x, logits.shape[1], routes, layers)


@contrib("QMoE")
def quantized_mixture_of_experts(b: Builder, node: Node) -> Value:
    x, logits = _tokens(b, node)
    layers = [
        (quantized_matrices(b, node, layer), optional_typed(node, 4 + 3 * layer, REALS))
        for layer in range(_layer_count(node, 8))
    ]
    normalizes = node.flag("normalize_routing_weights")
    # onnxruntime has one kernel for integers that fill their bytes, and they route differently.
    plain = node.text("quant_type", "int") == "int" and layers[0][0].bits != 3
    experts, shares = route(b, node, logits, normalizes=normalizes or plain, last_wins=plain)
    if (weights := optional_typed(node, 14, [x.dtype])) is not None:
        shares = given_shares(b, weights, logits, experts)
        shares = positive_shares(b, shares, normalizes) if plain else shares
    return _mixed(b, node, x, logits.shape[1], Routes(experts, shares), layers)


def _layer_count(node: Node, third: int) -> int:
    return 2 if node.optional(third) is None else 3


def _tokens(b: Builder, node: Node) -> tuple[Value, Value]:
    """The input with a row for each token, and the router's logits."""
    x = typed(node, 0, REALS)
    logits = typed(node, 1, [x.dtype])
    require_rank(x, "the input", 2, 3)
    require_rank(logits, "router_probs", 2, 2)
    count = dims.product(x.shape[:-1])
    require_shape(b, logits.shape, (count, logits.shape[1]), "router_probs")
    return b.reshape(x, [count, x.shape[-1]]), logits


def _mixed(
    b: Builder, node: Node, x: Value, count: Size, routes: Routes, layers: list[_Layer]
) -> Value:
    (tokens, hidden), k = x.shape, routes.experts.shape[1]
    first, second, *third = layers
    inner = second[0].columns(b, hidden)
    name, fusion = node.text("activation_type", "relu"), within(node, "swiglu_fusion", 0, 2)
    fusion = fusion if name in ("swiglu", "geglu") else 0
    if name in ("swiglu", "geglu") and bool(fusion) == bool(third):
        raise InvalidModelError(f"{name} needs exactly one of swiglu_fusion and the weights of FC3")
    in_use, slots = _in_use(b, routes.experts, count)

    def project(layer: _Layer, x: Value, width: Size, per_route: bool = False) -> Value:
        matrices, bias = layer
        # Weights that must first be decoded are decoded only for the experts in use.
        chosen = None if matrices.stored.dtype == FLOAT32 else in_use
        weights = matrices.decoded(b, (count, width, x.shape[1]), chosen)
        groups = routes.experts if chosen is None else slots
        groups = b.reshape(groups, [tokens * k, 1]) if per_route else groups
        y = b.emit(GroupedMatmul(), b.widen(x), b.move_axis(weights, 1, 2), groups)
        y = b.reshape(y, [tokens, k, width])
        if bias is None:
            return y
        require_shape(b, bias.shape, (count, width), "a bias")
        return b.add(y, b.widen(b.take(bias, routes.experts, 0)))

    gate = project(first, x, 2 * inner if fusion else inner)
    up = project(third[0], x, inner) if third else None
    if fusion:
        start, step = (1, 2) if fusion == 1 else (inner, 1)
        gate, up = b.slice(gate, 2, 0, inner, step), b.slice(gate, 2, start, inner, step)
    activated = b.reshape(_activated(b, node, gate, up), [tokens * k, inner])
    y = b.mul(project(second, activated, hidden, per_route=True), b.unsqueeze(routes.shares, 2))
    return b.reshape(b.cast(b.reduce(SUM, y, [1]), x.dtype), node.input(0).shape)


def _in_use(b: Builder, experts: Value, count: Size) -> tuple[Value | None, Value]:
    """A list that holds each chosen expert once, and where in it each choice is. None is all."""
    choices = dims.product(experts.shape)
    if b.decide(dims.at_most(count, choices)):
        return None, experts
    used = b.scatter(b.full([count], 0, INT64), [experts], b.full(experts.shape, 1, INT64))
    slots = b.take(b.sub(b.cumulate(SUM, used, 0), 1), experts, 0)
    return b.scatter(b.full([dims.minimum(count, choices)], 0, INT64), [slots], experts), slots


def _activated(b: Builder, node: Node, gate: Value, up: Value | None) -> Value:
    alpha, beta = node.number("activation_alpha", 1.0), node.number("activation_beta", 0.0)
    limit, late = node.number("swiglu_limit", math.inf), node.flag("swiglu_limit_after_activation")
    if up is None or node.text("activation_type", "relu") != "swiglu":
        y = node.choice("activation_type", _ACTIVATIONS, "relu")(b, gate)
        return y if up is None else b.mul(y, up)
    swish = Swish(alpha)
    if limit == math.inf:
        gate = b.emit(swish, gate)
    else:
        gate = b.min(b.emit(swish, gate), limit) if late else b.emit(swish, b.min(gate, limit))
        up = b.clamp(up, -limit, limit)
    return b.mul(gate, b.add(up, beta) if beta else up)
