"""Formulas as a person would write them, in Python's syntax.

The normal form suits comparison, not reading: it holds ``(n - 80)//320`` as
``(n + 240)//320 - 1``, and ``n%4`` as ``n - 4*(n//4)``.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from enum import IntEnum
from functools import lru_cache
from typing import NamedTuple

from ir.dims.polynomial import (
    Atom,
    Dim,
    Kind,
    Size,
    common_factor,
    divide_exactly,
    from_atom,
    lone_functions,
    terms_of,
    without_factor,
)


class _Binding(IntEnum):
    """How tightly a piece of text holds together."""

    SUM = 0
    QUOTIENT = 1
    PRODUCT = 2
    WORD = 3


class _Text(NamedTuple):
    text: str
    binding: _Binding

    def needing(self, binding: _Binding) -> str:
        return self.text if self.binding >= binding else f"({self.text})"


@lru_cache(maxsize=4096)
def spell(size: Size) -> str:
    return _formula(size).text


def _formula(size: Size) -> _Text:
    if isinstance(size, int):
        return _Text(str(size), _Binding.WORD if size >= 0 else _Binding.SUM)
    if len(size.terms) > 1:
        for shorter in _as_one_division(size):
            return shorter
        shared, number = common_factor(size.terms)
        if shared:
            rest = _formula(without_factor(size, (shared, number)))
            return _sum([(number, [*map(_atom, shared), rest])])
    return _sum(_summands(size))


def _summands(size: Size) -> list[tuple[int, list[_Text]]]:
    return [(number, list(map(_atom, monomial))) for monomial, number in terms_of(size)]


def _as_one_division(size: Dim) -> Iterator[_Text]:
    """Spellings that draw the terms beside a quotient into it."""
    for monomial, _ in size.terms:
        for atom in monomial:
            if atom.kind is Kind.FLOORDIV:
                dividend, divisor = atom.args
                remainder = dividend - divisor * from_atom(atom)
                times = divide_exactly(size, remainder) if isinstance(remainder, Dim) else None
                if isinstance(times, int):
                    yield _sum([(times, [_division(dividend, "%", divisor)])])
    for atom, sign, rest in lone_functions(size):
        if atom.kind is Kind.FLOORDIV and abs(sign) == 1 and isinstance(atom.args[1], int):
            inner, divisor = atom.args[0], atom.args[1]
            dividend = divisor * rest + (inner if sign > 0 else divisor - 1 - inner)
            if len(terms_of(dividend)) < len(terms_of(rest)) + len(terms_of(inner)):
                yield _division(dividend, "//", divisor)


def _sum(summands: Sequence[tuple[int, list[_Text]]]) -> _Text:
    """The positive terms come first."""
    text, binding = "", _Binding.SUM
    for number, factors in sorted(summands, key=lambda summand: summand[0] < 0):
        term = _product(abs(number), factors)
        if text:
            text += (" + " if number > 0 else " - ") + term.text
            binding = _Binding.SUM
        elif number > 0:
            text, binding = term
        else:
            text = "-" + term.needing(_Binding.PRODUCT)
    return _Text(text, binding)


def _product(number: int, factors: list[_Text]) -> _Text:
    factors = sorted(factors, key=lambda factor: "(" in factor.needing(_Binding.PRODUCT))
    if number != 1 or not factors:
        factors.insert(0, _formula(number))
    if len(factors) == 1:
        return factors[0]
    return _Text("*".join(f.needing(_Binding.PRODUCT) for f in factors), _Binding.PRODUCT)


def _division(dividend: Size, operator: str, divisor: Size) -> _Text:
    left, right = _formula(dividend), _formula(divisor)
    text = left.needing(_Binding.PRODUCT) + operator + right.needing(_Binding.WORD)
    return _Text(text, _Binding.QUOTIENT)


def _atom(atom: Atom) -> _Text:
    if atom.kind is Kind.FLOORDIV:
        return _division(atom.args[0], "//", atom.args[1])
    args = list(map(spell, atom.args))
    if not args:
        text = atom.name if atom.name.isidentifier() else repr(atom.name)
    elif atom.kind is Kind.IF_EQUAL:
        text = "({2} if {0} == {1} else {3})".format(*args)
    elif atom.kind is Kind.IF_AT_MOST:
        text = "({2} if {0} <= {1} else {3})".format(*args)
    else:
        text = f"{atom.kind.value}({', '.join(args)})"
    return _Text(text, _Binding.WORD)
