"""Checking a graph's invariants, and rewriting under that check."""

from __future__ import annotations

from collections.abc import Iterator

from ir.core.errors import TransformError, VerificationError
from ir.core.graph import Graph, Value
from ir.core.op import Input
from ir.passes.rewriter import PlainRule, Rewriter, Rule


def rewrite(graph: Graph, rule: Rule | PlainRule, *others: Rule | PlainRule) -> Graph:
    """A verified graph in which the rules have replaced nodes with values of the same types."""
    rewritten = Rewriter([rule, *others], checked=True).apply(graph)
    verify(rewritten)
    return rewritten


def verify(graph: Graph) -> None:
    """Raise ``VerificationError`` unless the graph and its subgraphs are well formed.

    Every type is derived again. A formula may be written in another way, but no sizes that the
    graph allows may give it another value.
    """
    for fault in _faults(graph):
        raise VerificationError(f"graph {graph.name!r}: {fault}")
    try:
        Rewriter(checked=True).apply(graph)
    except TransformError as error:
        raise VerificationError(f"graph {graph.name!r}: {error.message}") from error


def _faults(graph: Graph) -> Iterator[str]:
    defined: set[Value] = set()
    for node in graph.nodes:
        for value in node.inputs:
            if value not in defined:
                yield f"{node.place} uses {value!r} before definition: no earlier node makes it"
        if any(value.producer is not node for value in node.outputs):
            yield f"a result of {node.place} names another producer"
        for subgraph in node.op.subgraphs:
            yield from _faults(subgraph)
        defined.update(node.outputs)
    fed = {node.outputs[0] for node in graph.nodes if isinstance(node.op, Input)}
    if fed != set(graph.inputs.values()):
        yield "its input nodes and its named inputs differ"
    yield from (f"no node makes output {n!r}" for n, v in graph.outputs.items() if v not in defined)
