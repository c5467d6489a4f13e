"""Bounds on symbolic sizes: what lets a comparison answer yes or no."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import TypeAlias

from attrs import field, frozen

from ir.dims.polynomial import Atom, Dim, Kind, Size, constant_term, from_atom, reads_data

Interval: TypeAlias = tuple[float, float]  # exact integers, or infinities

# No formula of real shapes gets this far, which is why min(n, INT64_MAX) is n.
_BEYOND_ANY_SIZE = 2**62
_CASE_DEPTH = 3


@frozen(eq=False)
class Bounds:
    """Proves inequalities from the ranges of atoms and from formulas known to be 0 or more."""

    ranges: Mapping[Atom, Interval] = field(factory=dict)
    nonnegative: tuple[Dim, ...] = ()

    def at_most(self, a: Size, b: Size) -> bool:
        """True if ``a <= b`` in every run. False says only that there is no proof."""
        gap = b - a
        if isinstance(gap, int):
            return gap >= 0
        offset = constant_term(gap)
        if abs(offset) >= _BEYOND_ANY_SIZE and not reads_data(gap):
            return offset > 0
        return self._never_negative(gap, _CASE_DEPTH) or any(
            self.interval(gap - known)[0] >= 0 for known in self.nonnegative
        )

    def interval(self, size: Size) -> Interval:
        if isinstance(size, int):
            return size, size
        low: float = 0
        high: float = 0
        for monomial, coefficient in size.terms:
            term: Interval = (coefficient, coefficient)
            for atom in monomial:
                term = _multiply(term, self._atom_interval(atom))
            low, high = low + term[0], high + term[1]
        return low, high

    def _never_negative(self, size: Size, depth: int) -> bool:
        if self.interval(size)[0] >= 0:
            return True
        if isinstance(size, int) or depth == 0:
            return False
        return any(
            self._holds_by_cases(size, monomial[0], coefficient, depth - 1)
            for monomial, coefficient in size.terms
            if len(monomial) == 1 and monomial[0].args
        )

    def _holds_by_cases(self, size: Dim, atom: Atom, coefficient: int, depth: int) -> bool:
        """Open one atom, since intervals forget that min(n, 4) and n move together."""
        rest = size - coefficient * from_atom(atom)
        if atom.kind is Kind.FLOORDIV:
            dividend, divisor = atom.args
            if not isinstance(divisor, int):
                return False
            worst = dividend - (divisor - 1) if coefficient > 0 else dividend
            # An integer above -1 is at least 0, which allows the slack of divisor - 1.
            return self._never_negative(divisor * rest + coefficient * worst + divisor - 1, depth)
        cases = (self._never_negative(rest + coefficient * c, depth) for c in _candidates(atom))
        one_suffices = atom.kind is (Kind.MAX if coefficient > 0 else Kind.MIN)
        return any(cases) if one_suffices else all(cases)

    def _atom_interval(self, atom: Atom) -> Interval:
        low, high = self._natural_interval(atom)
        known_low, known_high = self.ranges.get(atom, (low, high))
        return max(low, known_low), min(high, known_high)

    def _natural_interval(self, atom: Atom) -> Interval:
        if not atom.args:
            return (0 if atom.kind is Kind.SYMBOL else -math.inf), math.inf
        if atom.kind is Kind.FLOORDIV:
            return _divide(*map(self.interval, atom.args))
        lows, highs = zip(*map(self.interval, _candidates(atom)), strict=True)
        low = max(lows) if atom.kind is Kind.MAX else min(lows)
        return low, min(highs) if atom.kind is Kind.MIN else max(highs)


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
        return 0, dividend[1]
    return -math.inf, math.inf


UNCONSTRAINED = Bounds()
