"""Formulas as a person would write them, in Python's syntax.

The normal form suits comparison, not reading: it holds ``(n - 80)//320`` as
``(n + 240)//320 - 1``, and ``n%4`` as ``n - 4*(n//4)``.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from enum import IntEnum
from functools import lru_cache
from typing import NamedTuple

from ir.core.dims.polynomial import (
    FEW_TERMS,
    Atom,
    Dim,
    Kind,
    Monomial,
    Size,
    common_factor,
    divide_exactly,
    from_atom,
    from_terms,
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


def spell(size: Size) -> str:
    return _formula(size).text


@lru_cache(maxsize=4096)  # each spelling that is tried for a quotient spells its dividend
def _formula(size: Size) -> _Text:
    if isinstance(size, int):
        return _Text(str(size), _Binding.WORD if size >= 0 else _Binding.SUM)
    if 1 < len(size.terms) <= FEW_TERMS:
        for shorter in _as_one_division(size):
            return shorter
        shared, number = common_factor(size.terms)
        sums = _factors(without_factor(size, (shared, number)))
        if shared or len(sums) > 1:
            return _sum([(number, [*_powers(shared), *map(_formula, sums)])])
    return _sum([(number, _powers(monomial)) for monomial, number in size.terms])


def _factors(size: Size) -> list[Size]:
    """``h*w + h + w + 1`` as ``h + 1`` and ``w + 1``: what multiplies one atom may divide all."""
    terms = terms_of(size)
    for atom in terms[0][0] if 4 <= len(terms) <= FEW_TERMS else ():
        beside = from_terms(term for term in terms if atom in term[0])
        factor = without_factor(beside, common_factor(terms_of(beside)))
        if isinstance(factor, Dim) and isinstance(other := divide_exactly(size, factor), Dim):
            return [*_factors(other), *_factors(factor)]
    return [size]


def _powers(monomial: Monomial) -> list[_Text]:
    def power(base: _Text, exponent: int) -> _Text:
        text = f"{base.needing(_Binding.WORD)}**{exponent}"
        return base if exponent == 1 else _Text(text, _Binding.PRODUCT)

    return [power(_atom(atom), exponent) for atom, exponent in Counter(monomial).items()]


def _as_one_division(size: Dim) -> Iterator[_Text]:
    """Spellings that draw the terms beside a quotient into it."""
    for monomial, _ in size.terms:
        for atom in monomial:
            if atom.kind is Kind.FLOORDIV:
                dividend, divisor = atom.args
                remainder = dividend - divisor * from_atom(atom)
                times = divide_exactly(size, remainder) if isinstance(remainder, Dim) else None
                text = [_division(_least(dividend, divisor), "%", divisor)]
                if isinstance(times, int):
                    yield _sum([(times, text)])
                for sign in (1, -1):
                    others = terms_of(size - sign * remainder)
                    if len(others) + 1 < len(size.terms):
                        yield _sum([*((c, _powers(m)) for m, c in others), (sign, text)])
    for atom, sign, rest in lone_functions(size):
        if atom.kind is Kind.FLOORDIV and abs(sign) == 1 and isinstance(atom.args[1], int):
            inner, divisor = atom.args[0], atom.args[1]
            dividend = divisor * rest + (inner if sign > 0 else divisor - 1 - inner)
            if len(terms_of(dividend)) < len(terms_of(rest)) + len(terms_of(inner)):
                yield _division(dividend, "//", divisor)


def _least(dividend: Size, divisor: Size) -> Size:
    """A dividend with the same remainder and small coefficients: ``-n`` for ``6*n``, modulo 7."""
    if not isinstance(divisor, int):
        return dividend
    return from_terms((m, c - divisor if 2 * c > divisor else c) for m, c in terms_of(dividend))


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
