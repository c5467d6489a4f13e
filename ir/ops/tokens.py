"""Cutting strings into tokens by regular expressions."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
from attrs import frozen

from ir.core.dtypes import STRING, Array
from ir.core.emitter import Emitter
from ir.core.errors import EvaluationError
from ir.core.graph import Value
from ir.core.op import Op
from ir.core.types import VARYING, TensorType, Type
from ir.ops.regex import compile_re2, utf8
from ir.ops.rules import common_dtype


@frozen
class Tokenize(Op):
    """The tokens of each string along a new last axis, padded with empty strings.

    Each of the RE2 ``patterns`` in turn cuts up what the last one left. It keeps its leftmost
    longest matches or, if the patterns are ``separators``, what lies between them. No token has
    fewer than ``shortest`` characters. After a match that is too short to keep, or an empty
    separator, the search goes on one character past its start.
    """

    patterns: tuple[str, ...]
    separators: bool = False
    shortest: int = 1

    def infer(self, b: Emitter, x: Value) -> Type:
        for pattern in self.patterns:
            compile_re2(pattern)
        return TensorType(common_dtype(x, among=[STRING]), (*x.shape, VARYING))

    def evaluate(self, x: Array) -> Array:
        expressions = list(map(compile_re2, self.patterns))
        rows = [self._tokens(expressions, text) for text in x.ravel()]
        width = max(map(len, rows), default=0)
        padded = [row + [""] * (width - len(row)) for row in rows]
        return np.array(padded, STRING).reshape(*x.shape, width)

    def _tokens(self, expressions: list[Any], text: str) -> list[str]:
        tokens = [text]
        for expression in expressions:
            pieces = (piece for token in tokens for piece in self._cut(expression, utf8(token)))
            tokens = [piece for piece in pieces if len(piece) >= self.shortest]
        return tokens

    def _cut(self, expression: Any, text: bytes) -> Iterator[str]:
        start = searched = 0
        while searched < len(text) and (match := expression.search(text, searched)):
            begin, end = match.span()
            if begin == end and _character_from(text, begin) > begin:  # \B, inside a character
                searched = _character_from(text, begin)
                continue
            piece = _decode(text[start:begin] if self.separators else text[begin:end])
            yield piece
            taken = end > begin if self.separators else len(piece) >= max(self.shortest, 1)
            start = searched = end if taken else _character_from(text, begin + 1)
        if self.separators:
            yield _decode(text[start:])


def _character_from(text: bytes, position: int) -> int:
    """Where the first character starts that does so at ``position`` or later."""
    while position < len(text) and text[position] & 0xC0 == 0x80:
        position += 1
    return position


def _decode(piece: bytes) -> str:
    try:
        return piece.decode(errors="surrogatepass")
    except UnicodeDecodeError:
        raise EvaluationError(f"the pattern cuts a character in two, leaving {piece!r}") from None
