"""Cutting strings into tokens by regular expressions."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
from attrs import frozen

from ir.core.dtypes import STRING, Array
from ir.core.emitter import Emitter
from ir.core.graph import Value
from ir.core.op import Op
from ir.core.types import VARYING, TensorType, Type
from ir.ops.re2 import compile_re2, find_longest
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
        rows = list(map(self._tokens, x.flat))
        width = max(map(len, rows), default=0)
        padded = [row + [""] * (width - len(row)) for row in rows]
        return np.array(padded, STRING).reshape(*x.shape, width)

    def _tokens(self, text: str) -> list[str]:
        tokens, cut = [text], _between if self.separators else self._matches
        for pattern in self.patterns:
            pieces = (piece for token in tokens for piece in cut(pattern, token))
            tokens = [piece for piece in pieces if len(piece) >= self.shortest]
        return tokens

    def _matches(self, pattern: str, text: str) -> Iterator[str]:
        start = 0
        while start < len(text) and (span := find_longest(pattern, text, start)):
            begin, end = span
            yield text[begin:end]
            start = end if end - begin >= self.shortest else begin + 1


def _between(pattern: str, text: str) -> Iterator[str]:
    start = 0
    while start < len(text) and (span := find_longest(pattern, text, start)):
        begin, end = span
        yield text[start:begin]
        start = max(end, begin + 1)
    yield text[start:]
