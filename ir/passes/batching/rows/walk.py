"""Emitting, node by node, the work that a graph does for one row of its batch."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from ir import ops
from ir.building.builder import Builder
from ir.core import dims
from ir.core.control_flow import ControlFlow
from ir.core.dims import Atom, Size
from ir.core.graph import Graph, Node, Value
from ir.ops.rules import replaced
from ir.passes.batching.rows import spans
from ir.passes.batching.rows.control import through_subgraphs
from ir.passes.batching.rows.coordinates import Coordinates
from ir.passes.batching.rows.layout import Layout, MixedRowsError, SharedInputError
from ir.passes.batching.rows.part import Part, repeated, shared
from ir.passes.batching.rows.refusals import Refusal
from ir.passes.batching.rows.splits import Split, splits
from ir.passes.rewriter import Rewriter

_SHAPED = ops.Reshape, ops.Broadcast, ops.RandomUniform
"""Their last operand is the result's shape."""
_STATED = ops.Constant, ops.Sizes, ops.Iota


class RowWalk:
    """Layouts go forward from the inputs, and back into a shared value that meets the rows."""

    def __init__(self, b: Builder, count: int, outer: RowWalk | None = None) -> None:
        self.b, self.count = b, count
        self.parts: dict[Value, Part] = {}
        """A value is left out if it hangs on a size that counts several rows' elements."""
        self._sizes: dict[Atom, Size] = dict(outer._sizes) if outer else {}
        self._lengths: dict[Value, Size] = {}
        """For each mask, how many of one row's elements are true."""
        self._rows_of_shared: dict[tuple[Value, Layout], Part] = {}

    def nested(self, b: Builder) -> RowWalk:
        return RowWalk(b, self.count, self)

    def run(self, graph: Graph, arguments: Sequence[Part]) -> None:
        self._record(list(graph.inputs.values()), arguments)
        found = {c.nodes[0]: c for c in map(Coordinates.ending_at, graph.nodes) if c}
        done = {value.producer for value in graph.inputs.values()}
        for node in graph.nodes:
            self.b.origin = node.origin
            if node in found and self._emit_coordinates(found[node]):
                done.update(found[node].nodes)
            if node not in done:
                self._emit(node)

    def layout_of(self, value: Value) -> Layout | None:
        return self.parts[value].layout if value in self.parts else None

    def part(self, value: Value, layout: Layout | None, reader: Node) -> Part:
        """One row of a value that is laid out so or, with no layout, all of a shared one."""
        if layout is not None:
            return self._rows(value, layout, reader)
        if value not in self.parts or self.parts[value].layout:
            raise Refusal(reader).reads_all_rows(value)
        return self.parts[value]

    def _emit_coordinates(self, coordinates: Coordinates) -> bool:
        mask = self.parts.get(coordinates.mask)
        if part := mask and coordinates.of_row(self.b, mask, self.count):
            self._record(coordinates.nodes[-1].outputs, [part])
        return part is not None

    def _emit(self, node: Node) -> None:
        known = {i: layout for i, x in enumerate(node.inputs) if (layout := self.layout_of(x))}
        if known and not isinstance(node.op, ops.Sizes):
            self._record(node.outputs, self._divided(node, known))
        elif all(x in self.parts for x in node.inputs) and not _reads_rows(node, known):
            self._record(node.outputs, self._whole(node))
        elif node.op.guards:
            raise Refusal(node).reads_all_rows(node.inputs[0])

    def _whole(self, node: Node) -> Sequence[Part]:
        b, operands = self.b, [self.parts[x] for x in node.inputs]
        values = Rewriter().emit(b, node.op, [x.value for x in operands])
        if isinstance(node.op, _STATED):
            return [shared(b, values[0])]
        return self._with_spans(node, operands, values, [None] * len(values))

    def _divided(self, node: Node, known: Mapping[int, Layout]) -> Sequence[Part]:
        faults: list[MixedRowsError] = []
        for split in splits(node, known, self.count):
            try:
                pairs = zip(node.inputs, split.operands, strict=True)
                return self._share(node, split, self._operands(node, list(pairs)))
            except MixedRowsError as fault:
                faults.append(fault)
        if isinstance(node.op, ControlFlow) and not faults:
            return through_subgraphs(self.b, self, node)
        faults.sort(key=lambda fault: not isinstance(fault, SharedInputError))
        raise faults[0] if faults else Refusal(node).mixes(known)

    def _share(self, node: Node, split: Split, operands: Sequence[Part]) -> Sequence[Part]:
        """Emit one row's share of a node."""
        b, op, values = self.b, node.op, [x.value for x in operands]
        b.origin, layout = node.origin, split.results[0] if split.results else None
        if split.table:
            index, length = operands[split.table.index], values[0].shape[split.table.axis]
            if not spans.stays_in_row(b, index.spans, length):
                raise Refusal(node).leaves_its_row()
            operands = replaced(operands, split.table.index, Part(index.value))
        if layout and isinstance(op, _SHAPED):
            values[-1] = b.vector(self._shape_of_row(node, layout))
        elif layout and isinstance(op, ops.Slice) and layout.axis in op.axes:
            entry = op.axes.index(layout.axis)
            for slot in (1, 2):
                whole = b.sizes(values[slot])
                values[slot] = b.vector(replaced(whole, entry, whole[entry] // self.count))
        results = Rewriter().emit(b, op, values)
        if isinstance(op, ops.Nonzero):
            return [self._positions(node, operands[0], results[0], layout)]
        operands = [Part(v, x.layout, x.spans) for v, x in zip(values, operands, strict=True)]
        return self._with_spans(node, operands, results, split.results)

    def _positions(self, node: Node, mask: Part, found: Value, layout: Layout | None) -> Part:
        if not mask.layout or mask.layout.turns(node.inputs[0].shape[0], self.count) != 1:
            raise Refusal(node).numbers_the_rows()
        length = mask.value.shape[0]
        return Part(found, layout, spans.spans_of(spans.within(0, length - 1, length)))

    def _with_spans(
        self,
        node: Node,
        operands: Sequence[Part],
        results: Sequence[Value],
        layouts: Sequence[Layout | None],
    ) -> list[Part]:
        values, given, parts = [x.value for x in operands], [x.spans for x in operands], []
        for result, layout in zip(results, layouts, strict=True):
            if (found := spans.follow(self.b, node.op, values, given, result)) is None:
                raise Refusal(node).numbers_the_rows()
            parts.append(Part(result, layout, found))
        return parts

    def _shape_of_row(self, node: Node, layout: Layout) -> Sequence[Size]:
        whole, axis, run = node.outputs[0].shape, layout.axis, layout.run
        plain = replaced(whole, axis, 0 if layout.is_ragged else whole[axis] // self.count)
        if any(dims.variables_of(size) - self._sizes.keys() for size in plain):
            raise Refusal(node).has_unknown_sizes()
        shape = [dims.substitute(size, self._sizes) for size in plain]
        return replaced(shape, axis, self._lengths[run]) if isinstance(run, Value) else shape

    def _rows(self, value: Value, layout: Layout, reader: Node) -> Part:
        """Work back to what the value is made from, until the rows are found or seen to repeat."""
        done, wanted = self._rows_of_shared, [(value, layout)]
        while wanted:
            old, rows = key = wanted[-1]
            if key in done:
                wanted.pop()
            elif part := self._at_hand(old, rows, reader):
                done[key] = part
            else:
                node = old.producer
                known = {len(node.inputs) + node.outputs.index(old): rows}
                if not (split := next(splits(node, known, self.count), None)):
                    raise Refusal(reader).differs(old, rows)
                pairs = list(zip(node.inputs, split.operands, strict=True))
                if missing := [(x, at) for x, at in pairs if at and (x, at) not in done]:
                    wanted += missing
                    continue
                parts = self._share(node, split, self._operands(node, pairs))
                for result, part in zip(node.outputs, parts, strict=True):
                    part.value.name = part.value.name or result.name
                    done[result, part.layout or rows] = part
        return done[value, layout]

    def _operands(self, node: Node, pairs: Sequence[tuple[Value, Layout | None]]) -> list[Part]:
        """A shape that is worked out anew for one row need not be known for all."""
        is_shaped = isinstance(node.op, _SHAPED)
        parts = [self.part(x, layout, node) for x, layout in pairs[: -1 if is_shaped else None]]
        return [*parts, Part(self.b.vector([]))] if is_shaped else parts

    def _at_hand(self, old: Value, layout: Layout, reader: Node) -> Part | None:
        """One row of a value whose operands need not be looked at."""
        node, whole = old.producer, self.parts.get(old)
        if whole and whole.layout:
            if whole.layout != layout:
                raise Refusal(reader).differs(old, layout)
            return whole
        if isinstance(node.op, ops.Input):
            raise Refusal(reader).needs_input(old, layout)
        self.b.origin = node.origin
        if whole and isinstance(node.op, _STATED):
            if not (part := repeated(self.b, whole.value, layout, self.count)):
                raise Refusal(reader).differs(old, layout)
            part.value.name = part.value.name or old.name
            return part
        if whole and isinstance(node.op, ops.Concat) and node.op.axis == layout.axis:
            copy = node.inputs[: len(node.inputs) // self.count]
            turns = layout.turns(old.shape[layout.axis], self.count)
            if copy * self.count == node.inputs and turns == 1:
                return Part(self.b.concat([self.parts[x].value for x in copy], layout.axis), layout)
        return None

    def _record(self, values: Sequence[Value], parts: Sequence[Part]) -> None:
        for old, part in zip(values, parts, strict=True):
            self.parts[old], layout = part, part.layout
            part.value.name = part.value.name or old.name
            sizes = zip(old.type.shape or (), part.value.type.shape or (), strict=False)
            for axis, (was, now) in enumerate(sizes):
                if layout and layout.axis == axis:
                    if isinstance(layout.run, Value):
                        self._lengths.setdefault(layout.run, now)
                elif (atom := dims.as_atom(was)) and not atom.args:
                    self._sizes.setdefault(atom, now)


def _reads_rows(node: Node, known: Mapping[int, Layout]) -> bool:
    """Whether formulas read an element of some row, or the length of the axis that holds them."""
    return isinstance(node.op, ops.Sizes) and any(
        source.operand in known
        and (not source.is_axis or source.index == known[source.operand].axis)
        for source in node.op.sources
    )
