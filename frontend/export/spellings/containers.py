"""Sequences and optionals."""

from __future__ import annotations

from onnx import helper

from frontend.export.inspecting import made_by
from frontend.export.table import spells
from frontend.export.writer import Writer
from ir import Op, Value, ops

_OPERATORS: dict[type[Op], str] = {
    ops.SequenceLength: "SequenceLength",
    ops.SequenceAt: "SequenceAt",
    ops.SequenceErase: "SequenceErase",
    ops.OptionalOf: "Optional",
    ops.OptionalHas: "OptionalHasElement",
    ops.OptionalGet: "OptionalGetElement",
}


def _node(w: Writer, operator: str, *operands: Value, **attributes: object) -> Value:
    return w.step(operator, operands, [w.results[0].type], attributes)[0]


@spells(*_OPERATORS)
def plain(w: Writer, op: Op, *operands: Value) -> Value:
    return _node(w, _OPERATORS[type(op)], *operands)


@spells(ops.SequenceOf)
def sequence_of(w: Writer, op: ops.SequenceOf, *items: Value) -> Value:
    if items:
        return _node(w, "SequenceConstruct", *items)
    return _node(w, "SequenceEmpty", dtype=helper.np_dtype_to_tensor_dtype(op.dtype))


@spells(ops.SequenceInsert)
def sequence_insert(w: Writer, op: Op, sequence: Value, item: Value, position: Value) -> Value:
    appends = made_by(position, ops.SequenceLength) == (sequence,)
    return _node(w, "SequenceInsert", sequence, item, *[position] * (not appends))


@spells(ops.SequenceJoin)
def sequence_join(w: Writer, op: ops.SequenceJoin, sequence: Value) -> Value:
    return _node(w, "ConcatFromSequence", sequence, axis=op.axis, new_axis=int(op.stack))


@spells(ops.Unstack, ops.Chunk, ops.Partition)
def split(w: Writer, op: ops.Chunk, x: Value, *sizes: Value) -> Value:
    return _node(w, "SplitToSequence", x, *sizes, axis=op.axis, keepdims=None if sizes else 0)


@spells(ops.OptionalEmpty)
def optional_empty(w: Writer, op: ops.OptionalEmpty) -> Value:
    return _node(w, "Optional", type=op.element)
