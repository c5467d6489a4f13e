"""Searching for the leftmost longest match, where ``re`` would take the first that it tries."""

from __future__ import annotations

import re
from functools import lru_cache

from ir.ops.re2.translation import compile_re2


def find_longest(pattern: str, text: str, start: int) -> tuple[int, int] | None:
    """The bounds of the longest among the matches that begin first, from ``start`` on."""
    if (match := compile_re2(pattern).search(text, start)) is None:
        return None
    begin, end = match.span()
    cut = max(begin - 1, 0)  # anchors look at one character before the match
    rest = text[cut:]
    while longer := _ending_after(pattern, end - cut).match(rest, begin - cut):
        end = cut + longer.end()
    return begin, end


@lru_cache(256)
def _ending_after(pattern: str, position: int) -> re.Pattern[str]:
    return re.compile(f"(?:{compile_re2(pattern).pattern})(?<=(?s:.{{{position + 1}}}))")
