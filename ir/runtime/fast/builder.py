"""What the rules for speed build with."""

from __future__ import annotations

from ir.building.builder import Builder
from ir.core.dtypes import FLOAT32, FLOAT64
from ir.core.graph import Node, Value
from ir.core.op import Op
from ir.core.types import Type
from ir.runtime.fast.memory import gives_channels_last
from ir.runtime.hoisting import Hoisting

SMALL = 4096
"""Below this many elements the cost of a NumPy call outweighs what a rewrite saves."""


def is_small(value: Value) -> bool:
    size = value.tensor.static_size
    return size is not None and size < SMALL


def is_large_float(value: Value) -> bool:
    """Whether it is a tensor of known rank that NumPy computes on directly, and may be large."""
    return value.dtype in (FLOAT32, FLOAT64) and bool(value.type.shape) and not is_small(value)


class PlanBuilder(Builder):
    """Is told each type, since to derive them all again would delay the first run."""

    def __init__(self, name: str) -> None:
        super().__init__(name)
        self.hoisting = Hoisting(views=True)
        self.is_fixed = self.hoisting.is_fixed
        self.channels_last: set[Value] = set()
        """The values that are expected to lie so. Only speed depends on it."""

    def require(self, condition: object, reason: str = "") -> None:
        """The feeds are checked against the graph as it was."""

    @staticmethod
    def is_read_once(value: Value) -> bool:
        return len(value.users) + value.is_output == 1

    def keep(self, node: Node) -> tuple[Value, ...]:
        self.hoisting.consider(node)
        if gives_channels_last(node, self.channels_last):
            self.channels_last.update(node.outputs)
        return self._add(node)

    def place(self, op: Op, *operands: Value, type: Type) -> Value:
        return self.keep(Node(op, operands, [type], self.origin))[0]

    def shared(self, op: Op, *operands: Value, type: Type) -> Value:
        """``place`` for an intermediate value, which is made once however many rules want it."""
        if (op, operands) not in self._emitted:
            self._emitted[op, operands] = (self.place(op, *operands, type=type),)
        return self._emitted[op, operands][0]

    def kept(self, op: Op, *weights: Value, type: Type) -> Value | None:
        """``shared``, provided that the result can be made on the first run and kept."""
        if not all(map(self.is_fixed, weights)):
            return None
        result = self.shared(op, *weights, type=type)
        return result if self.is_fixed(result) else None
