"""Where floats go in a graph, into its subgraphs and out again."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

from ir import ops
from ir.core.dtypes import FLOAT32
from ir.core.graph import Graph, Node, Value
from ir.core.types import TensorType

T = TypeVar("T")


def floats(values: Iterable[Value]) -> list[Value]:
    return [x for x in values if x.dtype == FLOAT32 and isinstance(x.type, TensorType)]


class Flow:
    """``nodes`` are those that compute with floats. Branches and loops only hand them over."""

    def __init__(self, graph: Graph) -> None:
        every = list(graph.walk())
        self.constants = floats(x for n in every for x in n.outputs if x.constant is not None)
        self.nodes = [n for n in every if _computes(n) and floats((*n.inputs, *n.outputs))]
        self._outputs = set(graph.outputs.values())
        self._to: defaultdict[Value, list[Value]] = defaultdict(list)
        self._from: defaultdict[Value, list[Value]] = defaultdict(list)
        for given, taken in (pair for node in every for pair in _handovers(node)):
            self._to[given].append(taken)
            self._from[taken].append(given)

    def onward(self, value: Value) -> list[Value]:
        """The value, and those that it becomes in other graphs."""
        return reachable([value], self._to.__getitem__)

    def readers(self, *values: Value) -> list[Node]:
        onward = reachable(values, self._to.__getitem__)
        return [user for x in onward for user in x.users if _computes(user)]

    def makers(self, *values: Value) -> list[Node]:
        earlier = reachable(values, self._from.__getitem__)
        return [x.producer for x in earlier if _computes(x.producer)]

    def is_returned(self, value: Value) -> bool:
        return not self._outputs.isdisjoint(self.onward(value))

    def downstream(self, values: Iterable[Value], passes: Callable[[Node], bool]) -> list[Node]:
        """The floats' readers and, past each that ``passes``, the readers of its results."""
        first = self.readers(*floats(values))
        return reachable(first, lambda n: self.readers(*floats(n.outputs)) if passes(n) else ())

    def upstream(self, values: Iterable[Value], passes: Callable[[Node], bool]) -> list[Node]:
        """The floats' makers and, before each that ``passes``, the makers of its operands."""
        first = self.makers(*floats(values))
        return reachable(first, lambda n: self.makers(*floats(n.inputs)) if passes(n) else ())


def reachable(starts: Iterable[T], neighbours: Callable[[T], Iterable[T]]) -> list[T]:
    seen = set(found := list(dict.fromkeys(starts)))
    for item in found:
        for neighbour in neighbours(item):
            if neighbour not in seen:
                seen.add(neighbour)
                found.append(neighbour)
    return found


def _computes(node: Node) -> bool:
    return not node.op.subgraphs and not isinstance(
        node.op, ops.Input | ops.Constant | ops.Sizes | ops.ShapeOf
    )


def _handovers(node: Node) -> Iterator[tuple[Value, Value]]:
    op = node.op
    for graph in op.subgraphs:
        yield from zip(graph.outputs.values(), node.outputs, strict=False)
    if isinstance(op, ops.If):
        for graph, arguments in zip(op.subgraphs, op.arguments(node.inputs[1:]), strict=True):
            yield from zip(arguments, graph.inputs.values(), strict=True)
    elif isinstance(op, ops.Scan | ops.While):
        state, drivers, _, captures = op.parts(node.inputs)
        inputs, outputs = list(op.body.inputs.values()), list(op.body.outputs.values())
        items = drivers if isinstance(op, ops.Scan) else drivers[1:]  # the limit, for the counter
        yield from zip((*state, *items, *captures), inputs, strict=True)
        yield from zip(outputs[: op.states], inputs, strict=False)
