"""The order of the steps, and what is asked of every rule."""

from __future__ import annotations

from collections.abc import Sequence

from attrs import evolve

from ir.building.builder import Builder
from ir.core.errors import UnknownRankError
from ir.core.graph import Graph, Node, Value
from ir.core.types import TensorType
from ir.passes.recognize import recognize
from ir.passes.rewriter import Rewriter, Rule
from ir.passes.simplify import cuts, moves, neutral, padding, scaling
from ir.passes.simplify.constants import fold_constants
from ir.passes.simplify.groups import quantized_nodes
from ir.passes.simplify.layouts import LAYOUTS
from ir.passes.simplify.regions import relay_regions
from ir.passes.simplify.storage import Weights, room_for, share_equal_weights
from ir.passes.simplify.zeros import without_added_zeros
from ir.passes.target import Target

_MOST_ROUNDS = 8
"""Each takes linear time. A model's last gain comes in about the third."""

_INTEGER_PRODUCTS = ("integer_conv", "integer_matmul")
"""Raising a quantized group to these takes it apart, into more ops."""


def simplify(graph: Graph, target: Target | None = None) -> Graph:
    """The graph in fewer ops. Rounding may change; what is stored is neither widened nor copied.

    With a target, what the graph spells out is also raised to the composites that the target has.
    """
    room = room_for(graph)
    if target is not None:
        ops = {name: test for name, test in target.ops.items() if name not in _INTEGER_PRODUCTS}
        graph = recognize(graph, evolve(target, ops=ops))
    # Equal weights are shared late, since nothing is merged into a weight with several readers.
    graph = _in_rounds(graph, room)
    shared = share_equal_weights(graph)
    return graph if shared is graph else _in_rounds(shared, room)


def _in_rounds(graph: Graph, room: int) -> Graph:
    for _ in range(_MOST_ROUNDS):
        before = _count(graph)
        graph = _by_rules(fold_constants(graph, room))
        for layout in LAYOUTS:
            graph = relay_regions(graph, layout)
        if _count(graph) == before:
            break
    return graph


def _count(graph: Graph) -> tuple[int, int]:
    nodes = list(graph.walk())
    return len(nodes), sum(len(node.inputs) for node in nodes)


def _by_rules(graph: Graph) -> Graph:
    quantized = quantized_nodes(graph)

    def keep(b: Builder, node: Node, operands: Sequence[Value]) -> Sequence[Value] | None:
        return b.apply(node.op, *operands) if node in quantized else None

    merges = scaling.rules(Weights.of(graph))
    rules = (*neutral.RULES, *merges, *padding.RULES, *cuts.RULES, *moves.RULES)
    return Rewriter([keep, without_added_zeros(graph), *map(_guarded, rules)]).apply(graph)


def _guarded(rule: Rule) -> Rule:
    """The rule, for tensors of known rank, where its result is sure to have the node's shape."""

    def function(b: Builder, node: Node) -> Value | None:
        old = node.outputs[0].type
        if not isinstance(old, TensorType) or old.shape is None:
            return None
        try:
            new = rule(b, node)
        except UnknownRankError:
            return None
        return new if isinstance(new, Value) and b.same_shape(new.type.shape, old.shape) else None

    return evolve(rule, function=function)
