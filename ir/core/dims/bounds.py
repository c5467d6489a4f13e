"""Bounds on symbolic sizes: what lets a comparison answer yes or no."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Mapping
from functools import lru_cache
from typing import TypeAlias

from attrs import field, frozen

from ir.core.dims.polynomial import (
    FEW_TERMS,
    Atom,
    Dim,
    Kind,
    Size,
    atoms_of,
    common_factor,
    constant_term,
    from_atom,
    from_terms,
    lone_functions,
    product,
    reads_data,
    terms_of,
    total,
    without_factor,
)

Interval: TypeAlias = tuple[float, float]  # exact integers, or infinities

# No formula of real shapes gets this far, which is why min(n, INT64_MAX) is n.
_BEYOND_ANY_SIZE = 2**62
_CASE_DEPTH = 3
_HIGHEST_DEGREE = 6  # of a product that is multiplied out
_MOST_STEPS = 48  # in one proof, so that no formula makes a conversion hang


@frozen(eq=False)
class Bounds:
    """Proves inequalities from the ranges of atoms and from formulas known to be 0 or more."""

    ranges: Mapping[Atom, Interval] = field(factory=dict)
    nonnegative: tuple[Dim, ...] = ()
    nonzero: frozenset[Size] = frozenset()

    def at_most(self, a: Size, b: Size) -> bool:
        """True if ``a <= b`` in every run. False says only that there is no proof."""
        gap = b - a
        return gap >= 0 if isinstance(gap, int) else _proves(self, gap)

    def interval(self, size: Size) -> Interval:
        if isinstance(size, int):
            return size, size
        low: float = 0
        high: float = 0
        for monomial, coefficient in size.terms:
            term: Interval = (coefficient, coefficient)
            for atom in monomial:
                term = _multiply(term, _atom_interval(self, atom))
            low, high = low + term[0], high + term[1]
        return low, high

    def _never_negative(self, size: Size, depth: int, steps: Iterator[int]) -> bool:
        if next(steps) >= _MOST_STEPS:
            return False
        low, high = self.interval(size)
        if low >= 0 or high < 0 or isinstance(size, int):
            return low >= 0
        if any(self.interval(size - known)[0] >= 0 for known in self._known_beside(size)):
            return True
        if len(size.terms[0][0]) > 1 and self._holds_by_factors(size, depth, steps):
            return True
        return depth > 0 and any(
            self._holds_by_cases(*part, depth - 1, steps) for part in lone_functions(size)
        )

    def _known_beside(self, size: Dim) -> Iterator[Size]:
        """Formulas that are 0 or more: those assumed, and ``a%b`` and ``b - 1 - a%b``."""
        yield from self.nonnegative
        for atom in set(atoms_of(size)) if len(size.terms) <= FEW_TERMS else ():
            match atom:
                case Atom(Kind.FLOORDIV, (a, Dim() as b)) if self.interval(b)[0] > 0:
                    remainder = a - b * from_atom(atom)
                    yield from (remainder, b - 1 - remainder)

    def _holds_by_factors(self, size: Dim, depth: int, steps: Iterator[int]) -> bool:
        """Intervals also forget that the two ``n`` of ``n*m - n`` are one."""
        shared = common_factor(size.terms)
        if (
            shared[0]
            and self.interval(from_terms([shared]))[0] >= 0
            and self._never_negative(without_factor(size, shared), depth, steps)
        ):
            return True
        # Count each atom up from its least value; then no term may be negative.
        lows = {atom: _atom_interval(self, atom)[0] for atom in atoms_of(size)}
        if (
            len(size.terms[0][0]) > _HIGHEST_DEGREE
            or not any(lows.values())
            or any(map(math.isinf, lows.values()))
        ):
            return False
        shifted = total(
            coefficient * product(from_atom(atom) + int(lows[atom]) for atom in monomial)
            for monomial, coefficient in size.terms
        )
        return all(coefficient >= 0 for _, coefficient in terms_of(shifted))

    def _holds_by_cases(
        self, atom: Atom, coefficient: int, rest: Size, depth: int, steps: Iterator[int]
    ) -> bool:
        """Open one atom, since intervals forget that min(n, 4) and n move together."""
        if atom.kind is Kind.FLOORDIV:
            dividend, divisor = atom.args
            if not isinstance(divisor, int):
                return False
            worst = dividend - (divisor - 1) if coefficient > 0 else dividend
            # An integer above -1 is at least 0, which allows the slack of divisor - 1.
            return self._never_negative(
                divisor * rest + coefficient * worst + divisor - 1, depth, steps
            )
        cases = (
            self._never_negative(rest + coefficient * c, depth, steps) for c in _candidates(atom)
        )
        one_suffices = atom.kind is (Kind.MAX if coefficient > 0 else Kind.MIN)
        return any(cases) if one_suffices else all(cases)

    def _natural_interval(self, atom: Atom) -> Interval:
        if not atom.args:
            return (0 if atom.kind is Kind.SYMBOL else -math.inf), math.inf
        if atom.kind is Kind.FLOORDIV:
            return _divide(*map(self.interval, atom.args))
        lows, highs = zip(*map(self.interval, _candidates(atom)), strict=True)
        low = max(lows) if atom.kind is Kind.MAX else min(lows)
        return low, min(highs) if atom.kind is Kind.MIN else max(highs)


@lru_cache(maxsize=8192)
def _atom_interval(bounds: Bounds, atom: Atom) -> Interval:
    low, high = bounds._natural_interval(atom)
    known_low, known_high = bounds.ranges.get(atom, (low, high))
    return max(low, known_low), min(high, known_high)


@lru_cache(maxsize=8192)
def _proves(bounds: Bounds, gap: Dim) -> bool:
    offset = constant_term(gap)
    if abs(offset) >= _BEYOND_ANY_SIZE and not reads_data(gap) and _has_small_terms(gap - offset):
        return offset > 0
    return bounds._never_negative(gap, _CASE_DEPTH, itertools.count())


def _has_small_terms(size: Size) -> bool:
    """Whether no number in the formula could make up for a huge one beside it."""
    return all(
        abs(coefficient) < _BEYOND_ANY_SIZE**0.5
        and all(_has_small_terms(arg) for atom in monomial for arg in atom.args)
        for monomial, coefficient in terms_of(size)
    )


def _candidates(atom: Atom) -> tuple[Size, ...]:
    """The arguments one of which is the atom's value."""
    return atom.args[2:] if atom.kind in (Kind.IF_EQUAL, Kind.IF_AT_MOST) else atom.args


def _multiply(a: Interval, b: Interval) -> Interval:
    corners = [x * y if x and y else 0 for x in a for y in b]
    return min(corners), max(corners)


def _divide(dividend: Interval, divisor: Interval) -> Interval:
    if divisor[0] == divisor[1] and divisor[0] > 0:
        low, high = (end if math.isinf(end) else end // divisor[0] for end in dividend)
        return low, high
    if dividend[0] >= 0 and divisor[0] >= 0:
        most, least_divisor = dividend[1], max(divisor[0], 1)
        return 0, most if math.isinf(most) else most // least_divisor
    if divisor[0] > 0 and -divisor[0] <= dividend[0] and dividend[1] < 0:
        return -1, -1
    return -math.inf, math.inf


UNCONSTRAINED = Bounds()
