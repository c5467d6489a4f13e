"""What is known about the symbols at one point of a graph, and the simplifications it allows."""

from __future__ import annotations

import math
from copy import copy
from itertools import islice

from attrs import evolve

from ir.core.dims.bounds import Bounds
from ir.core.dims.conditions import Condition, Relation, at_most
from ir.core.dims.functions import substitute
from ir.core.dims.polynomial import (
    Atom,
    Dim,
    Kind,
    Size,
    constant_term,
    from_atom,
    is_unwieldy,
    terms_of,
    variables_of,
)
from ir.core.dims.restating import exact_quotient, plainest
from ir.core.dims.solving import solutions
from ir.core.dims.tidying import multiplied_out, tidied

_EXAMPLES = 100


class Facts:
    """A growing set of assumed conditions."""

    def __init__(self) -> None:
        self.revision = 0
        """It rises with each assumption, after which a formula may have a plainer form."""
        self._age: dict[Atom, int] = {}
        self._assumed: set[Condition] = set()
        self._replacements: dict[Atom, Size] = {}
        # Branches share these two, which only save work: to have too many variables is harmless.
        self._constrained: set[Atom] = set()
        self._in_solutions: set[Atom] = set()
        self._exact_quotients: tuple[Atom, ...] = ()
        self._bounds = Bounds()
        self._simplified: dict[Dim, Size] = {}
        self._decided: dict[Condition, bool | None] = {}

    def branch(self) -> Facts:
        """A copy for a subgraph: what is assumed there holds only if it runs."""
        branch = copy(self)
        branch._assumed, branch._replacements = set(self._assumed), dict(self._replacements)
        return branch

    def declare(self, variable: Atom) -> None:
        """Of two equal symbols, the one declared first is kept."""
        self._age.setdefault(variable, len(self._age))

    def simplify(self, size: Size) -> Size:
        if isinstance(size, int):
            return size
        if (plain := self._simplified.get(size)) is None:
            affected = not self._constrained.isdisjoint(size.variables)
            plain = substitute(size, self._replacements, self._bounds) if affected else size
            if plain != size:  # a rebuilt atom may itself have a replacement
                plain = substitute(plain, self._replacements, self._bounds)
            for quotient in self._exact_quotients:
                plain = multiplied_out(plain, quotient)
            plain = self._simplified[size] = tidied(plain, self._bounds)
        return plain

    def decide(self, condition: Condition) -> bool | None:
        """True or False if that is so in every run that meets the facts, else None."""
        if condition.left == condition.right:
            return True
        if isinstance(condition.left, int) and isinstance(condition.right, int):
            return condition.decide()
        try:
            return self._decided[condition]
        except KeyError:
            return self._decided.setdefault(condition, self._decide(condition))

    def _decide(self, condition: Condition) -> bool | None:
        if condition in self._assumed:
            return True
        if (answer := condition.map(self.simplify).decide(self._bounds)) is not None:
            return answer
        plain = self.restate(condition)
        return True if plain in self._assumed else plain.decide(self._bounds)

    def can_fail(self, condition: Condition) -> bool:
        """Whether the condition is false, or sizes are found that meet the facts but not it."""
        if (answer := self.decide(condition)) is not None:
            return not answer
        examples = islice(solutions(self._assumed, condition.variables), _EXAMPLES)
        return not all(map(condition.holds, examples))

    def restate(self, condition: Condition) -> Condition:
        """The plainest equivalent condition."""
        return plainest(condition.map(self.simplify), self._bounds)

    def assume(self, condition: Condition) -> None:
        condition = self.restate(condition)
        self._assumed.add(condition)
        self._constrained |= condition.variables
        gap = condition.right - condition.left
        if (denied := condition.denied) is not None:
            self._assume_nonzero(denied.left - denied.right)
        if isinstance(gap, Dim) and condition.relation is Relation.AT_MOST:
            self._assume_nonnegative(gap)
        elif isinstance(gap, Dim) and condition.relation is Relation.EQUAL:
            self._assume_zero(gap)
        self._simplified, self._decided = {}, {}
        self.revision += 1

    def _assume_zero(self, zero: Dim) -> None:
        if quotient := exact_quotient(zero):
            self._exact_quotients += (quotient,)
        elif self._eliminate(zero):
            return
        self._assume_nonnegative(zero)
        self._assume_nonnegative(-zero)

    def _assume_nonzero(self, size: Size) -> None:
        self._bounds = evolve(self._bounds, nonzero=self._bounds.nonzero | {size, -size})

    def _assume_nonnegative(self, size: Size) -> None:
        offset = constant_term(size)
        match terms_of(size - offset):
            case (((atom,), coefficient),):
                low, high = self._bounds.interval(from_atom(atom))
                if coefficient > 0:
                    low = max(low, -(offset // coefficient))
                else:
                    high = min(high, offset // -coefficient)
                ranges = {**self._bounds.ranges, atom: (low, high)}
                self._bounds = evolve(self._bounds, ranges=ranges)
                if low == high:
                    self._replace(atom, int(low))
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
            if is_unwieldy(solution):
                continue  # the atom may well have been made to stand for it
            if max(map(self._unwelcome, atom.variables)) == worst and all(
                self._unwelcome(variable) < worst for variable in variables_of(solution)
            ):
                self._replace(atom, solution)
                self._inherit(atom, solution)
                return True
        return False

    def _replace(self, atom: Atom, solution: Size) -> None:
        solved = {atom: solution}
        if atom.variables <= self._in_solutions:
            for old, new in self._replacements.items():
                self._replacements[old] = substitute(new, solved)
        self._replacements |= solved
        self._in_solutions |= variables_of(solution)

    def _inherit(self, atom: Atom, solution: Size) -> None:
        """What was known of an atom is now known of the formula that replaces it."""
        low, high = self._bounds.interval(from_atom(atom))
        restated = {size: substitute(size, {atom: solution}) for size in self._bounds.nonnegative}
        known = [new for old, new in restated.items() if new != old]
        # Keeping the old forms as well would double the facts with each replacement.
        unchanged = tuple(old for old, new in restated.items() if new == old)
        self._bounds = evolve(self._bounds, nonnegative=unchanged)
        known += [solution - int(low)] if math.isfinite(low) else []
        known += [int(high) - solution] if math.isfinite(high) else []
        for size in known:
            if size not in self._bounds.nonnegative and not self._bounds.at_most(0, size):
                plain = plainest(at_most(0, size), self._bounds)
                self._assume_nonnegative(plain.right - plain.left)

    def _unwelcome(self, variable: Atom) -> tuple[bool, int]:
        return variable.kind is Kind.ELEMENT, self._age.get(variable, len(self._age))
