"""Sets of characters, as RE2 defines them. A set is a mask over all code points."""

from __future__ import annotations

import sys
import unicodedata
from collections import defaultdict
from functools import cache

import numpy as np

from ir.core.dtypes import Array
from ir.core.errors import TypingError
from ir.ops.re2.errors import UnsupportedPatternError

_CODE_POINTS = sys.maxunicode + 1
_LAST_CASED = 0x1FFFF

# Each pair of characters is the first and last of a range.
_ASCII_CLASSES = {
    "d": "09",
    "s": "\t\n\f\r  ",
    "w": "09AZ__az",
    "[:alnum:]": "09AZaz",
    "[:alpha:]": "AZaz",
    "[:ascii:]": "\x00\x7f",
    "[:blank:]": "\t\t  ",
    "[:cntrl:]": "\x00\x1f\x7f\x7f",
    "[:digit:]": "09",
    "[:graph:]": "!~",
    "[:lower:]": "az",
    "[:print:]": " ~",
    "[:punct:]": "!/:@[`{~",
    "[:space:]": "\t\r  ",
    "[:upper:]": "AZ",
    "[:word:]": "09AZ__az",
    "[:xdigit:]": "09AFaf",
}


def ranges(limits: str) -> Array:
    members = np.zeros(_CODE_POINTS, bool)
    for first, last in zip(limits[::2], limits[1::2], strict=True):
        if first > last:
            raise TypingError(f"the range {first}-{last} runs backwards")
        members[ord(first) : ord(last) + 1] = True
    return members


def ascii_class(name: str) -> Array:
    if name not in _ASCII_CLASSES:
        raise TypingError(f"there is no class {name}")
    return ranges(_ASCII_CLASSES[name])


def unicode_class(name: str) -> Array:
    if name == "Any":
        return ~ranges("")
    members = ranges("")
    for category, points in _categories().items():
        if name in (category, category[0]) and category != "Cn":  # RE2 has no class of unassigned
            members[points] = True
    if not members.any():
        raise UnsupportedPatternError(f"{name!r} is not a general category; scripts are not known")
    return members


def in_any_case(members: Array) -> Array:
    """With every character that differs from a member only in case."""
    points, families = _case_families()
    closed = members.copy()
    closed[points] = np.isin(families, families[members[points]])
    return closed


def spell(members: Array) -> str:
    """In the syntax of ``re``."""
    negated = members[-1] and not members.all()  # the smaller set compiles much faster
    edges = np.flatnonzero(np.diff(members ^ negated, prepend=False, append=False))
    runs = "".join(rf"\U{start:08x}-\U{end - 1:08x}" for start, end in edges.reshape(-1, 2))
    return f"[{'^' if negated else ''}{runs}]" if runs else "(?!)"


@cache
def _categories() -> dict[str, Array]:
    points = defaultdict(list)
    for point in range(_CODE_POINTS):
        points[unicodedata.category(chr(point))].append(point)
    return {category: np.array(members, np.int32) for category, members in points.items()}


@cache
def _case_families() -> tuple[Array, Array]:
    """The characters that have another case, and for each, one that stands for its family."""
    pairs = set()
    for letter in map(chr, range(_LAST_CASED)):
        folded = letter.casefold()
        folded = folded if len(folded) == 1 else letter.lower()
        if folded != letter and len(folded) == 1:
            pairs |= {(ord(letter), ord(folded)), (ord(folded), ord(folded))}
    points, families = np.array(sorted(pairs)).T
    return points, families
