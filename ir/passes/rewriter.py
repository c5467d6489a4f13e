"""The one way to change a graph: emit it again through a new builder, asking rules on the way."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import TypeAlias, cast, overload

from attrs import evolve, frozen

from ir.building.builder import Builder
from ir.building.stand_ins import builder_for
from ir.core import dims
from ir.core.collector import rare_collections
from ir.core.control_flow import ControlFlow
from ir.core.emitter import Emitter
from ir.core.errors import TransformError, TypingError
from ir.core.graph import Graph, Node, Value
from ir.core.op import Input, Op
from ir.core.types import Type
from ir.passes.counterparts import Counterparts, as_values

Replacement: TypeAlias = Value | Sequence[Value] | None
RuleFunction: TypeAlias = Callable[[Builder, Node], Replacement]
PlainRule: TypeAlias = Callable[[Builder, Node, Sequence[Value]], Replacement]
"""Gets the node as it is in the old graph, and its operands in the new one."""


@frozen
class Rule:
    function: RuleFunction
    ops: tuple[type[Op], ...]

    def __call__(self, b: Builder, node: Node) -> Replacement:
        return self.function(b, node) if isinstance(node.op, self.ops) else None


@overload
def rule(*ops: type[Op]) -> Callable[[RuleFunction], Rule]: ...
@overload
def rule(function: RuleFunction, /) -> Rule: ...
def rule(*given: type[Op] | RuleFunction) -> Rule | Callable[[RuleFunction], Rule]:
    """Make ``function(b, node)`` a rule: for every node or, as ``@rule(ops.Add)``, for some.

    It returns the node's new results, or None to keep the node. The node's inputs are already in
    the new graph, so a rule can hand them to ``b``, and sees what rules made of earlier nodes.
    """
    if len(given) == 1 and not isinstance(given[0], type):
        return Rule(given[0], (Op,))
    return partial(Rule, ops=cast(tuple[type[Op], ...], given) or (Op,))


@frozen
class Rewriter:
    """Of ``rules``, the first that has an answer wins. ``checked`` holds results to their types."""

    rules: Sequence[Rule | PlainRule] = ()
    checked: bool = False
    _outer: Counterparts | None = None

    @rare_collections()
    def apply(
        self, graph: Graph, input_types: Mapping[str, Type] | None = None, b: Builder | None = None
    ) -> Graph:
        """The new graph, typed and folded afresh, without dead code."""
        b = b or builder_for(graph)
        arguments = [
            declare_input(b, name, value, (input_types or {}).get(name, value.type))
            for name, value in graph.inputs.items()
        ]
        results = self.inline(b, graph, arguments)
        return b.finish(dict(zip(graph.outputs, results, strict=True)), graph.metadata)

    def inline(self, b: Emitter, graph: Graph, arguments: Sequence[Value]) -> list[Value]:
        """Emit a graph's nodes into ``b``, on new arguments, and return its outputs there."""
        assert isinstance(b, Builder)
        shows_copies = any(isinstance(rule, Rule) for rule in self.rules)
        if shows_copies:  # a pattern must meet a captured value as one value, wherever it is read
            arguments = list(map(b._local, arguments))
        new = Counterparts(graph, arguments, self._outer, shows_copies)
        inner, outer_origin = evolve(self, outer=new), b.origin
        try:
            restate_constraints(b, graph, [argument.type for argument in arguments])
            for node in graph.nodes:
                if not isinstance(node.op, Input):
                    b.origin = node.origin
                    results, source = inner._replace(b, node, new)
                    if self.checked:
                        new.check(b, node, results, source)
                    new.add(node.outputs, results)
        except TypingError as error:
            place = b.origin or f"graph {graph.name!r}"
            raise TransformError(f"{place}: {error.message}", error.hint) from error
        finally:
            b.origin = outer_origin
        return [new[value] for value in graph.outputs.values()]

    def _replace(self, b: Builder, node: Node, new: Counterparts) -> tuple[Sequence[Value], str]:
        """The node's new results, and what to blame for them."""
        operands = [new[value] for value in node.inputs]
        shown = None
        for rule in self.rules:
            if not isinstance(rule, Rule):
                results = rule(b, node, operands)
            elif isinstance(node.op, rule.ops):
                results = rule(b, shown := shown or new.shown(node))
            else:
                continue
            if results is not None:
                return as_values(b, results, node.origin or node.place, "the rule"), "the rule"
        return self.emit(b, node.op, operands), "its type rule"

    def emit(self, b: Emitter, op: Op, operands: Sequence[Value]) -> Sequence[Value]:
        """Emit an op on new operands, with the rules applied inside its subgraphs."""
        if isinstance(op, ControlFlow):
            return op.rebuild(b, self.inline, *operands)
        return b.apply(op, *operands)


def declare_input(b: Builder, name: str, old: Value, type: Type) -> Value:
    default = cast(Input, old.producer.op).default
    return b.input(name, type, None if default is None else default.astype(type.dtype, copy=False))


def restate_constraints(b: Builder, graph: Graph, input_types: Sequence[Type]) -> None:
    """Demand of the new input sizes what the graph demanded of the old."""
    sizes: dict[dims.Atom, dims.Size] = {}
    for old, type in zip(graph.inputs.values(), input_types, strict=True):
        for was, now in zip(old.type.shape or (), type.shape or (), strict=False):
            if atom := dims.as_atom(was):
                sizes.setdefault(atom, now)
    for constraint in graph.constraints:
        b.origin = constraint.origin
        b.require(
            constraint.condition.map(partial(dims.substitute, values=sizes)), constraint.reason
        )
