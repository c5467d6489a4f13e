"""Putting a condition in its plainest form: ``1 <= n//5 - 1`` is ``10 <= n``."""

from __future__ import annotations

from ir.core.dims.bounds import Bounds
from ir.core.dims.conditions import Condition, Relation, at_most, equal
from ir.core.dims.polynomial import (
    Atom,
    Kind,
    Size,
    as_atom,
    constant_term,
    content,
    from_atom,
    lone_functions,
    sides,
    sort_key,
    terms_of,
)


def plainest(condition: Condition, bounds: Bounds) -> Condition:
    """A condition that holds in just the same runs, of those that keep within ``bounds``."""
    left, right = condition.left, condition.right
    match condition.relation:
        case Relation.AT_MOST:
            return at_most(*sides(_solved(right - left, bounds)))
        case Relation.EQUAL:
            return _equality(left, right, bounds)
    return _broadcast(left, right, bounds)


def _solved(gap: Size, bounds: Bounds) -> Size:
    """A simpler formula that is 0 or more exactly where ``gap`` is."""
    if isinstance(gap, int):
        return gap
    gap = gap // content(gap - constant_term(gap))
    for atom, sign, rest in lone_functions(gap):
        if atom.kind is Kind.FLOORDIV and isinstance(rest, int):
            dividend, divisor = atom.args
            if isinstance(divisor, int):
                opened = dividend if sign > 0 else divisor - 1 - dividend
                return _solved(divisor * rest + opened, bounds)
        elif atom.kind in (Kind.MIN, Kind.MAX):
            cases = [rest + sign * arg for arg in atom.args]
            needs_all = (atom.kind is Kind.MIN) == (sign > 0)
            doubtful = [case for case in cases if at_most(0, case).decide(bounds) is not needs_all]
            if len(doubtful) == 1:
                return _solved(doubtful[0], bounds)
    return gap


def _equality(left: Size, right: Size, bounds: Bounds) -> Condition:
    gap = left - right
    if isinstance(gap, int):
        return equal(left, right)
    gap = gap // content(gap)
    if quotient := exact_quotient(gap):
        return equal(_remainder(quotient), 0)
    for atom, sign, rest in lone_functions(gap):
        if atom.kind in (Kind.MIN, Kind.MAX):
            for one_way in (gap, -gap):
                if bounds.at_most(0, one_way):
                    return plainest(at_most(one_way, 0), bounds)
            # An argument that would overshoot can neither be the result nor rule it out.
            direction = 1 if (atom.kind is Kind.MIN) == (sign > 0) else -1
            cases = [rest + sign * arg for arg in atom.args]
            doubtful = [case for case in cases if not bounds.at_most(1, direction * case)]
            if len(doubtful) == 1:
                return _equality(doubtful[0], 0, bounds)
    return equal(*sorted(sides(gap), key=sort_key))


def exact_quotient(zero: Size) -> Atom | None:
    """The division that leaves nothing over, if that is all that ``zero == 0`` says."""
    atoms = (atom for monomial, _ in terms_of(zero) for atom in monomial)
    quotients = (atom for atom in atoms if atom.kind is Kind.FLOORDIV)
    return next((atom for atom in quotients if _remainder(atom) in (zero, -zero)), None)


def _remainder(quotient: Atom) -> Size:
    dividend, divisor = quotient.args
    return dividend - divisor * from_atom(quotient)


def _broadcast(left: Size, right: Size, bounds: Bounds) -> Condition:
    def never_one(size: Size) -> bool:
        return equal(size, 1).decide(bounds) is False

    for capped, size in ((left, right), (right, left)):
        if (limit := _cap_on(capped, size)) is not None and bounds.at_most(2, limit):
            return plainest(at_most(size, limit), bounds)
    if never_one(left) and never_one(right):
        return _equality(left, right, bounds)
    if equal(left, right).decide(bounds) is False and (never_one(left) or never_one(right)):
        return _equality(right if never_one(left) else left, 1, bounds)
    left, right = sorted((left, right), key=sort_key)
    return Condition(left, Relation.BROADCASTS, right)


def _cap_on(capped: Size, size: Size) -> Size | None:
    """``limit``, if ``capped`` is ``min(size, limit)``."""
    atom = as_atom(capped)
    if atom and atom.kind is Kind.MIN and len(atom.args) == 2 and size in atom.args:
        return atom.args[1 - atom.args.index(size)]
    return None
