"""Sequences and optionals."""

from __future__ import annotations

from onnx import helper

from frontend.export.draft import Wire
from frontend.export.spellings.common import made_by
from frontend.export.table import need, spells
from frontend.export.writer import Writer
from ir import Op, Value
from ir.ops.containers import optionals, sequences, splitting

_OPERATORS: dict[type[Op], str] = {
    sequences.SequenceLength: "SequenceLength",
    sequences.SequenceAt: "SequenceAt",
    sequences.SequenceErase: "SequenceErase",
    optionals.OptionalOf: "Optional",
    optionals.OptionalHas: "OptionalHasElement",
    optionals.OptionalGet: "OptionalGetElement",
}


def _node(w: Writer, operator: str, *operands: Value, **attributes: object) -> Wire:
    return w.step(operator, operands, [w.results[0].type], attributes)[0]


@spells(*_OPERATORS)
def plain(w: Writer, op: Op, *operands: Value) -> Wire:
    return _node(w, _OPERATORS[type(op)], *operands)


@spells(sequences.SequenceOf)
def sequence_of(w: Writer, op: sequences.SequenceOf, *items: Value) -> Wire:
    if items:
        return _node(w, "SequenceConstruct", *items)
    return _node(w, "SequenceEmpty", dtype=helper.np_dtype_to_tensor_dtype(op.dtype))


@spells(sequences.SequenceInsert)
def sequence_insert(w: Writer, op: Op, sequence: Value, item: Value, position: Value) -> Wire:
    appends = made_by(position, sequences.SequenceLength) == (sequence,)
    return _node(w, "SequenceInsert", sequence, item, *[position] * (not appends))


@spells(sequences.SequenceJoin)
def sequence_join(w: Writer, op: sequences.SequenceJoin, sequence: Value) -> Wire:
    return _node(w, "ConcatFromSequence", sequence, axis=op.axis, new_axis=int(op.stack))


@spells(splitting.Unstack, splitting.Chunk, splitting.Partition)
def split(w: Writer, op: splitting.Chunk, x: Value, *sizes: Value) -> Wire:
    need(w.carrier("SplitToSequence", x.dtype) == x.dtype)
    return _node(w, "SplitToSequence", x, *sizes, axis=op.axis, keepdims=None if sizes else 0)


@spells(optionals.OptionalEmpty)
def optional_empty(w: Writer, op: optionals.OptionalEmpty) -> Wire:
    return _node(w, "Optional", type=op.element)
