"""What is known about the symbols at one point of a graph, and the simplifications it allows."""

from __future__ import annotations

import math
from copy import copy

from attrs import evolve

from ir.dims.bounds import Bounds
from ir.dims.conditions import Condition, Relation, at_most, equal
from ir.dims.functions import substitute
from ir.dims.polynomial import (
    Atom,
    Dim,
    Kind,
    Size,
    as_atom,
    constant_term,
    from_atom,
    terms_of,
    variables_of,
)


class Facts:
    """A growing set of assumed conditions."""

    def __init__(self) -> None:
        self._age: dict[Atom, int] = {}
        self._assumed: frozenset[Condition] = frozenset()
        self._replacements: dict[Atom, Size] = {}
        self._bounds = Bounds()
        self._simplified: dict[Dim, Size] = {}

    def branch(self) -> Facts:
        """A copy for a subgraph: what is assumed there holds only if it runs."""
        return copy(self)

    def declare(self, variable: Atom) -> None:
        """Of two equal symbols, the one declared first is kept."""
        self._age.setdefault(variable, len(self._age))

    def simplify(self, size: Size) -> Size:
        if isinstance(size, int) or not self._assumed:
            return size
        if size not in self._simplified:
            previous, current = size, substitute(size, self._replacements, self._bounds)
            if current != previous:  # a rebuilt atom may itself have a replacement
                current = substitute(current, self._replacements, self._bounds)
            self._simplified[size] = current
        return self._simplified[size]

    def decide(self, condition: Condition) -> bool | None:
        """True or False if that is so in every run that meets the facts, else None."""
        if condition.left == condition.right or condition in self._assumed:
            return True
        condition = self.restate(condition)
        return True if condition in self._assumed else condition.decide(self._bounds)

    def restate(self, condition: Condition) -> Condition:
        """The plainest equivalent condition."""
        condition = condition.map(self.simplify)
        if condition.relation is Relation.AT_MOST:
            return condition
        for a, b in ((condition.left, condition.right), (condition.right, condition.left)):
            if (limit := _cap_on(a, b)) is not None and (
                condition.relation is Relation.EQUAL or self._is_never_one(limit)
            ):
                return at_most(b, limit)
        if condition.relation is Relation.BROADCASTS:
            sides = sorted((condition.left, condition.right), key=_symbols_first)
            relation = Relation.EQUAL if all(map(self._is_never_one, sides)) else condition.relation
            return Condition(sides[0], relation, sides[1])
        return condition

    def assume(self, condition: Condition) -> None:
        # Fields are rebound, never changed in place, so that branches stay apart.
        condition = self.restate(condition)
        self._assumed |= {condition}
        self._simplified = {}
        gap = condition.right - condition.left
        if isinstance(gap, int) or condition.relation is Relation.BROADCASTS:
            return
        if condition.relation is Relation.AT_MOST:
            self._assume_nonnegative(gap)
        elif not self._eliminate(gap):
            self._assume_nonnegative(gap)
            self._assume_nonnegative(-gap)

    def _is_never_one(self, size: Size) -> bool:
        return equal(size, 1).decide(self._bounds) is False

    def _assume_nonnegative(self, size: Size) -> None:
        offset = constant_term(size)
        match terms_of(size - offset):
            case (((atom,), coefficient),):
                low, high = self._bounds.ranges.get(atom, (-math.inf, math.inf))
                if coefficient > 0:
                    low = max(low, -(offset // coefficient))
                else:
                    high = min(high, offset // -coefficient)
                ranges = {**self._bounds.ranges, atom: (low, high)}
                self._bounds = evolve(self._bounds, ranges=ranges)
            case _ if isinstance(size, Dim):
                self._bounds = evolve(self._bounds, nonnegative=(*self._bounds.nonnegative, size))

    def _eliminate(self, zero: Dim) -> bool:
        """Solve ``zero == 0`` for the atom that is least welcome in a shape, if possible."""
        worst = max(map(self._unwelcome, variables_of(zero)))
        for monomial, coefficient in zero.terms:
            if len(monomial) != 1 or any(c % coefficient for _, c in zero.terms):
                continue
            (atom,) = monomial
            solution = from_atom(atom) - zero // coefficient
            if max(map(self._unwelcome, atom.variables)) == worst and all(
                self._unwelcome(variable) < worst for variable in variables_of(solution)
            ):
                solved = {atom: solution}
                updated = {old: substitute(new, solved) for old, new in self._replacements.items()}
                self._replacements = updated | solved
                return True
        return False

    def _unwelcome(self, variable: Atom) -> tuple[bool, int]:
        return variable.kind is Kind.ELEMENT, self._age.get(variable, len(self._age))


def _cap_on(capped: Size, size: Size) -> Size | None:
    """``limit``, if ``capped`` is ``min(size, limit)``."""
    atom = as_atom(capped)
    if atom and atom.kind is Kind.MIN and len(atom.args) == 2 and size in atom.args:
        return atom.args[1 - atom.args.index(size)]
    return None


def _symbols_first(size: Size) -> tuple[bool, str]:
    return isinstance(size, int), str(size)
