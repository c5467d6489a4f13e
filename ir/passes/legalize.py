"""Lowering a graph to what a target has."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence

from numpy.typing import DTypeLike

from ir.core import dtypes
from ir.core.errors import MissingOpsError, Shortfall, TransformError
from ir.core.graph import Graph
from ir.core.op import Composite, Op, derived_from
from ir.passes.lowering import Lowering, Search, Spelling
from ir.passes.retype import Retype
from ir.passes.rewriter import Rewriter
from ir.passes.target import Target


def legalize(graph: Graph, target: Target) -> Graph:
    """The graph in the target's ops, dtypes and ranks. ``MissingOpsError`` names all it lacks."""
    require_known(target)
    low, unfit = _lower(graph, Search(target))
    if missing := shortfalls(low, target):
        raise MissingOpsError({s.what for s in missing if s.kind == "op"}, [*missing, *unfit])
    return _unless_unfit(low, unfit)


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
    return _unless_unfit(*_lower(graph, Search(target, preferred or {}, whole)))


def _lower(graph: Graph, search: Search) -> tuple[Graph, list[Shortfall]]:
    """Also gives the uses of a dtype that its stand-in cannot serve."""
    rule = Retype(search.target.retype)
    b = Lowering(graph.name, None, {dtypes.INT64: graph.index_dtype, **rule.changes}, search)
    low = Rewriter([rule] if rule.changes else []).apply(graph, b=b)
    uses: dict[str, dict[str, None]] = defaultdict(dict)
    for dtype, fault in rule.faults:
        uses[dtypes.onnx_name(dtype)][fault] = None
    return low, [Shortfall("dtype", name, tuple(faults)) for name, faults in uses.items()]


def _unless_unfit(low: Graph, unfit: Sequence[Shortfall]) -> Graph:
    if unfit:
        raise TransformError("\n".join(map(str, unfit)))
    return low


def retype(graph: Graph, changes: Mapping[DTypeLike, DTypeLike]) -> Graph:
    """The same ops, with other dtypes standing in for some."""
    return lower(graph, Target([op.name for op in derived_from(Op)], changes))


def shortfalls(graph: Graph, target: Target) -> list[Shortfall]:
    places: dict[tuple[str, str], dict[str, None]] = defaultdict(dict)
    for node in graph.walk():
        place = f"input {node.outputs[0].name!r}" if node.op.name == "input" else node.place
        if not target.has_op(node):
            operands = " and ".join(str(value.type) for value in node.inputs[:2])
            is_tested = callable(target.ops.get(node.op.name)) and operands
            places["op", node.op.name][f"{place} on {operands}" if is_tested else place] = None
        for dtype in target.dtypes_lacked(node):
            places["dtype", dtypes.onnx_name(dtype)][place] = None
        for rank in target.ranks_lacked(node):
            places["rank", str(rank)][place] = None
    return [Shortfall(*key, tuple(found)) for key, found in sorted(places.items())]


def require_known(target: Target, base: type[Op] = Op) -> None:
    if unknown := target.ops.keys() - {op.name for op in derived_from(Op)}:
        known = sorted({op.name for op in derived_from(base) if not op.__subclasses__()})
        listing = f"the {base.__name__.lower()}s are {', '.join(known)}"
        raise TransformError(f"there is no op {min(unknown)!r}; {listing}")
