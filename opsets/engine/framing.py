"""Finding the large tensors in a serialized model, so that protobuf need not copy them.

Each large ``raw_data`` is cut out, and a token takes its place. Protobuf parses what is left, and
so it alone decides what repeated and merged fields mean, and what is damaged.
"""

from __future__ import annotations

import os
from collections.abc import Mapping
from types import MappingProxyType
from typing import Any, TypeAlias, TypeVar

from google.protobuf.message import Message
from onnx import FunctionProto, GraphProto, ModelProto, TensorProto

from ir.core.dtypes import Array
from opsets.engine.external import tensors_in

Weights: TypeAlias = Mapping[bytes, Array]
"""The bytes that each token stands for."""

NO_WEIGHTS: Weights = MappingProxyType({})

LARGE = 1024
"""A field of fewer bytes is not looked into."""

_M = TypeVar("_M", bound=Message)
_Piece: TypeAlias = bytes | memoryview

_RAW_DATA = TensorProto.DESCRIPTOR.fields_by_name["raw_data"]
_VARINT, _DELIMITED = 0, 2
_FIXED_WIDTHS = {1: 8, 5: 4}
_HOLD_NODES = {kind.DESCRIPTOR for kind in (ModelProto, GraphProto, FunctionProto)}
_MOST_FIELDS = 128  # in any other message: each number of a long attribute is a field
_DEEPEST = 100  # protobuf's own limit


class _UnusualError(Exception):
    """Damage, or framing that no writer of ONNX uses. Protobuf gets such a message as it is."""


def cut_weights(data: memoryview, large: int = LARGE) -> tuple[_Piece, dict[bytes, slice]]:
    """The model with tokens for its weights, and where in ``data`` each token's bytes lie."""
    cutter = _Cutter(data, large)
    rest = cutter.message(ModelProto.DESCRIPTOR, 0, len(data), 0)
    return data if rest is None else rest, cutter.spans


def with_weights(message: _M, weights: Weights) -> _M:
    """A copy that holds its weights again."""
    whole = type(message)()
    whole.CopyFrom(message)
    for tensor in tensors_in(whole):
        if (raw := weights.get(tensor.raw_data)) is not None:
            tensor.raw_data = raw.tobytes()
    return whole


def are_equal(one: Message, other: Message, weights: Weights) -> bool:
    return one is other or with_weights(one, weights) == with_weights(other, weights)


class _Cutter:
    def __init__(self, data: memoryview, large: int) -> None:
        self.spans: dict[bytes, slice] = {}
        self._data, self._large = data, large
        self._mark = os.urandom(16)  # so that no model holds a token of its own

    def message(self, descriptor: Any, start: int, end: int, depth: int) -> bytes | None:
        """The message between two offsets, or None if there is nothing to cut from it."""
        pieces: list[_Piece] = []
        position = copied = start
        try:
            for _ in range(end if descriptor in _HOLD_NODES else _MOST_FIELDS):
                if position == end:
                    break
                tag, after_tag = self._varint(position, end, 5)
                content, position = self._content(tag & 7, after_tag, end)
                if tag & 7 != _DELIMITED or position - content < self._large:
                    continue
                field = descriptor.fields_by_number.get(tag >> 3)
                if (shorter := self._field(field, content, position, depth)) is not None:
                    pieces += self._data[copied:after_tag], _encoded(len(shorter)), shorter
                    copied = position
        except _UnusualError:
            pass
        return b"".join([*pieces, self._data[copied:end]]) if pieces else None

    def _field(self, field: Any, start: int, end: int, depth: int) -> bytes | None:
        if field is _RAW_DATA:
            token = self._mark + _encoded(len(self.spans))
            self.spans[token] = slice(start, end)
            return token
        if field and field.message_type and depth < _DEEPEST:
            return self.message(field.message_type, start, end, depth + 1)
        return None

    def _content(self, wire_type: int, position: int, end: int) -> tuple[int, int]:
        """Where the value that follows a tag starts and ends."""
        if wire_type == _DELIMITED:
            length, position = self._varint(position, end, 5)
        elif wire_type == _VARINT:
            length = self._varint(position, end, 10)[1] - position
        elif wire_type in _FIXED_WIDTHS:
            length = _FIXED_WIDTHS[wire_type]
        else:
            raise _UnusualError
        if position + length > end:
            raise _UnusualError
        return position, position + length

    def _varint(self, position: int, end: int, most_bytes: int) -> tuple[int, int]:
        """A number, and the offset after it."""
        number = shift = 0
        while position < end and shift < 7 * most_bytes:
            byte = self._data[position]
            number |= (byte & 0x7F) << shift
            position, shift = position + 1, shift + 7
            if byte < 0x80:
                return number, position
        raise _UnusualError


def _encoded(number: int) -> bytes:
    digits = bytearray()
    while number >= 0x80:
        digits.append(number & 0x7F | 0x80)
        number >>= 7
    return bytes([*digits, number])
