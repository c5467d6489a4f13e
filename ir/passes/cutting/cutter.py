"""Making a graph of the nodes between some values and others."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Set

from attrs import define, field

from ir.building.builder import Builder
from ir.building.stand_ins import builder_for
from ir.building.symbols import facts_about
from ir.core import dims
from ir.core.dims import Size
from ir.core.errors import TransformError, TypingError
from ir.core.graph import Graph, Node, Value
from ir.core.op import Input
from ir.ops import Sizes
from ir.passes.cutting.sizes import SizesAtCut
from ir.passes.rewriter import Rewriter, declare_input

Boundary = Callable[[Value], str | None]
"""The name of a value at which the cut must stop, else None."""


@define
class Region:
    inputs: dict[str, Value]
    nodes: set[Node] = field(factory=set)
    values: set[Value] = field(factory=set)
    """The inputs, and the results of the nodes."""


def data_operands(node: Node) -> Iterable[Value]:
    """The operands of which more than the shape is read."""
    if isinstance(node.op, Sizes):
        return [node.inputs[source.operand] for source in node.op.sources if not source.is_axis]
    return node.inputs


class Cutter:
    """Each cut takes time in proportion to its own size."""

    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self._order = {node: index for index, node in enumerate(graph.nodes)}
        self._facts = facts_about(graph.inputs.values())
        for constraint in graph.constraints:
            self._facts.assume(constraint.condition)

    def region(
        self, inputs: Mapping[str, Value], wanted: Iterable[Value | Node], boundary: Boundary
    ) -> Region:
        """What ``wanted`` needs. A shape is needed only if the inputs' shapes do not tell it."""
        region = Region(dict(inputs), values=set(inputs.values()))
        unseen = list(wanted)
        while unseen:
            while unseen:
                item = unseen.pop()
                if isinstance(item, Value) and item in region.values:
                    continue
                if isinstance(item, Value) and (name := boundary(item)) is not None:
                    region.inputs[name] = item
                    region.values.add(item)
                elif (
                    node := item.producer if isinstance(item, Value) else item
                ) not in region.nodes:
                    region.nodes.add(node)
                    region.values.update(node.outputs)
                    unseen += data_operands(node)
            sizes = SizesAtCut(region.inputs, self._facts)
            for node in self._sorted(n for n in region.nodes if isinstance(n.op, Sizes)):
                if None in _restated(node, sizes, region.values):
                    unseen += [x for x in node.inputs if x not in region.values][:1]
                    break
        return region

    def cut(self, region: Region, outputs: Mapping[str, Value]) -> Graph:
        b, sizes = builder_for(self._graph), SizesAtCut(region.inputs, self._facts)
        new = {
            value: declare_input(b, name, value, value.type)
            if isinstance(value.producer.op, Input)
            else b.input(name, sizes.type_of(value))
            for name, value in region.inputs.items()
        }
        try:
            self._constrain(b, sizes)
            for node in self._sorted(region.nodes):
                b.origin = node.origin
                if isinstance(node.op, Sizes):
                    results = [_emit_sizes(b, node, _restated(node, sizes, region.values), new)]
                else:
                    results = list(Rewriter().emit(b, node.op, [new[x] for x in node.inputs]))
                for old, value in zip(node.outputs, results, strict=True):
                    value.name = value.name or old.name
                    new.setdefault(old, value)
        except TypingError as error:
            raise TransformError(f"{b.origin or 'the cut'}: {error.message}", error.hint) from error
        return b.finish({name: new[x] for name, x in outputs.items()}, self._graph.metadata)

    def _constrain(self, b: Builder, sizes: SizesAtCut) -> None:
        for formula, symbol in sizes.symbols.items():
            if (said := sizes.restate(formula)) is not None:
                b.require(dims.equal(symbol, said), f"it stands for {formula}")
        for constraint in self._graph.constraints:
            condition = constraint.condition
            if condition.variables <= sizes.plain:
                b.origin = constraint.origin
                b.require(condition, constraint.reason)

    def _sorted(self, nodes: Iterable[Node]) -> list[Node]:
        return sorted(nodes, key=self._order.__getitem__)


def _restated(node: Node, sizes: SizesAtCut, at_hand: Set[Value]) -> list[Size | None]:
    assert isinstance(node.op, Sizes)
    known = {s.variable for s in node.op.sources if node.inputs[s.operand] in at_hand}
    return [sizes.restate(formula, known) for formula in node.op.formulas]


def _emit_sizes(
    b: Builder, node: Node, formulas: Iterable[Size | None], new: Mapping[Value, Value]
) -> Value:
    assert isinstance(node.op, Sizes)
    values = {
        source.variable: (operand.shape if source.is_axis else b.formulas(operand))[source.index]
        for source in node.op.sources
        if (operand := new.get(node.inputs[source.operand]))
    }
    said = [dims.substitute(formula, values) for formula in formulas if formula is not None]
    return b.from_sizes(said, node.op.shape, node.op.dtype)
