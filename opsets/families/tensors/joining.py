"""Concat and Split."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from ir import Builder, Value
from ir.core import dims
from ir.core.dims import Size
from opsets import Node, translates
from opsets.errors import InvalidModelError
from opsets.families.tensors.operands import exactly, of_one_rank
from opsets.families.tensors.unranked import along_shared_axis


@translates("Concat", 1, 4, 11, 13)
def concat(b: Builder, node: Node) -> Value:
    axis = node.integer("axis", 1)
    parts = of_one_rank(b, [x for x in node.inputs if not _adds_nothing(x, axis)] or node.inputs)
    return along_shared_axis(b, parts, axis, lambda parts, axis: [b.concat(parts, axis)])[0]


def _adds_nothing(x: Value, axis: int) -> bool:
    """Exporters start a cache from such a tensor, and do not mind its other sizes or its rank."""
    shape = x.type.shape or ()
    return shape == (0,) or (-len(shape) <= axis < len(shape) and shape[axis] == 0)


@translates("Split", 1, 2, 11, 13)
def split_1(b: Builder, node: Node) -> Sequence[Value]:
    lengths, count = _given_lengths(b, node), node.output_count
    return _split(b, node, lambda size: lengths or [size // count] * count)


@translates("Split", 18)
def split_18(b: Builder, node: Node) -> Sequence[Value]:
    lengths, count = _given_lengths(b, node), node.output_count
    if (lengths is None) != node.has("num_outputs"):
        raise InvalidModelError("it must have exactly one of input 'split' and 'num_outputs'")
    if (asked := node.integer("num_outputs", count)) != count:
        raise InvalidModelError(f"num_outputs is {asked}, but it has {count} outputs")
    return _split(b, node, lambda size: lengths or _last_takes_the_rest(b, size, count))


def _last_takes_the_rest(b: Builder, size: Size, count: int) -> list[Size]:
    part = dims.ceil_div(size, count)
    rest = size - part * (count - 1)
    b.require(dims.at_most(0, rest), f"{size} is too few for {count} parts of size {part}")
    return [*[part] * (count - 1), rest]


def _given_lengths(b: Builder, node: Node) -> Sequence[Size] | None:
    operand, listed = node.optional("split"), node.integers("split", ())
    if operand is None or operand.tensor.static_size == 0:
        operand = b.vector(listed) if listed else None
    return None if operand is None else exactly(b, operand, node.output_count, "'split'")


def _split(b: Builder, node: Node, divide: Callable[[Size], Sequence[Size]]) -> Sequence[Value]:
    def split(operands: Sequence[Value], axis: int) -> list[Value]:
        (x,) = operands
        lengths = divide(x.shape[axis])
        reason = f"parts of sizes {list(lengths)} must add up to {x.shape[axis]}"
        b.require(dims.equal(dims.total(lengths), x.shape[axis]), reason)
        return b.split(x, axis, lengths)

    return along_shared_axis(b, [node.input(0)], node.integer("axis", 0), split)
