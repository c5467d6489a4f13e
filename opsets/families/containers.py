"""Sequences and optionals."""

from __future__ import annotations

import warnings

from ir import Builder, OptionalType, SequenceType, Value
from ir.core import dims
from ir.core.dtypes import FLOAT32, INT64
from ir.ops.containers.optionals import OptionalEmpty, OptionalGet, OptionalHas, OptionalOf
from ir.ops.containers.sequences import (
    SequenceAt,
    SequenceErase,
    SequenceInsert,
    SequenceJoin,
    SequenceOf,
    append,
    length_of,
    sequence_type,
)
from ir.ops.containers.splitting import Chunk, Partition, Unstack
from ir.ops.control import collect
from opsets import Node, translates
from opsets.common import constant_integers
from opsets.errors import InvalidModelError

_AXIS_IS_KEPT = (
    "keepdims=0 is ignored because split is given, as the spec says. onnxruntime drops the axis, "
    "which PyTorch's unbind relies on; remove the split input to get that."
)


@translates("SequenceEmpty", 11)
def sequence_empty(b: Builder, node: Node) -> Value:
    return b.emit(SequenceOf(node.dtype("dtype", FLOAT32)))


@translates("SequenceConstruct", 11)
def sequence_construct(b: Builder, node: Node) -> Value:
    return b.emit(SequenceOf(node.input(0).dtype), *node.inputs)


@translates("SequenceLength", 11)
def sequence_length(b: Builder, node: Node) -> Value:
    return length_of(b, *node.inputs)


@translates("SequenceAt", 11)
def sequence_at(b: Builder, node: Node) -> Value:
    sequence, position = node.inputs
    return b.emit(SequenceAt(), sequence, b.reshape(position, []))


@translates("SequenceInsert", 11)
def sequence_insert(b: Builder, node: Node) -> Value:
    if (position := node.optional("position")) is None:
        return append(b, *node.inputs)
    return b.emit(SequenceInsert(), *node.inputs, b.reshape(position, []))


@translates("SequenceErase", 11)
def sequence_erase(b: Builder, node: Node) -> Value:
    position = node.optional("position") or b.scalar(-1)
    return b.emit(SequenceErase(), *node.inputs, b.reshape(position, []))


@translates("SplitToSequence", 11, 24)
def split_to_sequence(b: Builder, node: Node) -> Value:
    (x,) = node.inputs
    axis, keepdims = node.axis(x.rank), node.flag("keepdims")
    if (split := node.optional("split")) is not None:
        if not keepdims and not split.rank and constant_integers(split) == (1,):
            warnings.warn(f"{b.origin}: {_AXIS_IS_KEPT}", stacklevel=1)
        return b.emit(Partition(axis) if split.rank else Chunk(axis), x, b.cast(split, INT64))
    return b.emit(Chunk(axis), x, b.scalar(1)) if keepdims else b.emit(Unstack(axis), x)


@translates("ConcatFromSequence", 11)
def concat_from_sequence(b: Builder, node: Node) -> Value:
    (sequence,) = node.inputs
    stack, shape = node.flag("new_axis"), sequence_type(sequence).element.shape
    axis = node.integer("axis") if shape is None else node.axis(len(shape) + stack)
    return b.emit(SequenceJoin(axis, stack), sequence)


@translates("SequenceMap", 17)
def sequence_map(b: Builder, node: Node) -> list[Value]:
    body, inputs = node.graph("body"), node.inputs
    count, *others = (length_of(b, x) for x in inputs if isinstance(x.type, SequenceType))
    for other in others:
        b.require(dims.equal(b.size(count), b.size(other)), "the sequences must be equally long")

    def step(inner: Builder, at: Value) -> list[Value]:
        def item(x: Value) -> Value:
            return inner.emit(SequenceAt(), x, at) if isinstance(x.type, SequenceType) else x

        return body(inner, list(map(item, inputs)))

    return collect(b, step, count)


@translates("Optional", 15, 28)
def optional(b: Builder, node: Node) -> Value:
    element = node.optional("input")
    declared = node.type("type") if node.has("type") else None
    if element is not None:
        return b.emit(OptionalOf(), element)
    if declared is None:
        raise InvalidModelError("it needs either an input or the attribute 'type'")
    return b.emit(OptionalEmpty(declared))


@translates("OptionalHasElement", 15, 18, 28)
def optional_has_element(b: Builder, node: Node) -> Value:
    x = node.optional("input")
    if x is not None and isinstance(x.type, OptionalType):
        return b.emit(OptionalHas(), x)
    return b.constant(x is not None)


@translates("OptionalGetElement", 15, 18, 28)
def optional_get_element(b: Builder, node: Node) -> Value:
    (x,) = node.inputs
    return b.emit(OptionalGet(), x) if isinstance(x.type, OptionalType) else x
