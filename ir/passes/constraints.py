"""Putting a graph's constraints to use."""

from __future__ import annotations

from collections.abc import Collection

from ir import dims
from ir.dims import Facts, Size
from ir.graph import Constraint, Graph
from ir.ops.base import Input
from ir.passes.rewrite import rewrite


def apply_constraints(graph: Graph) -> Graph:
    """Let each constraint simplify the shapes that were worked out before it was found."""
    if not graph.constraints:
        return graph
    facts = _no_facts(graph)
    for constraint in graph.constraints:
        facts.assume(constraint.condition)
    computed = (node for node in graph.nodes if not isinstance(node.op, Input))
    sizes = {size for node in computed for value in node.outputs for size in value.type.shape or ()}
    return (
        graph
        if all(facts.simplify(size) == size for size in sizes)
        else rewrite(graph, lambda *_: None)
    )


def first_pinned(graph: Graph, sizes: Collection[Size]) -> tuple[Size, int, Constraint] | None:
    """One of ``sizes`` that can be only one number, that number, and the constraint at fault."""
    facts = _no_facts(graph)
    for constraint in graph.constraints if sizes else ():
        facts.assume(constraint.condition)
        for size in sizes:
            if isinstance(number := facts.simplify(size), int):
                return size, number, constraint
    return None


def _no_facts(graph: Graph) -> Facts:
    facts = Facts()
    for value in graph.inputs.values():
        for size in value.type.shape or ():
            if atom := dims.as_atom(size):
                facts.declare(atom)
    return facts
