"""The order of the rules, and what is asked of every one of them."""

from __future__ import annotations

from attrs import evolve

from ir import ops
from ir.building.builder import Builder
from ir.core.collector import rare_collections
from ir.core.dtypes import FLOATS
from ir.core.errors import UnknownRankError
from ir.core.graph import Graph, Node, Value
from ir.core.op import Composite
from ir.core.types import TensorType
from ir.passes.recognize import (
    activations,
    affine,
    attention,
    casts,
    norms,
    quantized,
    rotary,
    softmax,
)
from ir.passes.rewriter import Rewriter, Rule
from ir.passes.target import Target

_RULES = (
    *activations.RULES,
    *norms.RULES,
    affine.absorb,
    *rotary.RULES,
    *attention.RULES,
    casts.narrow,
)


@rare_collections()
def recognize(graph: Graph, target: Target | None = None) -> Graph:
    """The graph with what it spells out raised to composites; with a target, to those it has."""
    # A rule sees the readers that a value had before the pass. Attention must see the scores
    # with one reader, so softmax, which reads them twice, has a pass of its own.
    if any(isinstance(node.op, ops.Exp) for node in graph.walk()):
        graph = Rewriter([_guarded(rule, target) for rule in softmax.RULES]).apply(graph)
    rules = _RULES if target is None else (*_RULES, *quantized.RULES)
    return Rewriter([_guarded(rule, target) for rule in rules]).apply(graph)


def _guarded(rule: Rule, target: Target | None) -> Rule:
    """The rule, for floats of known rank, if it keeps the type and the target has its op."""

    def function(b: Builder, node: Node) -> Value | None:
        old = node.outputs[0].type
        if not isinstance(old, TensorType) or old.dtype not in FLOATS or 0 in (old.shape or ()):
            return None
        try:
            shape, new = node.outputs[0].shape, rule(b, node)
        except UnknownRankError:
            return None
        if not isinstance(new, Value) or not b.same_shape(new.type.shape, shape):
            return None
        return b.cast(new, old.dtype) if target is None or _has(target, new.producer) else None

    return evolve(rule, function=function)


def _has(target: Target, node: Node) -> bool:
    """Whatever a rule puts after its composite reads it as the first operand, or selects it."""
    while node.inputs and not isinstance(node.op, Composite):
        node = node.inputs[-1 if isinstance(node.op, ops.Select) else 0].producer
    return target.has_op(node) and not target.ranks_lacked(node)
