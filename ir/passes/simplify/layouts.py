"""The other layouts in which an op can work: with its axes in another order, or another shape."""

from __future__ import annotations

from collections.abc import Sequence, Set
from typing import Any, ClassVar, Protocol, Self

from attrs import evolve, frozen

from ir import ops
from ir.building.builder import Builder
from ir.core import dims
from ir.core.dims import Atom
from ir.core.graph import Node, Value
from ir.core.op import Op
from ir.core.types import Shape
from ir.ops.elementwise import Elementwise
from ir.ops.rules import with_rank

_ALONG_AN_AXIS = (ops.Concat, ops.Softmax, ops.LogSoftmax, ops.Cumulate)


class Layout(Protocol):
    """How a region's tensors would be laid out. ``move`` is the op that leads to and from it."""

    move: ClassVar[type[Op]]

    @staticmethod
    def suits(node: Node, inputs: Set[Atom]) -> bool:
        """Whether the node can work in any such layout. ``inputs`` has the inputs' symbols."""

    @staticmethod
    def joins(operand: Value, node: Node) -> bool:
        """Whether the operand is laid out as the node's result is."""

    @classmethod
    def beyond(cls, move: Node, enters: bool, inputs: Set[Atom]) -> Self | None:
        """That on the far side of a move into a region, or out of it."""

    def takes(self, operand: Value, node: Node) -> bool:
        """Whether an operand that is broadcast can be laid out to match."""

    def keeps(self, operand: Value, node: Node) -> bool:
        """Whether the operand serves as it is."""

    def emit(self, b: Builder, node: Node, operands: Sequence[Value]) -> Value:
        """The node's result: moved here, computed, and moved back."""


def _is_elementwise(node: Node) -> bool:
    return isinstance(node.op, Elementwise | ops.Cast) and node.op.is_built_in()


def _has_ranks(node: Node) -> bool:
    return all(value.type.shape is not None for value in (*node.inputs, *node.outputs))


@frozen
class Permuted:
    order: tuple[int, ...]

    move: ClassVar[type[Op]] = ops.Transpose

    @staticmethod
    def suits(node: Node, inputs: Set[Atom]) -> bool:
        match node.op:
            case ops.Reduce() | ops.Mean():
                return node.op.keepdims and node.op.axes is not None and _has_ranks(node)
            case ops.Pad() | ops.PadMode():
                return _has_ranks(node) and all(x.constant is not None for x in node.inputs[-2:])
        is_along_axes = isinstance(node.op, (*_ALONG_AN_AXIS, ops.Slice))
        return (is_along_axes or _is_elementwise(node)) and _has_ranks(node)

    @staticmethod
    def joins(operand: Value, node: Node) -> bool:
        return operand.rank == node.outputs[0].rank

    @classmethod
    def beyond(cls, move: Node, enters: bool, inputs: Set[Atom]) -> Self | None:
        assert isinstance(move.op, ops.Transpose)
        return cls(_inverse(move.op.order) if enters else move.op.order)

    def takes(self, operand: Value, node: Node) -> bool:
        return len(self.order) == node.outputs[0].rank

    def keeps(self, operand: Value, node: Node) -> bool:
        return _is_elementwise(node) and _is_number(operand, node)

    def emit(self, b: Builder, node: Node, operands: Sequence[Value]) -> Value:
        op: Any = node.op
        back, operands = _inverse(self.order), list(operands)
        for place, old in enumerate(node.inputs):
            x = operands[place]
            if place in op.size_operands and not isinstance(op, ops.Slice):
                operands[place] = b.vector(b.sizes(x)[axis] for axis in self.order)
            elif place < len(tensors_of(node)) and not self.keeps(old, node):
                operands[place] = b.transpose(
                    b.reshape(x, with_rank(x.shape, len(back))), self.order
                )
        if isinstance(op, _ALONG_AN_AXIS):
            op = evolve(op, axis=back[op.axis])
        elif isinstance(op, ops.Slice):
            op = evolve(op, axes=tuple(back[axis] for axis in op.axes))
        elif isinstance(op, ops.Reduce | ops.Mean):
            op = evolve(op, axes=tuple(sorted(back[axis] for axis in op.axes or ())))
        return b.transpose(b.emit(op, *operands), back)


def _inverse(order: Sequence[int]) -> tuple[int, ...]:
    return tuple(map(order.index, range(len(order))))


def _is_number(operand: Value, node: Node) -> bool:
    return operand.tensor.static_size == 1 and operand.rank < node.outputs[0].rank


def tensors_of(node: Node) -> Sequence[Value]:
    """The operands that have a layout."""
    return node.inputs[:1] if node.op.size_operands else node.inputs


@frozen
class Reshaped:
    shape: Shape

    move: ClassVar[type[Op]] = ops.Reshape

    @staticmethod
    def suits(node: Node, inputs: Set[Atom]) -> bool:
        if not _is_elementwise(node) or not _has_ranks(node):
            return False
        shape = node.outputs[0].shape
        others = [x for x in node.inputs if x.shape != shape]
        has_whole = len(others) < len(node.inputs)
        return has_whole and all(map(_is_row, others)) and _follows_from(inputs, shape)

    @staticmethod
    def joins(operand: Value, node: Node) -> bool:
        return operand.shape == node.outputs[0].shape

    @classmethod
    def beyond(cls, move: Node, enters: bool, inputs: Set[Atom]) -> Self | None:
        shape = (move.inputs if enters else move.outputs)[0].type.shape
        return cls(shape) if shape is not None and _follows_from(inputs, shape) else None

    def takes(self, operand: Value, node: Node) -> bool:
        has_all = dims.product(self.shape) == dims.product(node.outputs[0].shape)
        return has_all and (self.joins(operand, node) or self.keeps(operand, node))

    def keeps(self, operand: Value, node: Node) -> bool:
        shape = node.outputs[0].shape
        if operand.shape == shape or not _is_row(operand) or operand.rank > len(self.shape):
            return False
        return operand.shape[-1:] in ((), (1,)) or shape[-1:] == self.shape[-1:]

    def emit(self, b: Builder, node: Node, operands: Sequence[Value]) -> Value:
        pairs = zip(node.inputs, operands, strict=True)
        moved = (x if self.keeps(old, node) else b.reshape(x, self.shape) for old, x in pairs)
        return b.reshape(b.emit(node.op, *moved), node.outputs[0].shape)


def _is_row(x: Value) -> bool:
    return all(size == 1 for size in x.shape[:-1])


def _follows_from(inputs: Set[Atom], shape: Shape) -> bool:
    """Only the inputs' symbols are the same in the next graph."""
    return all(dims.variables_of(size) <= inputs for size in shape)


LAYOUTS: tuple[type[Layout], ...] = (Permuted, Reshaped)
