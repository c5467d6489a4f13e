"""Emitting a graph again, node by node. Every other pass is a rule for this one."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, TypeAlias, cast

from ir.building.builder import Builder
from ir.core import dims
from ir.core.control_flow import ControlFlow
from ir.core.dims import Atom, Size
from ir.core.emitter import Emitter
from ir.core.errors import TransformError, TypingError
from ir.core.graph import Graph, Node, Value
from ir.core.op import Input, Op, as_tuple
from ir.core.types import Type
from ir.passes.verifier import type_mismatch, verify

Rule: TypeAlias = Callable[[Builder, Node, Sequence[Value]], Value | Sequence[Value] | None]
"""Given a node and its operands in the new graph: its new results, or None to keep it."""


def rewrite(graph: Graph, rule: Rule) -> Graph:
    """A verified graph in which ``rule`` has replaced nodes with values of the same types."""

    def checked(b: Builder, node: Node, operands: Sequence[Value]) -> Sequence[Value] | None:
        results = rule(b, node, operands)
        return None if results is None else require_types(node, results, "the rule")

    rewritten = replay(graph, checked)
    verify(rewritten)
    return rewritten


def require_types(node: Node, results: object, source: str) -> list[Value]:
    """What is to replace a node's results, provided that it can."""
    values: list[Any] = list(results) if isinstance(results, list | tuple) else [results]
    for value in values:
        if not isinstance(value, Value):
            found = type(value).__name__
            raise TransformError(f"{node.place}: {source} gives a {found}, not an ir.Value")
    if mismatch := type_mismatch(node, [value.type for value in values]):
        raise TransformError(f"{node.place} makes {mismatch[0]}, but {source} gives {mismatch[1]}")
    return values


def replay(
    graph: Graph, rule: Rule | None = None, input_types: Mapping[str, Type] | None = None
) -> Graph:
    """The graph with ``rule`` applied to each node, typed and folded afresh, without dead code."""
    b = Builder(graph.name)
    arguments = [
        declare_input(b, name, value, (input_types or {}).get(name, value.type))
        for name, value in graph.inputs.items()
    ]
    results = inline(b, graph, arguments, rule)
    return b.finish(dict(zip(graph.outputs, results, strict=True)), graph.metadata)


def declare_input(b: Builder, name: str, old: Value, type: Type) -> Value:
    default = cast(Input, old.producer.op).default
    return b.input(name, type, None if default is None else default.astype(type.dtype, copy=False))


def inline(
    b: Emitter, graph: Graph, arguments: Sequence[Value], rule: Rule | None = None
) -> list[Value]:
    """Emit a graph's nodes into ``b``, on new arguments, and return its outputs there."""
    assert isinstance(b, Builder)
    new = dict(zip(graph.inputs.values(), arguments, strict=True))
    outer_origin = b.origin
    try:
        restate_constraints(b, graph, [argument.type for argument in arguments])
        for node in graph.nodes:
            if not isinstance(node.op, Input):
                b.origin = node.origin
                results = _replace(b, node, [new[value] for value in node.inputs], rule)
                for old, value in zip(node.outputs, results, strict=True):
                    new[old] = value
                    value.name = old.name if value.name is None else value.name
    except TypingError as error:
        place = b.origin or f"graph {graph.name!r}"
        raise TransformError(f"{place}: {error.message}", error.hint) from error
    finally:
        b.origin = outer_origin
    return [new[value] for value in graph.outputs.values()]


def _replace(b: Builder, node: Node, operands: list[Value], rule: Rule | None) -> Sequence[Value]:
    results = rule(b, node, operands) if rule else None
    if results is None:
        return emit_again(b, node.op, operands, rule)
    return as_tuple(results) if isinstance(results, Value) else results


def emit_again(b: Emitter, op: Op, operands: Sequence[Value], rule: Rule | None) -> Sequence[Value]:
    """Emit an op on new operands, with ``rule`` applied inside its subgraphs."""
    if isinstance(op, ControlFlow):
        return op.rebuild(b, partial(inline, rule=rule), *operands)
    return b.apply(op, *operands)


def restate_constraints(b: Builder, graph: Graph, input_types: Sequence[Type]) -> None:
    """Demand of the new input sizes what the graph demanded of the old."""
    sizes: dict[Atom, Size] = {}
    for old, type in zip(graph.inputs.values(), input_types, strict=True):
        for was, now in zip(old.type.shape or (), type.shape or (), strict=False):
            if atom := dims.as_atom(was):
                sizes.setdefault(atom, now)
    for constraint in graph.constraints:
        b.origin = constraint.origin
        b.require(
            constraint.condition.map(partial(dims.substitute, values=sizes)), constraint.reason
        )
