"""A look over the whole model before any work: is it all supported, and within the limits?"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence

from attrs import frozen
from onnx import FunctionProto, ModelProto, NodeProto

from opsets.engine.library import Library, Opsets
from opsets.engine.ordering import live_nodes, place_of, subgraphs_of
from opsets.errors import InvalidModelError, LimitError, Problem, UnsupportedError

DEEPEST_NESTING = 64
MOST_INLINED_NODES = 5_000_000


def require_depth(depth: int) -> None:
    if depth > DEEPEST_NESTING:
        raise LimitError(f"subgraphs and functions nest deeper than {DEEPEST_NESTING} levels")


def survey(model: ModelProto, library: Library) -> None:
    """Report at once all that cannot be translated, subgraphs and called functions included."""
    _check_nodes([*model.graph.node, *(node for f in model.functions for node in f.node)])
    surveyor = _Surveyor(library)
    outputs = [output.name for output in model.graph.output]
    extent = surveyor.measure(model.graph.node, outputs, library.opsets, 0)
    if surveyor.problems:
        found = sorted(surveyor.problems.items())
        problems = [Problem("operator", what, tuple(places)) for what, places in found]
        lines = ["the model uses what is not supported:", *map(str, problems)]
        raise UnsupportedError("\n  ".join(lines), problems=problems)
    if extent.nodes > MOST_INLINED_NODES:
        raise LimitError(
            f"with its functions inlined the model has {extent.nodes:,} nodes, "
            f"and the limit is {MOST_INLINED_NODES:,}"
        )


def require_text(*names: str) -> None:
    """Protobuf hands over as bytes a name that is not UTF-8."""
    for name in names:
        if isinstance(name, bytes):
            raise InvalidModelError(f"the name {name!r} is not UTF-8 text")


def _check_nodes(nodes: list[NodeProto]) -> None:
    """Level by level, so that nothing recurses until the depth is known to be safe."""
    depth = 0
    while nodes:
        require_depth(depth)
        for node in nodes:
            require_text(node.name, node.op_type, node.domain, *node.input[:], *node.output[:])
        nodes = [inner for node in nodes for graph in subgraphs_of(node) for inner in graph.node]
        depth += 1


@frozen
class _Extent:
    nodes: int
    levels: int


class _Surveyor:
    def __init__(self, library: Library) -> None:
        self.problems: defaultdict[str, list[str]] = defaultdict(list)
        self._library = library
        self._functions: dict[int, _Extent | None] = {}  # None while it is being measured

    def measure(
        self, nodes: Sequence[NodeProto], outputs: Iterable[str], opsets: Opsets, depth: int
    ) -> _Extent:
        require_depth(depth)
        live = live_nodes(nodes, outputs)
        inner = []
        for node in live:
            for graph in subgraphs_of(node):
                names = [output.name for output in graph.output]
                inner.append(self.measure(graph.node, names, opsets, depth + 1))
            try:
                target = self._library.resolve(node, opsets)
            except UnsupportedError as error:
                self.problems[error.message].append(place_of(node))
                continue
            if isinstance(target, FunctionProto):
                inner.append(self._measure_function(target, depth + 1))
        levels = max((extent.levels + 1 for extent in inner), default=0)
        require_depth(depth + levels)
        return _Extent(len(live) + sum(extent.nodes for extent in inner), levels)

    def _measure_function(self, function: FunctionProto, depth: int) -> _Extent:
        key = id(function)
        if key not in self._functions:
            self._functions[key] = None
            opsets = self._library.opsets_of(function)
            self._functions[key] = self.measure(function.node, function.output, opsets, depth)
        if (extent := self._functions[key]) is None:
            raise InvalidModelError(f"function {function.name!r} is recursive")
        return extent
