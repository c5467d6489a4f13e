"""Putting a graph's constraints to use."""

from __future__ import annotations

from collections.abc import Collection, Iterable

from ir.building.symbols import facts_about
from ir.core.dims import Size
from ir.core.graph import Constraint, Graph, Node
from ir.core.op import Input
from ir.ops.sizes import Sizes
from ir.passes.rewriter import Rewriter


def apply_constraints(graph: Graph) -> Graph:
    """Let each constraint simplify the shapes that were worked out before it was found."""
    if not graph.constraints:
        return graph
    facts = facts_about(graph.inputs.values())
    for constraint in graph.constraints:
        facts.assume(constraint.condition)
    sizes = {size for node in graph.nodes for size in _worked_out(node)}
    return graph if all(facts.simplify(size) == size for size in sizes) else Rewriter().apply(graph)


def _worked_out(node: Node) -> Iterable[Size]:
    if isinstance(node.op, Sizes):
        return node.op.formulas
    values = () if isinstance(node.op, Input) else node.outputs
    return (size for value in values for size in value.type.shape or ())


def first_pinned(graph: Graph, sizes: Collection[Size]) -> tuple[Size, int, Constraint] | None:
    """One of ``sizes`` that can be only one number, that number, and the constraint at fault."""
    facts = facts_about(graph.inputs.values())
    for constraint in graph.constraints if sizes else ():
        facts.assume(constraint.condition)
        for size in sizes:
            if isinstance(number := facts.simplify(size), int):
                return size, number, constraint
    return None
