"""Spelling composites in primitives."""

from __future__ import annotations

from collections.abc import Collection, Sequence

from ir.building.builder import Builder
from ir.core.emitter import Emitter
from ir.core.errors import TransformError
from ir.core.graph import Graph, Node, Value
from ir.core.op import Composite, Op, as_tuple, derived_from
from ir.passes.rewrite import replay, require_types

_DEEPEST = 32


def decompose(graph: Graph, keep: Collection[str] = ()) -> Graph:
    """The graph in primitives, plus the composites that ``keep`` names."""
    kept = {keep} if isinstance(keep, str) else set(keep)
    if kept and (unknown := kept - _op_names(Op)):
        composites = ", ".join(sorted(_op_names(Composite) - {Composite.name}))
        raise TransformError(f"there is no op {min(unknown)!r}; the composites are {composites}")

    def rule(b: Builder, node: Node, operands: Sequence[Value]) -> Sequence[Value] | None:
        op = node.op
        if not isinstance(op, Composite) or op.name in kept:
            return None
        results = expand(b, op, operands)
        if op.is_built_in():  # in a branch that can never run, their shapes need not agree
            return results
        return require_types(node, results, f"the decomposition of {op.name!r}")

    for _ in range(_DEEPEST):  # a decomposition may itself use composites
        graph = replay(graph, rule)
        left = [n for n in graph.walk() if isinstance(n.op, Composite) and n.op.name not in kept]
        if not left:
            return graph
    raise TransformError(f"{left[0].place}: the decomposition of {left[0].op.name!r} never ends")


def expand(b: Emitter, op: Composite, operands: Sequence[Value]) -> list[Value]:
    """One level of decomposition. Narrow floats are cast at its edges, as a kernel's are."""
    if type(op).decompose is Composite.decompose:
        raise TransformError(f"the composite {op.name!r} has no decomposition")
    types = as_tuple(op.infer(b, *operands))
    if not op.widens:
        return list(as_tuple(op.decompose(b, *operands)))
    results = as_tuple(op.decompose(b, *map(b.widen, operands)))
    return [b.cast(value, type.dtype) for value, type in zip(results, types, strict=True)]


def _op_names(base: type[Op]) -> set[str]:
    return {op.name for op in derived_from(base) if not op.name.startswith("_")}
