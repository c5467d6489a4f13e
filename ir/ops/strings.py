"""Primitives on tensors of strings."""

from __future__ import annotations

import re
import string
from collections.abc import Callable
from enum import StrEnum
from typing import Any

import numpy as np
from attrs import frozen

from ir.core.dtypes import BOOL, INT64, STRING, Array
from ir.core.emitter import Emitter
from ir.core.graph import Value
from ir.core.op import Op
from ir.core.types import VARYING, TensorType, Type
from ir.ops.batching import batch_elementwise
from ir.ops.elementwise import Elementwise
from ir.ops.regex import compile_re2, utf8
from ir.ops.rules import common_dtype

# Python's own idea of white space also takes in the four separators from U+001C.
_SPACES = (
    string.whitespace
    + "\x85\xa0\u1680\u2028\u2029\u202f\u205f\u3000"
    + "".join(map(chr, range(0x2000, 0x200B)))
)
_SPACE_RUN = re.compile(f"[{_SPACES}]+")


def _each(function: Callable[[str], Any], x: Array) -> Array:
    return np.fromiter(map(function, x.ravel()), object, x.size).reshape(x.shape)


class StringConcat(Elementwise):
    """Each string of the first operand, followed by that of the second. The operands broadcast."""

    accepts, function = (STRING,), np.add


class Alphabet(StrEnum):
    """Which letters have a case, and how they pair up."""

    UNICODE = "unicode"
    ASCII = "ascii"
    TURKIC = "turkic"

    def __str__(self) -> str:
        return self.value


_TURKIC_UPPER = {"i": "\u0130"}
_TURKIC_LOWER = {"I": "\u0131"}


@frozen
class StringCase(Elementwise):
    """Strings in upper or lower case. Each character becomes one character, whatever is near it.

    ``alphabet`` says which letters have a case.
    """

    accepts = (STRING,)

    upper: bool
    alphabet: Alphabet = Alphabet.UNICODE

    def evaluate(self, x: Array) -> Array:
        return _each(lambda text: "".join(map(self._changed, text)), x)

    def _changed(self, letter: str) -> str:
        special = _TURKIC_UPPER if self.upper else _TURKIC_LOWER
        if self.alphabet is Alphabet.TURKIC and letter in special:
            return special[letter]
        if self.alphabet is Alphabet.ASCII and not letter.isascii():
            return letter
        if not self.upper:
            return letter.lower()[0]
        return next(form for form in (letter.upper(), letter.title(), letter) if len(form) == 1)


@frozen
class StringSplit(Op):
    """The parts of each string along a new last axis, padded with empty strings, and their counts.

    Splits at ``delimiter``, at most ``limit`` times. Without a delimiter it trims white space, and
    splits at each run of it. An empty string has no parts.
    """

    delimiter: str | None = None
    limit: int | None = None

    def infer(self, b: Emitter, x: Value) -> tuple[Type, Type]:
        common_dtype(x, among=[STRING])
        shape = x.tensor.shape
        parts = TensorType(STRING, None if shape is None else (*shape, VARYING))
        return parts, TensorType(INT64, shape)

    def evaluate(self, x: Array) -> tuple[Array, Array]:
        rows = list(map(self._parts, x.ravel()))
        counts = np.array(list(map(len, rows)), INT64)
        table = np.full((x.size, counts.max(initial=0)), "", STRING)
        for target, parts in zip(table, rows, strict=True):
            target[: len(parts)] = parts
        return table.reshape(*x.shape, table.shape[1]), counts.reshape(x.shape)

    def _parts(self, text: str) -> list[str]:
        text = text if self.delimiter else text.strip(_SPACES)
        if not text or self.limit == 0:
            return [text] if text else []
        if self.delimiter:
            return text.split(self.delimiter, self.limit or -1)
        return _SPACE_RUN.split(text, self.limit or 0)


@frozen
class RegexMatch(Op):
    """Whether the whole of each string matches ``pattern``, which is in RE2 syntax."""

    pattern: str

    def infer(self, b: Emitter, x: Value) -> Type:
        common_dtype(x, among=[STRING])
        compile_re2(self.pattern)
        return TensorType(BOOL, x.tensor.shape)

    def evaluate(self, x: Array) -> Array:
        expression = compile_re2(self.pattern)
        return _each(lambda text: expression.fullmatch(utf8(text)), x).astype(BOOL)

    batch = batch_elementwise
