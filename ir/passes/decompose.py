"""Spelling composites in primitives."""

from __future__ import annotations

from collections.abc import Collection, Sequence

from ir.building.builder import Builder
from ir.building.emitter import Emitter
from ir.errors import TransformError
from ir.graph import Graph, Node, Value
from ir.ops import import_ops
from ir.ops.base import Composite, Op, as_tuple
from ir.passes.rewrite import replay


def decompose(graph: Graph, keep: Collection[str] = ()) -> Graph:
    """The graph in primitives, plus the composites that ``keep`` names."""
    kept = {keep} if isinstance(keep, str) else set(keep)
    if kept:
        import_ops()
    if unknown := kept - _op_names(Op):
        composites = ", ".join(sorted(_op_names(Composite) - {Composite.name}))
        raise TransformError(f"there is no op {min(unknown)!r}; the composites are {composites}")

    def rule(b: Builder, node: Node, operands: Sequence[Value]) -> Sequence[Value] | None:
        op = node.op
        return (
            expand(b, op, operands) if isinstance(op, Composite) and op.name not in kept else None
        )

    graph = replay(graph, rule)
    # A decomposition may itself use composites.
    while any(isinstance(n.op, Composite) and n.op.name not in kept for n in graph.walk()):
        graph = replay(graph, rule)
    return graph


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
    return {name for op in base.__subclasses__() for name in (op.name, *_op_names(op))}
