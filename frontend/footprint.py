"""The bytes that a graph's activations take."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping

import ir
from ir.core import dims
from ir.core.dims import Size
from ir.passes.planning import highest


class UnsizedError(ir.Error):
    """A value's bytes have no bound."""


class Footprint:
    """At given sizes of the inputs, and with each size that data decides at its upper bound."""

    def __init__(self, graph: ir.Graph, sizes: Mapping[str, int]) -> None:
        self._sizes = sizes
        self._bounds = {
            atom: bound
            for name, bound in ir.upper_bounds(graph).items()
            for atom in dims.symbol(name).variables
        }

    def number(self, size: Size) -> int:
        top = highest(size, self._bounds)
        if top is None:
            raise UnsizedError(f"{size} has no upper bound")
        for name in sorted({atom.name for atom in dims.variables_of(top)} - self._sizes.keys()):
            raise UnsizedError(f"{name} is not given")
        return dims.evaluate(top, self._sizes)

    def bytes_of(self, values: Iterable[ir.Value]) -> int:
        return sum(self._bytes(value.type) for value in values if value.constant is None)

    def _bytes(self, type: ir.Type) -> int:
        if isinstance(type, ir.SequenceType):
            return self.number(type.length) * self._bytes(type.element)
        if isinstance(type, ir.OptionalType):
            return self._bytes(type.element)
        if type.shape is None or type.dtype.kind == "O":
            raise UnsizedError(f"a value is {type}")
        return self.number(dims.product(type.shape)) * type.dtype.itemsize

    def peak(self, graph: ir.Graph, is_nested: bool = False) -> int:
        """Nodes run in order, each result has a buffer of its own, and is freed after its last use.

        A subgraph's inputs are counted where they come from.
        """
        unread = Counter(value for node in graph.nodes for value in node.inputs)
        borrowed = set(graph.inputs.values()) if is_nested else set()
        held = peak = self.bytes_of(set(graph.inputs.values()) - borrowed)
        for node in graph.nodes:
            if not isinstance(node.op, ir.ops.Input):
                held += self.bytes_of(node.outputs)
                inner = max((self.peak(each, True) for each in node.op.subgraphs), default=0)
                peak = max(peak, held + inner)
                unread.subtract(node.inputs)
                touched = {*node.inputs, *node.outputs} - borrowed
                held -= self.bytes_of(x for x in touched if not unread[x] and not x.is_output)
        return peak
