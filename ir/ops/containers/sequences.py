"""The primitives on sequences. A position is an integer scalar; a negative one counts from the end.

A sequence whose items are known while building is not made unless it is needed whole.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial, reduce
from typing import Any

import numpy as np
from attrs import frozen

from ir.core import dims
from ir.core.axes import normalize_axis
from ir.core.dims import Size
from ir.core.dtypes import INDICES, INT64, Array, DType
from ir.core.emitter import Emitter
from ir.core.errors import EvaluationError, TypingError
from ir.core.graph import Value
from ir.core.op import Composite, Op
from ir.core.types import RankCase, SequenceType, Shape, TensorType, Type
from ir.ops.containers.prefix import Prefix
from ir.ops.joining import cases_of, join
from ir.ops.rules import common_dtype, replaced, require_shape

_MOST_ITEMS = 64
"""A longer sequence is not followed item by item, which would take quadratic time."""


class Pieces(Composite):
    """A sequence of the pieces of a tensor, any of which can be cut out alone."""

    def piece(self, b: Emitter, position: Size, *operands: Any, **_: Any) -> Value:
        """The item at a position that is in range and not negative."""
        raise NotImplementedError


def sequence_type(value: Value) -> SequenceType:
    if not isinstance(value.type, SequenceType):
        raise TypingError(f"{value.type} is given where a sequence is needed")
    return value.type


def _known_items(b: Emitter, sequence: Value) -> list[Value] | None:
    node, length = sequence.producer, sequence_type(sequence).length
    if not isinstance(length, int) or length > _MOST_ITEMS:
        return None
    if isinstance(node.op, Pieces):
        return [node.op.piece(b, position, *node.inputs) for position in range(length)]
    return list(node.inputs) if isinstance(node.op, SequenceOf) else None


def _known_index(sequence: Value, position: Value, spare: int = 0) -> int | None:
    """The position counted from the front, if it is known now and is in range."""
    length = sequence_type(sequence).length
    if position.constant is None or not isinstance(length, int):
        return None
    index = int(position.constant)
    return (index + length if index < 0 else index) if -length <= index < length + spare else None


def _require_position(b: Emitter, sequence: Value, position: Value, spare: int = 0) -> None:
    """``spare`` is 1 where the position after the last item is allowed too."""
    common_dtype(position, among=INDICES)
    require_shape(b, position.shape, (), "the position")
    if position.constant is not None:
        _require_in_range(b, int(position.constant), sequence_type(sequence).length, spare)


def _require_in_range(b: Emitter, index: Size, length: Size, spare: int = 0) -> None:
    if b.knows(length):
        reason = _out_of_range(index, length)
        b.require(dims.at_most(-length, index), reason)
        b.require(dims.less(index, length + spare), reason)


def _index(items: Sequence[Any], position: Array, spare: int = 0) -> int:
    index, length = int(position), len(items)
    if not -length <= index < length + spare:
        raise EvaluationError(_out_of_range(index, length))
    return index + length if index < 0 else index


def _out_of_range(index: Size, length: Size) -> str:
    return f"position {index} is out of range for a sequence of length {length}"


@frozen
class SequenceOf(Op):
    """The operands, which may be none, as a sequence of tensors of ``dtype``."""

    dtype: DType

    def infer(self, b: Emitter, *items: Value) -> Type:
        if not items:
            return SequenceType(TensorType(self.dtype, None), 0)
        common_dtype(*items, among=[self.dtype])
        element = reduce(partial(join, what="an item"), (item.type for item in items))
        return SequenceType(element, len(items))

    def evaluate(self, *items: Array) -> list[Array]:
        return list(items)


class SequenceLength(Op):
    """How many items a sequence has, as an int64 scalar."""

    def infer(self, b: Emitter, sequence: Value) -> Type:
        sequence_type(sequence)
        return TensorType(INT64, ())

    def evaluate(self, items: Sequence[Any]) -> int:
        return len(items)

    def simplify(self, b: Emitter, sequence: Value) -> Value | None:
        length = sequence_type(sequence).length
        return b.scalar(length) if b.knows(length) else None


class SequenceAt(Op):
    """The item at ``position``, an int32 or int64 scalar.

    A negative position counts from the end, and one out of range is an error.
    """

    def infer(self, b: Emitter, sequence: Value, position: Value) -> Type:
        _require_position(b, sequence, position)
        return sequence_type(sequence).element

    def evaluate(self, items: Sequence[Any], position: Array) -> Any:
        return items[_index(items, position)]

    def simplify(self, b: Emitter, sequence: Value, position: Value) -> Value | None:
        node, length = sequence.producer, sequence_type(sequence).length
        if isinstance(node.op, Pieces) and b.knows(length):
            index = b.size(position)
            if b.decide(dims.less(index, length)) is False or b.decide(dims.less(index, -length)):
                return None
            _require_in_range(b, index, length)
            return node.op.piece(b, b.simplify(dims.from_end(index, length)), *node.inputs)
        known = _known_index(sequence, position)
        return node.inputs[known] if isinstance(node.op, SequenceOf) and known is not None else None


class SequenceInsert(Op):
    """A new sequence with ``item`` put before ``position``, which may be the length.

    Otherwise the position is as in ``sequence_at``.
    """

    def infer(self, b: Emitter, sequence: Value, item: Value, position: Value) -> Type:
        _require_position(b, sequence, position, spare=1)
        old = sequence_type(sequence)
        element = join(old.element, item.type, "an item")
        return SequenceType(item.type if old.length == 0 else element, old.length + 1)

    def evaluate(self, items: Sequence[Any], item: Any, position: Array) -> Sequence[Any]:
        index = _index(items, position, spare=1)
        if index == len(items):
            return Prefix.appended(items, item)
        return [*items[:index], item, *items[index:]]

    def simplify(self, b: Emitter, sequence: Value, item: Value, position: Value) -> Value | None:
        index = _known_index(sequence, position, spare=1)
        if index is None or (items := _known_items(b, sequence)) is None:
            return None
        return b.emit(SequenceOf(sequence.dtype), *items[:index], item, *items[index:])


class SequenceErase(Op):
    """A new sequence without the item at ``position``, which is as in ``sequence_at``."""

    def infer(self, b: Emitter, sequence: Value, position: Value) -> Type:
        _require_position(b, sequence, position)
        old = sequence_type(sequence)
        return SequenceType(old.element, 0 if old.length == 0 else old.length - 1)

    def evaluate(self, items: Sequence[Any], position: Array) -> list[Any]:
        return list(replaced(items, _index(items, position)))

    def simplify(self, b: Emitter, sequence: Value, position: Value) -> Value | None:
        index = _known_index(sequence, position)
        if index is None or (items := _known_items(b, sequence)) is None:
            return None
        return b.emit(SequenceOf(sequence.dtype), *replaced(items, index))


@frozen
class SequenceJoin(Op):
    """Concatenate the items, of which there must be some, along ``axis``; or ``stack`` them there.

    The axis is negative only where the items' rank is unknown.
    """

    axis: int
    stack: bool = False

    def infer(self, b: Emitter, sequence: Value) -> Type:
        type = sequence_type(sequence)
        shape, axis = type.element.shape, self.axis
        if type.length == 0:
            b.require(dims.less(0, 0), _NOTHING_TO_JOIN)
        if shape is not None:
            normalize_axis(axis, len(shape) + self.stack)
            return TensorType(type.dtype, self._joined(shape, type.length))
        cases = [
            RankCase(case.truth, self._joined(case.shape, type.length))
            for case in cases_of(type.element)
            if max(axis, -1 - axis) < len(case.shape) + self.stack
        ]
        return TensorType(type.dtype, None, tuple(cases))

    def _joined(self, shape: Shape, length: Size) -> Shape:
        axis = self.axis % (len(shape) + self.stack)
        if self.stack:
            return (*shape[:axis], length, *shape[axis:])
        return replaced(shape, axis, length * shape[axis])

    def evaluate(self, items: Sequence[Array]) -> Array:
        if not items:
            raise EvaluationError(_NOTHING_TO_JOIN)
        arrays = list(items)
        return np.stack(arrays, self.axis) if self.stack else np.concatenate(arrays, self.axis)

    def simplify(self, b: Emitter, sequence: Value) -> Value | None:
        shape = sequence_type(sequence).element.shape
        if self.axis < 0 and shape is not None:  # a pass has found the rank since
            return b.emit(SequenceJoin(self.axis + len(shape) + self.stack, self.stack), sequence)
        items = _known_items(b, sequence)
        if not items or any(item.type.shape is None for item in items):
            return None
        return b.stack(items, self.axis) if self.stack else b.concat(items, self.axis)


_NOTHING_TO_JOIN = "an empty sequence cannot be joined into a tensor"


def length_of(b: Emitter, sequence: Value) -> Value:
    return b.emit(SequenceLength(), sequence)


def append(b: Emitter, sequence: Value, item: Value) -> Value:
    return b.emit(SequenceInsert(), sequence, item, length_of(b, sequence))
