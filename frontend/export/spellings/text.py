"""Strings, and image files."""

from __future__ import annotations

from frontend.export.draft import Wire
from frontend.export.spellings.common import as_vector, joined, reshaped, shape_of
from frontend.export.table import need, spells
from frontend.export.writer import MICROSOFT, Writer
from ir import Op, Value
from ir.core.dtypes import BOOL, INT64, STRING
from ir.ops.image import DecodeImage
from ir.ops.strings import Alphabet, RegexMatch, StringCase, StringConcat, StringSplit
from ir.ops.text_casts import FormatNumber, ParseNumber
from ir.ops.tokens import Tokenize

_LOCALES = {Alphabet.UNICODE: None, Alphabet.ASCII: "C", Alphabet.TURKIC: "tr_TR.UTF-8"}


@spells(StringConcat)
def concat(w: Writer, op: Op, x: Value, y: Value) -> Wire:
    return w("StringConcat", x, y)


@spells(StringSplit)
def split(w: Writer, op: StringSplit, x: Value) -> tuple[Wire, ...]:
    return w.several("StringSplit", [x], [STRING, INT64], delimiter=op.delimiter, maxsplit=op.limit)


@spells(RegexMatch)
def regex_match(w: Writer, op: RegexMatch, x: Value) -> Wire:
    return w("RegexFullMatch", x, pattern=op.pattern, to=BOOL)


@spells(StringCase)
def change_case(w: Writer, op: StringCase, x: Value) -> Wire:
    """StringNormalizer takes a vector, which must not be empty: it gets a spare word."""
    words = w("Concat", as_vector(w, x), w.constant(["a"], STRING), axis=0)
    action, locale = "UPPER" if op.upper else "LOWER", _LOCALES[op.alphabet]
    changed = w(
        "StringNormalizer", words, case_change_action=action, is_case_sensitive=1, locale=locale
    )
    return reshaped(w, w("Slice", changed, [0], [-1]), shape_of(w, x))


@spells(Tokenize)
def tokenize(w: Writer, op: Tokenize, x: Value) -> Wire:
    need(x.rank > 0 and (op.separators or len(op.patterns) == 1))
    cuts = {"separators": op.patterns} if op.separators else {"tokenexp": op.patterns[0]}
    attributes = {"mark": 0, "pad_value": "", "mincharnum": op.shortest, **cuts}
    if x.rank <= 2:
        return w.step("Tokenizer", [x], [STRING], attributes, MICROSOFT)[0]
    (rows,) = w.step("Tokenizer", [as_vector(w, x)], [STRING], attributes, MICROSOFT)
    return reshaped(
        w, rows, joined(w, [shape_of(w, x), w("Gather", w("Shape", rows, to=INT64), [1])])
    )


@spells(ParseNumber, FormatNumber)
def text_cast(w: Writer, op: Op, x: Value) -> Wire:
    return w.cast(x, w.results[0].dtype)


@spells(DecodeImage)
def decode_image(w: Writer, op: DecodeImage, file: Value) -> Wire:
    return w("ImageDecoder", file, pixel_format="Grayscale" if op.gray else "RGB")
