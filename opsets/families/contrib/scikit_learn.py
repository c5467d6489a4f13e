"""What skl2onnx takes from this domain: the tokens of a text, and distances to neighbours."""

from __future__ import annotations

from ir import Builder, Value
from ir.core import dims
from ir.core.combiner import SUM
from ir.core.dtypes import INT64, STRING
from ir.ops.distances import SquaredDistances
from ir.ops.rules import require_rank
from ir.ops.tokens import Tokenize
from opsets import Node
from opsets.common import positive
from opsets.errors import InvalidModelError, UnsupportedError
from opsets.families.contrib.reading import REALS, contrib, typed

_START_OF_TEXT, _END_OF_TEXT = "\x02", "\x03"


@contrib("CDist")
def distances(b: Builder, node: Node) -> Value:
    if (metric := node.text("metric", "sqeuclidean")) not in ("sqeuclidean", "euclidean"):
        raise UnsupportedError(f"the metric {metric!r} is not supported, only the Euclidean ones")
    squares = b.emit(SquaredDistances(), typed(node, 0, REALS), node.input(1))
    return b.sqrt(squares) if metric == "euclidean" else squares


@contrib("Tokenizer")
def tokenizer(b: Builder, node: Node) -> Value:
    x = typed(node, 0, [STRING])
    require_rank(x, "the input", 1, 2)
    tokens = b.emit(_tokenize(node), x)
    tokens = _marked(b, tokens) if node.flag("mark") else tokens
    return b.select(b.eq(tokens, _text(b, "")), _text(b, node.text("pad_value")), tokens)


def _tokenize(node: Node) -> Tokenize:
    pattern, separators = node.text("tokenexp", ""), node.texts("separators", ())
    shortest = positive(node, "mincharnum")
    if bool(pattern) == bool(separators):
        raise InvalidModelError("exactly one of 'tokenexp' and 'separators' must be given")
    if pattern == "." or separators == ("",):  # every character, even a line break
        return Tokenize(("(?s).",), False, shortest)
    return Tokenize(separators or (pattern,), bool(separators), shortest)


def _marked(b: Builder, tokens: Value) -> Value:
    """If no string has a token, there are no marks either."""
    *leading, width = tokens.shape
    counts = b.reduce(SUM, b.cast(b.ne(tokens, _text(b, "")), INT64), [-1], keepdims=True)
    margins = [0] * len(leading) + [dims.minimum(width, 1)]
    padded = b.pad(tokens, margins, margins, _text(b, ""))
    places = b.iota(padded.shape[-1])
    ended = b.select(b.eq(places, b.add(counts, 1)), _text(b, _END_OF_TEXT), padded)
    return b.select(b.eq(places, 0), _text(b, _START_OF_TEXT), ended)


def _text(b: Builder, text: str) -> Value:
    return b.constant(text, STRING)
