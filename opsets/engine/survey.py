"""A look over the whole model before any work: is it all supported, and within the limits?"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable

from attrs import frozen
from onnx import FunctionProto, ModelProto

from opsets.engine.library import Library, Opsets
from opsets.engine.ordering import place_of
from opsets.engine.steps import Form, Owner, Steps
from opsets.errors import InvalidModelError, LimitError, Problem, UnsupportedError

DEEPEST_NESTING = 64
MOST_INLINED_NODES = 5_000_000


def require_depth(depth: int) -> None:
    if depth > DEEPEST_NESTING:
        raise LimitError(f"subgraphs and functions nest deeper than {DEEPEST_NESTING} levels")


def survey(model: ModelProto, library: Library) -> None:
    """Report at once all that cannot be translated, subgraphs and called functions included."""
    _read_all([model.graph, *model.functions], library.steps)
    surveyor = _Surveyor(library)
    outputs = [output.name for output in model.graph.output]
    extent = surveyor.measure(model.graph, outputs, library.opsets, 0)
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


def _read_all(owners: list[Owner], steps: Steps) -> None:
    """Level by level, so that nothing recurses until the depth is known to be safe."""
    depth = 0
    while level := [step for owner in owners for step in steps.of(owner)]:
        require_depth(depth)
        owners = [graph for step in level for graph in step.form.subgraphs]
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

    def measure(self, owner: Owner, outputs: Iterable[str], opsets: Opsets, depth: int) -> _Extent:
        require_depth(depth)
        live = self._library.steps.live(owner, outputs)
        inner = []
        standard: set[Form] = set()
        for step in live:
            for graph in step.form.subgraphs:
                names = [output.name for output in graph.output]
                inner.append(self.measure(graph, names, opsets, depth + 1))
            if step.form in standard:
                continue
            try:
                target = self._library.resolve(step.proto, opsets)
            except UnsupportedError as error:
                self.problems[error.message].append(place_of(step.proto))
                continue
            if isinstance(target, FunctionProto):
                inner.append(self._measure_function(target, depth + 1))
            elif target.is_standard and step.proto.domain in opsets:  # so no place is to be noted
                standard.add(step.form)
        levels = max((extent.levels + 1 for extent in inner), default=0)
        require_depth(depth + levels)
        return _Extent(len(live) + sum(extent.nodes for extent in inner), levels)

    def _measure_function(self, function: FunctionProto, depth: int) -> _Extent:
        key = id(function)
        if key not in self._functions:
            self._functions[key] = None
            opsets = self._library.opsets_of(function)
            self._functions[key] = self.measure(function, function.output, opsets, depth)
        if (extent := self._functions[key]) is None:
            raise InvalidModelError(f"function {function.name!r} is recursive")
        return extent
