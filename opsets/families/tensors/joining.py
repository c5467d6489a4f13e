"""Concat and Split."""

from __future__ import annotations

from collections.abc import Sequence

from ir import Builder, Value, dims
from ir.dims import Size
from opsets import Node, translates
from opsets.errors import InvalidModelError
from opsets.families.tensors.operands import exactly, with_known_rank


@translates("Concat", 1, 4, 11, 13)
def concat(b: Builder, node: Node) -> Value:
    rank = next((part.rank for part in node.inputs if part.type.shape is not None), None)
    return b.concat([with_known_rank(b, x, rank) for x in node.inputs], node.integer("axis", 1))


@translates("Split", 1, 2, 11, 13)
def split_1(b: Builder, node: Node) -> list[Value]:
    x = node.input(0)
    axis, count = node.axis(x.rank, default=0), node.output_count
    lengths = _given_lengths(b, node)
    if lengths is None:
        lengths = [x.shape[axis] // count] * count
    return _split(b, x, axis, lengths)


@translates("Split", 18)
def split_18(b: Builder, node: Node) -> list[Value]:
    """With num_outputs the parts need not be equal: the last takes what is left."""
    x = node.input(0)
    axis, count = node.axis(x.rank), node.output_count
    lengths = _given_lengths(b, node)
    if (lengths is None) != node.has("num_outputs"):
        raise InvalidModelError("it must have exactly one of input 'split' and 'num_outputs'")
    if lengths is None:
        if (asked := node.integer("num_outputs")) != count:
            raise InvalidModelError(f"num_outputs is {asked}, but it has {count} outputs")
        part = dims.ceil_div(x.shape[axis], count)
        lengths = [*[part] * (count - 1), x.shape[axis] - part * (count - 1)]
        reason = f"axis {axis} of {x.type} cannot be split into {count} parts of size {part}"
        b.require(dims.at_most(0, lengths[-1]), reason)
    return _split(b, x, axis, lengths)


def _given_lengths(b: Builder, node: Node) -> Sequence[Size] | None:
    operand, listed = node.optional("split"), node.integers("split", ())
    if operand is None or operand.tensor.static_size == 0:
        operand = b.vector(listed) if listed else None
    return None if operand is None else exactly(b, operand, node.output_count, "'split'")


def _split(b: Builder, x: Value, axis: int, lengths: Sequence[Size]) -> list[Value]:
    reason = f"parts of sizes {list(lengths)} must add up to axis {axis} of {x.type}"
    b.require(dims.equal(dims.total(lengths), x.shape[axis]), reason)
    return b.split(x, axis, lengths)
