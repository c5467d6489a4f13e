"""Rewriting an RE2 pattern for ``re``.

The two dialects give many of the same spellings different meanings, so nothing is passed through:
each class becomes explicit ranges, each anchor its exact equivalent, and no flag is left set.
"""

from __future__ import annotations

import re
import sys
from functools import lru_cache

from ir.core.dtypes import Array
from ir.core.errors import TypingError
from ir.ops.re2 import characters
from ir.ops.re2.errors import UnsupportedPatternError

_MOST_REPEATS = 1000
_COUNT = "(0|[1-9][0-9]{0,8})"
_REPEAT = rf"(?:[*+?]|\{{{_COUNT}(?:,{_COUNT}?)?\}})\??"
_FLAGS = r"\(\?([imsU]*)(?:-([imsU]+))?([:)])"
_CONTROLS = dict(zip("afnrtv", "\a\f\n\r\t\v", strict=True))
_ANCHORS = {"A": r"\A", "z": r"\Z", "b": r"(?a:\b)", "B": r"(?a:(?!\b))"}


@lru_cache(64)
def compile_re2(pattern: str) -> re.Pattern[str]:
    """An expression whose ``fullmatch`` accepts just the strings that RE2's does."""
    try:
        return re.compile(_Translator(pattern).whole())
    except TypingError as error:
        raise type(error)(f"in the RE2 pattern {pattern!r}, {error.message}") from None
    except RecursionError:
        raise UnsupportedPatternError("the groups of the pattern nest too deeply") from None


class _Translator:
    def __init__(self, pattern: str) -> None:
        self._pattern = pattern
        self._position = 0
        self._flags: frozenset[str] = frozenset()

    def whole(self) -> str:
        result = self._alternatives()
        if self._take(r"\)"):
            raise TypingError("a ) closes nothing")
        return result

    def _take(self, expression: str) -> re.Match[str] | None:
        """Move past what comes next, if it matches."""
        match = re.compile(expression, re.DOTALL).match(self._pattern, self._position)
        if match:
            self._position = match.end()
        return match

    def _alternatives(self) -> str:
        branches = [self._sequence()]
        while self._take(r"\|"):
            branches.append(self._sequence())
        return "|".join(branches)

    def _sequence(self) -> str:
        items: list[str] = []
        while not self._take(r"(?=[|)]|\Z)"):
            if repeat := self._take(_REPEAT):
                if not items or self._take(_REPEAT):
                    raise TypingError(f"{repeat[0]} must repeat something, and only once")
                items[-1] = f"(?:{items[-1]}){_checked_repeat(repeat)}"
            elif quoted := self._take(r"\\Q(.*?)(?:\\E|\Z)"):
                items += map(self._literal, quoted[1])
            elif flags := self._take(_FLAGS):
                changed = (self._flags | set(flags[1])) - set(flags[2] or "")
                if flags[3] == ":":
                    items.append(self._group(changed))
                else:
                    self._flags = changed
            else:
                items.append(self._item())
        return "".join(items)

    def _item(self) -> str:
        if self._take(r"\((?:\?P?<\w+>|(?!\?))"):
            return self._group(self._flags)
        if opening := self._take(r"\(\?.?"):
            raise TypingError(f"a group cannot start with {opening[0]}")
        if opening := self._take(r"\[\^?"):
            members = self._bracketed()
            return characters.spell(~members if opening[0] == "[^" else members)
        if self._take(r"\."):
            return "(?s:.)" if "s" in self._flags else "."
        if self._take(r"\^"):
            return "(?m:^)" if "m" in self._flags else r"\A"
        if self._take(r"\$"):
            return "(?m:$)" if "m" in self._flags else r"\Z"
        if anchor := self._take(r"\\([AzbB])"):
            return _ANCHORS[anchor[1]]
        if self._take(r"\\C"):
            raise UnsupportedPatternError(r"\C matches a byte, but strings are matched as text")
        if (named := self._escaped_class()) is not None:
            return characters.spell(named)
        return self._literal(self._character())

    def _group(self, flags: frozenset[str]) -> str:
        outer, self._flags = self._flags, flags
        inside = self._alternatives()
        if not self._take(r"\)"):
            raise TypingError("a ( is not closed")
        self._flags = outer
        return f"(?:{inside})"

    def _bracketed(self) -> Array:
        """The first member may be a ], so the end is looked for only after it."""
        members = self._member()
        while not self._take(r"\]"):
            members = members | self._member()
        return members

    def _member(self) -> Array:
        if named := self._take(r"\[:(\^?)(.*?):\]"):
            return self._cased(characters.ascii_class(f"[:{named[2]}:]"), bool(named[1]))
        if (members := self._escaped_class()) is not None:
            return members
        first = self._character()
        last = self._character() if self._take(r"-(?!\])") else first
        return self._cased(characters.ranges(first + last))

    def _escaped_class(self) -> Array | None:
        if perl := self._take(r"\\([dswDSW])"):
            return self._cased(characters.ascii_class(perl[1].lower()), perl[1].isupper())
        if named := self._take(r"\\([pP])(?:\{(\^?)([^}]*)\}|([^{]))"):
            members = characters.unicode_class(named[4] or named[3])
            return self._cased(members, (named[1] == "P") != bool(named[2]))
        return None

    def _character(self) -> str:
        if plain := self._take(r"[^\\]") or self._take(r"\\(?![0-9A-Za-z])[\x00-\x7f]"):
            return plain[0][-1]
        if control := self._take(r"\\([afnrtv])"):
            return _CONTROLS[control[1]]
        if octal := self._take(r"\\(0[0-7]{0,2}|[1-7][0-7]{1,2})"):
            return chr(int(octal[1], 8))
        if digits := self._take(r"\\x(?:([0-9A-Fa-f]{2})|\{([0-9A-Fa-f]+)\})"):
            if (point := int(digits[1] or digits[2], 16)) > sys.maxunicode:
                raise TypingError(f"{digits[0]} is not a character")
            return chr(point)
        escape = self._take(r"\\.?")
        raise TypingError(f"there is no escape {escape[0]}" if escape else "a [ is not closed")

    def _literal(self, character: str) -> str:
        if "i" not in self._flags:
            return re.escape(character)
        return characters.spell(self._cased(characters.ranges(character * 2)))

    def _cased(self, members: Array, negated: bool = False) -> Array:
        """Other cases join a set before it is negated."""
        members = characters.in_any_case(members) if "i" in self._flags else members
        return ~members if negated else members


def _checked_repeat(repeat: re.Match[str]) -> str:
    counts = [int(count) for count in repeat.groups() if count]
    if counts != sorted(counts) or max(counts, default=0) > _MOST_REPEATS:
        raise TypingError(f"the counts of {repeat[0]} must rise, and be at most {_MOST_REPEATS}")
    return repeat[0]
