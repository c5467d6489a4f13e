"""Statements about sizes, which may be true, false or dependent on the run."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from enum import Enum

from attrs import frozen

from ir.core.dims.bounds import UNCONSTRAINED, Bounds
from ir.core.dims.polynomial import (
    Atom,
    Kind,
    Size,
    as_atom,
    constant_term,
    content,
    evaluate,
    variables_of,
)


class Relation(Enum):
    __hash__ = object.__hash__  # Enum's own is written in Python

    EQUAL = "=="
    AT_MOST = "<="
    BROADCASTS = "broadcasts with"


@frozen
class Condition:
    """A relation between two sizes."""

    left: Size
    relation: Relation
    right: Size

    @property
    def variables(self) -> frozenset[Atom]:
        return variables_of(self.left) | variables_of(self.right)

    @property
    def symbols(self) -> frozenset[str]:
        return frozenset(variable.name for variable in self.variables)

    @property
    def denied(self) -> Condition | None:
        """``a == b``, if this says that they differ."""
        match as_atom(self.left), self.relation, self.right:
            case Atom(Kind.IF_EQUAL, (a, b, 1, 0)), Relation.EQUAL, 0:
                return equal(a, b)
        return None

    def map(self, change: Callable[[Size], Size]) -> Condition:
        return Condition(change(self.left), self.relation, change(self.right))

    def holds(self, sizes: Mapping[str, int]) -> bool:
        """The answer, given a number for each symbol."""
        return bool(self.map(lambda side: evaluate(side, sizes)).decide())

    def decide(self, bounds: Bounds = UNCONSTRAINED) -> bool | None:
        """True or False if that is so in every run, else None."""
        a, b = self.left, self.right
        if isinstance(a, int) and isinstance(b, int):
            if self.relation is Relation.BROADCASTS:
                return a == b or 1 in (a, b)
            return a == b if self.relation is Relation.EQUAL else a <= b
        if self.relation is Relation.BROADCASTS:
            if _is_part_of(a, b) or _is_part_of(b, a):
                return True
            ways = [equal(*pair).decide(bounds) for pair in ((a, b), (a, 1), (b, 1))]
            return True if True in ways else None if None in ways else False
        if bounds.at_most(a, b) and (self.relation is Relation.AT_MOST or bounds.at_most(b, a)):
            return True
        if bounds.at_most(b + 1, a):
            return False
        if self.relation is Relation.AT_MOST:
            return None
        if bounds.nonzero and a - b in bounds.nonzero:
            return False
        return False if bounds.at_most(a + 1, b) or _differ_in_remainder(a, b) else None

    def __bool__(self) -> bool:
        raise TypeError(f"whether {self} may depend on the run: use decide()")

    def __str__(self) -> str:
        if (denied := self.denied) is not None:
            return f"{denied.left} != {denied.right}"
        return f"{self.left} {self.relation.value} {self.right}"


def _is_part_of(part: Size, whole: Size) -> bool:
    """Whether ``whole`` is what ``part`` and other sizes broadcast to."""
    inner, outer = as_atom(part), as_atom(whole)
    parts = inner.args if inner and inner.kind is Kind.BROADCAST else (part,)
    return outer is not None and outer.kind is Kind.BROADCAST and set(parts) <= set(outer.args)


def _differ_in_remainder(a: Size, b: Size) -> bool:
    """As ``2*n`` and 1 do."""
    gap = a - b
    offset = constant_term(gap)
    return offset % (content(gap - offset) or 1) != 0


def equal(a: Size, b: Size) -> Condition:
    return Condition(a, Relation.EQUAL, b)


def at_most(a: Size, b: Size) -> Condition:
    return Condition(a, Relation.AT_MOST, b)


def less(a: Size, b: Size) -> Condition:
    return at_most(a, b - 1)


def broadcasts(a: Size, b: Size) -> Condition:
    """The sizes are equal, or one of them is 1."""
    return Condition(a, Relation.BROADCASTS, b)
