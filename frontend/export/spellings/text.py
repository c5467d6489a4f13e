"""Strings, and image files."""

from __future__ import annotations

from frontend.export.emitter import MICROSOFT
from frontend.export.spellings.common import as_vector, joined, reshaped, shape_of
from frontend.export.table import need, spells
from frontend.export.writer import Writer
from ir import Op, Value, ops
from ir.core.dtypes import BOOL, INT64, STRING

_LOCALES = {ops.Alphabet.UNICODE: None, ops.Alphabet.ASCII: "C", ops.Alphabet.TURKIC: "tr_TR.UTF-8"}


@spells(ops.StringSplit)
def split(w: Writer, op: ops.StringSplit, x: Value) -> tuple[Value, ...]:
    return w.several("StringSplit", [x], [STRING, INT64], delimiter=op.delimiter, maxsplit=op.limit)


@spells(ops.RegexMatch)
def regex_match(w: Writer, op: ops.RegexMatch, x: Value) -> Value:
    return w("RegexFullMatch", x, pattern=op.pattern, to=BOOL)


@spells(ops.StringCase)
def change_case(w: Writer, op: ops.StringCase, x: Value) -> Value:
    """StringNormalizer takes a vector, which must not be empty: it gets a spare word."""
    words = w("Concat", as_vector(w, x), w.constant(["a"], STRING), axis=0)
    action, locale = "UPPER" if op.upper else "LOWER", _LOCALES[op.alphabet]
    changed = w(
        "StringNormalizer", words, case_change_action=action, is_case_sensitive=1, locale=locale
    )
    return reshaped(w, w("Slice", changed, [0], [-1]), shape_of(w, x))


@spells(ops.Tokenize)
def tokenize(w: Writer, op: ops.Tokenize, x: Value) -> Value:
    need(x.rank > 0 and (op.separators or len(op.patterns) == 1))
    cuts = {"separators": op.patterns} if op.separators else {"tokenexp": op.patterns[0]}
    attributes = {"mark": 0, "pad_value": "", "mincharnum": op.shortest, **cuts}
    if x.rank <= 2:
        return w.step("Tokenizer", [x], [STRING], attributes, MICROSOFT)[0]
    (rows,) = w.step("Tokenizer", [as_vector(w, x)], [STRING], attributes, MICROSOFT)
    return reshaped(
        w, rows, joined(w, [shape_of(w, x), w("Gather", w("Shape", rows, to=INT64), [1])])
    )


@spells(ops.ParseNumber, ops.FormatNumber)
def text_cast(w: Writer, op: Op, x: Value) -> Value:
    return w.cast(x, w.results[0].dtype)


@spells(ops.DecodeImage)
def decode_image(w: Writer, op: ops.DecodeImage, file: Value) -> Value:
    return w("ImageDecoder", file, pixel_format="Grayscale" if op.gray else "RGB")
