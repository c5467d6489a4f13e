"""What a writer knows of symbolic sizes: facts about them, and where a run can read them."""

from __future__ import annotations

from ir import Graph, Node, Value, ops
from ir.core import dims
from ir.core.dims import Condition, Facts, Size
from ir.core.types import Shape

_FUSION_BARRIERS = {ops.Broadcast, ops.Concat, ops.Reshape, ops.Resize, ops.Slice, ops.Transpose}
"""Runtimes make their operands in any case, so a Shape that reads one prevents no fusion."""


class KnownSizes:
    def __init__(self, parent: KnownSizes | None = None) -> None:
        self.facts: Facts = parent.facts.branch() if parent else Facts()
        self.written: dict[Size, Value] = {}
        """Each as a vector of one element."""
        self.axes: dict[Size, tuple[Value, int]] = {}
        """The latest tensor that has the size, and the axis."""
        self.shapes: dict[Shape, Value] = {}

    def enter(self, graph: Graph) -> None:
        for value in graph.inputs.values():
            for atom in filter(None, map(dims.as_atom, value.type.shape or ())):
                self.facts.declare(atom)
            if value.type.shape:
                self.shapes.setdefault(value.shape, value)
        for constraint in graph.constraints:
            self.facts.assume(constraint.condition)

    def note_operands(self, node: Node) -> None:
        if type(node.op) in _FUSION_BARRIERS:
            x = node.inputs[0]
            if x.type.shape and not isinstance(x.producer.op, ops.Dequantize):
                self.note(x, x.shape)

    def note(self, x: Value, shape: Shape) -> None:
        for axis, size in enumerate(shape):
            if not isinstance(size, int):
                self.axes[size] = x, axis
                self.shapes.setdefault(shape, x)

    def proves(self, condition: Condition) -> bool:
        return self.facts.decide(condition) is True

    def at_least(self, size: Size, least: Size) -> bool:
        return self.proves(dims.at_most(least, size))
