"""Following the rows into branches and loops that all of them take together."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Protocol, Self

from ir import ops
from ir.building.builder import Builder
from ir.core.emitter import Emitter
from ir.core.graph import Graph, Node, Value
from ir.passes.batching.rows.layout import Layout, SharedInputError
from ir.passes.batching.rows.part import Part
from ir.passes.batching.rows.refusals import Refusal
from ir.passes.batching.rows.spans import counts_rows


class Walker(Protocol):
    def nested(self, b: Builder) -> Self: ...
    def run(self, graph: Graph, arguments: Sequence[Part]) -> None: ...
    def layout_of(self, value: Value) -> Layout | None: ...
    def part(self, value: Value, layout: Layout | None, reader: Node) -> Part: ...


class _MoreRowsError(Exception):
    """What has been traced took a value to be shared, and it holds rows."""


def through_subgraphs(b: Builder, walk: Walker, node: Node) -> list[Part]:
    """Trace the subgraphs again whenever one more operand or result is found to hold rows."""
    crossing = _Crossing(walk, node)
    while True:
        try:
            return crossing.trace(b)
        except _MoreRowsError:
            continue


class _Crossing:
    def __init__(self, walk: Walker, node: Node) -> None:
        self._walk, self._node, self._refusal = walk, node, Refusal(node)
        self._given = list(map(walk.layout_of, node.inputs))
        """The layout of each operand."""
        self._found: dict[int, Layout] = {}
        """Those of the subgraphs' results."""
        self._slots: dict[Graph, Sequence[int | None]] = {}
        """For each input of a subgraph, the operand behind it."""
        self._scanned: Sequence[int] = ()
        slots: Sequence[int] = range(len(node.inputs))
        match op := node.op:
            case ops.If():
                self._states, drivers = 0, slots[:1]
                self._slots = dict(zip(op.subgraphs, op.arguments(slots[1:]), strict=True))
            case ops.Scan():
                state, self._scanned, _, captures = op.parts(slots)
                self._states, drivers = op.states, ()
                self._slots = {op.body: [*state, *self._scanned, *captures]}
            case ops.While():
                state, drivers, _, captures = op.parts(slots)
                self._states, self._slots = op.states, {op.body: [*state, None, *captures]}
            case _:
                raise self._refusal.mixes({i: at for i, at in enumerate(self._given) if at})
        for slot, layout in enumerate(self._given):
            if layout and (slot in drivers or (slot in self._scanned and layout.axis == 0)):
                raise self._refusal.mixes({slot: layout})

    def trace(self, b: Builder) -> list[Part]:
        node = self._node
        assert isinstance(node.op, ops.If | ops.Scan | ops.While)
        operands = [self._plain(self._walk, *x) for x in zip(node.inputs, self._given, strict=True)]
        b.origin = node.origin
        results = node.op.rebuild(b, self._inline, *operands)
        first_item = len(results) if isinstance(node.op, ops.If) else self._states
        layouts = [self._found.get(i) for i in range(len(results))]
        layouts[first_item:] = [at and at.on(at.axis + 1) for at in layouts[first_item:]]
        return list(map(Part, results, layouts))

    def _inline(self, b: Emitter, graph: Graph, arguments: Sequence[Value]) -> list[Value]:
        assert isinstance(b, Builder)
        inner, slots, origin = self._walk.nested(b), self._slots[graph], b.origin
        try:
            inner.run(graph, list(map(Part, arguments, map(self._inside, slots))))
            return self._results(inner, list(graph.outputs.values()))
        except SharedInputError as error:
            slot = dict(zip(graph.inputs.values(), slots, strict=True)).get(error.value)
            if slot is None:
                raise
            self._given[slot] = error.layout.on(error.layout.axis + (slot in self._scanned))
            raise _MoreRowsError from None
        finally:
            b.origin = origin

    def _inside(self, slot: int | None) -> Layout | None:
        layout = None if slot is None else self._given[slot]
        return layout and layout.on(layout.axis - (slot in self._scanned))

    def _results(self, inner: Walker, outputs: Sequence[Value]) -> list[Value]:
        """A state keeps one layout on every trip, and a result has one in both branches."""
        found, before = self._found, (dict(self._found), list(self._given))
        for i, value in enumerate(outputs[: len(self._node.outputs)]):
            is_state = i < self._states
            if layout := found.get(i) or (is_state and self._given[i]) or inner.layout_of(value):
                if layout.is_ragged:
                    raise self._refusal.has_unknown_sizes()
                found[i] = layout
                if is_state:
                    self._given[i] = layout
        if before != (found, self._given):
            raise _MoreRowsError
        return [self._plain(inner, value, found.get(i)) for i, value in enumerate(outputs)]

    def _plain(self, walk: Walker, value: Value, layout: Layout | None) -> Value:
        part = walk.part(value, layout, self._node)
        if counts_rows(part.spans):
            raise self._refusal.numbers_the_rows()
        return part.value
