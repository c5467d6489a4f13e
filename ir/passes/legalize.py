"""Lowering a graph to what a target has."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence

from numpy.typing import DTypeLike

from ir.core import dtypes
from ir.core.errors import MissingOpsError, Shortfall, TransformError
from ir.core.graph import Graph, Node
from ir.core.op import Composite, Op, derived_from
from ir.passes.lowering import Lowering, Search, Spelling
from ir.passes.retype import Retype
from ir.passes.rewriter import Rewriter
from ir.passes.target import Target


def legalize(graph: Graph, target: Target) -> Graph:
    """The graph in the target's ops, dtypes and ranks. ``MissingOpsError`` names all it lacks."""
    require_known(target)
    low = lower(graph, target)
    if missing := shortfalls(low, target):
        raise MissingOpsError({s.what for s in missing if s.kind == "op"}, missing)
    return low


def decompose(graph: Graph, keep: Collection[str] = ()) -> Graph:
    """The graph in primitives, plus the composites that ``keep`` names."""
    kept = Target(keep)
    require_known(kept, Composite)
    primitives = (op.name for op in derived_from(Op) if not issubclass(op, Composite))
    return lower(graph, Target([*primitives, *kept.ops]))


def lower(
    graph: Graph,
    target: Target,
    preferred: Mapping[type[Op], Sequence[Spelling]] | None = None,
    whole: bool = False,
) -> Graph:
    """As much of ``legalize`` as can be done: what has no way to the target stays."""
    search = Search(target, preferred or {}, whole)
    b = Lowering(graph.name, None, {dtypes.INT64: graph.index_dtype, **target.retype}, search)
    return Rewriter([Retype(target.retype)] if target.retype else []).apply(graph, b=b)


def retype(graph: Graph, changes: Mapping[DTypeLike, DTypeLike]) -> Graph:
    """The same ops, with other dtypes standing in for some."""
    return lower(graph, Target([op.name for op in derived_from(Op)], changes))


def shortfalls(graph: Graph, target: Target) -> list[Shortfall]:
    nodes: dict[tuple[str, str], list[Node]] = defaultdict(list)
    for node in graph.walk():
        if not target.has_op(node):
            nodes["op", node.op.name].append(node)
        for dtype in target.dtypes_lacked(node):
            nodes["dtype", dtypes.spell(dtype)].append(node)
        for rank in target.ranks_lacked(node):
            nodes["rank", str(rank)].append(node)
    return [
        Shortfall(kind, what, tuple(dict.fromkeys(map(_place, found))))
        for (kind, what), found in sorted(nodes.items())
    ]


def _place(node: Node) -> str:
    return f"input {node.outputs[0].name!r}" if node.op.name == "input" else node.place


def require_known(target: Target, base: type[Op] = Op) -> None:
    if unknown := target.ops.keys() - {op.name for op in derived_from(Op)}:
        known = sorted({op.name for op in derived_from(base) if not op.__subclasses__()})
        listing = f"the {base.__name__.lower()}s are {', '.join(known)}"
        raise TransformError(f"there is no op {min(unknown)!r}; {listing}")
