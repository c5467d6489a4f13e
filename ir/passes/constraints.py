"""Putting a graph's constraints to use."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import partial

from ir.building.symbols import facts_about
from ir.core import dims
from ir.core.dims import Atom, Condition, Size
from ir.core.dims.conditions import Relation
from ir.core.dims.solving import nearest_solution
from ir.core.graph import Constraint, Graph, Node
from ir.core.op import Input
from ir.ops.sizes import Sizes
from ir.passes.rewriter import Rewriter

_NARROW = 9
"""A size that never exceeds this hardly varies."""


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


def allowed_sizes(
    graph: Graph, wanted: Mapping[str, int], known: Mapping[str, int]
) -> dict[str, int] | None:
    """Sizes for the ``wanted`` symbols, as near as the constraints allow beside the ``known``."""
    pin = partial(dims.substitute, values=_by_atom(known))
    conditions = [constraint.condition.map(pin) for constraint in graph.constraints]
    found = nearest_solution(conditions, _by_atom(wanted))
    return None if found is None else {name: found[_atom(name)] for name in wanted}


def why_narrow(graph: Graph, symbol: str) -> str | None:
    """What keeps a symbol of the inputs from really varying, if anything does."""
    constraints, atom = [c for c in graph.constraints if not c.is_routine], _atom(symbol)
    own = [constraint for constraint in constraints if atom in constraint.condition.variables]
    if not own or _can_grow(constraints, atom):
        return None
    own = [c for c in own if not _is_floor(c.condition)] or own
    culprits = next(([c] for c in own if not _can_grow([c], atom)), own)
    return "; ".join(f"{c.origin or 'the model'} requires {c} ({c.reason})" for c in culprits)


def _is_floor(condition: Condition) -> bool:
    return condition.relation is Relation.AT_MOST and isinstance(condition.left, int)


def _can_grow(constraints: Sequence[Constraint], symbol: Atom) -> bool:
    """Whether it can grow from its least size, and then double, while no other symbol shrinks."""
    conditions = [constraint.condition for constraint in constraints]
    variables = sorted(frozenset[Atom]().union(*(c.variables for c in conditions)), key=str)
    sizes = nearest_solution(conditions, dict.fromkeys([symbol, *variables], 1))
    for factor, least in ((1, 0), (2, _NARROW + 1)):
        if sizes is not None:
            floors = sizes | {symbol: max(sizes[symbol] + 1, factor * sizes[symbol], least)}
            sizes = nearest_solution(conditions, floors, floors)
    return sizes is not None


def _atom(name: str) -> Atom:
    (atom,) = dims.symbol(name).variables
    return atom


def _by_atom(sizes: Mapping[str, int]) -> dict[Atom, int]:
    return {_atom(name): size for name, size in sizes.items()}
