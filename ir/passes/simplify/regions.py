"""Cancelling transpositions or reshapes across the ops between them.

A region is connected ops that work in any layout. Each is emitted between a move to the best one
and a move back. The builder cancels the moves within, and those that meet their opposites outside.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence, Set

from attrs import frozen

from ir.building.builder import Builder
from ir.core import dims
from ir.core.dims import Atom
from ir.core.graph import Graph, Node, Value
from ir.passes.rewriter import Rewriter
from ir.passes.simplify.connected import connected
from ir.passes.simplify.groups import quantized_nodes
from ir.passes.simplify.layouts import Layout, tensors_of
from ir.passes.simplify.storage import Weights

_MOST_TRIED = 4


def relay_regions(graph: Graph, kind: type[Layout]) -> Graph:
    """The graph with each region in the layout that takes the fewest moves."""
    shapes = (value.type.shape or () for value in graph.inputs.values())
    inputs = {atom for shape in shapes for size in shape for atom in dims.variables_of(size)}
    quantized, weights = quantized_nodes(graph), Weights.of(graph)
    nodes = [node for node in graph.walk() if node not in quantized and kind.suits(node, inputs)]
    suited = set(nodes)

    def links(node: Node) -> list[Value]:
        """Readers of one move belong together, since it goes only if all do without it."""
        joined = (x for x in tensors_of(node) if x.producer in suited or _is_move(kind, x.producer))
        return [*node.outputs, *(x for x in joined if kind.joins(x, node))]

    chosen: dict[Node, Layout] = {}
    for members in connected(nodes, links):
        if layout := _Region(dict.fromkeys(members), kind, inputs, weights, quantized).best():
            chosen.update(dict.fromkeys(members, layout))

    def relay(b: Builder, node: Node, operands: Sequence[Value]) -> Value | None:
        return chosen[node].emit(b, node, operands) if node in chosen else None

    return Rewriter([relay]).apply(graph) if chosen else graph


def _is_move(kind: type[Layout], node: Node) -> bool:
    return isinstance(node.op, kind.move)


@frozen
class _Region:
    nodes: dict[Node, None]
    kind: type[Layout]
    inputs: Set[Atom]
    weights: Weights
    quantized: Set[Node]

    def best(self) -> Layout | None:
        reads = [(x, node) for node in self.nodes for x in tensors_of(node)]
        entering = dict.fromkeys(x for x, node in reads if self.kind.joins(x, node))
        leaving = [user for node in self.nodes for user in node.outputs[0].users]
        beyond = [self._beyond(x.producer, True) for x in entering]
        beyond += [self._beyond(user, False) for user in leaving]
        tried = [
            layout
            for layout, _ in Counter(filter(None, beyond)).most_common(_MOST_TRIED)
            if all(layout.takes(x, node) for x, node in reads)
        ]
        added = {layout: self._added(layout, reads) for layout in tried}
        return min(
            (layout for layout in tried if added[layout] < 0), key=added.__getitem__, default=None
        )

    def _beyond(self, node: Node, enters: bool) -> Layout | None:
        if not _is_move(self.kind, node) or node in self.quantized:
            return None
        return self.kind.beyond(node, enters, self.inputs)

    def _added(self, layout: Layout, reads: Sequence[tuple[Value, Node]]) -> int:
        """How many more moves the graph would have."""
        outside = (
            (x, self.kind.joins(x, node))
            for x, node in reads
            if not layout.keeps(x, node)
            if not (x.producer in self.nodes and self.kind.joins(x, node))
        )
        count = sum(self._to_enter(layout, x, is_whole) for x, is_whole in dict(outside).items())
        return count + sum(self._to_leave(layout, node.outputs[0]) for node in self.nodes)

    def _to_enter(self, layout: Layout, x: Value, is_whole: bool) -> int:
        if self.weights.may_change(x):
            return 0
        if not is_whole:
            return 2
        if not (far := self._beyond(x.producer, True)):
            return 1
        goes = not x.is_output and all(user in self.nodes for user in x.users)
        return (far != layout) - goes

    def _to_leave(self, layout: Layout, y: Value) -> int:
        others = (
            user for user in y.users if user not in self.nodes or not self.kind.joins(y, user)
        )
        beyond = [self._beyond(user, False) for user in others]
        return (y.is_output or None in beyond) - beyond.count(layout)
