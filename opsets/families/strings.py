"""Operators on strings."""

from __future__ import annotations

import re

from ir import Builder, Value
from ir.core import dims
from ir.core.combiner import MAX
from ir.core.dtypes import STRING
from ir.ops.rules import require_rank
from ir.ops.strings import Alphabet, RegexMatch, StringCase, StringConcat, StringSplit
from opsets import Node, translates


@translates("StringConcat", 20)
def string_concat(b: Builder, node: Node) -> Value:
    return b.emit(StringConcat(), *node.inputs)


@translates("StringSplit", 20)
def string_split(b: Builder, node: Node) -> tuple[Value, ...]:
    delimiter, limit = node.text("delimiter", ""), node.integer("maxsplit", -1)
    return b.apply(StringSplit(delimiter or None, None if limit < 0 else limit), *node.inputs)


@translates("RegexFullMatch", 20)
def regex_full_match(b: Builder, node: Node) -> Value:
    return b.emit(RegexMatch(node.text("pattern")), *node.inputs)


@translates("StringNormalizer", 10)
def string_normalizer(b: Builder, node: Node) -> Value:
    (x,) = node.inputs
    require_rank(x, "the input", 1, 2)
    words = b.squeeze(x, 0) if x.rank == 2 else x
    alphabet = _alphabet(node.text("locale", "en_US"))
    fold = None if node.flag("is_case_sensitive") else StringCase(False, alphabet)
    if stopwords := node.texts("stopwords", ()):
        words = _without(b, words, b.constant(stopwords, STRING), fold)
    upper = node.choice("case_change_action", {"NONE": None, "LOWER": False, "UPPER": True})
    if upper is not None:
        words = b.emit(StringCase(upper, alphabet), words)
    (count,) = words.shape
    words = b.pad(words, [0], [dims.maximum(count, 1) - count], b.constant("", STRING))
    return b.unsqueeze(words, 0) if x.rank == 2 else words


def _without(b: Builder, words: Value, unwanted: Value, fold: StringCase | None) -> Value:
    keys, unwanted = (b.emit(fold, x) if fold else x for x in (words, unwanted))
    found = b.reduce(MAX, b.eq(b.unsqueeze(keys, 1), unwanted), [1])
    return b.gather(words, b.nonzero(b.not_(found)))


def _alphabet(locale: str) -> Alphabet:
    """Read from the locale's name, so that a model means the same on every machine."""
    if locale in ("C", "POSIX"):
        return Alphabet.ASCII
    is_turkic = re.match(r"(tr|az|crh|turkish)([-_.]|$)", locale, re.IGNORECASE)
    return Alphabet.TURKIC if is_turkic else Alphabet.UNICODE
