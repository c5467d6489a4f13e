"""Identities that the normal form does not see, each used where it makes a formula shorter."""

from __future__ import annotations

import math

from ir.core.dims.bounds import Bounds
from ir.core.dims.conditions import equal
from ir.core.dims.polynomial import (
    Atom,
    Dim,
    Kind,
    Size,
    as_atom,
    divide_exactly,
    evaluate,
    from_atom,
    from_terms,
    lone_functions,
    terms_of,
    total,
    variables_of,
)

_LONGEST_PERIOD = 512


def multiplied_out(size: Size, quotient: Atom) -> Size:
    """``4*(n//4)`` as ``n``, where the division is known to be exact."""
    dividend, divisor = quotient.args
    whole = divisor * from_atom(quotient)
    if not isinstance(whole, Dim):
        return size
    terms = [from_terms([term]) for term in terms_of(size)]
    factors = [divide_exactly(term, whole) for term in terms]
    pairs = zip(terms, factors, strict=True)
    return total(term if factor is None else factor * dividend for term, factor in pairs)


def tidied(size: Size, bounds: Bounds) -> Size:
    return _rejoined(_as_one_quotient(_settled(_mirrored(size), bounds)), bounds)


def _settled(size: Size, bounds: Bounds) -> Size:
    """Without the quotients that have only one value, as ``min(n, 1)//2`` has."""
    for atom, times, rest in lone_functions(size):
        if atom.kind is Kind.FLOORDIV:
            low, high = bounds.interval(from_atom(atom))
            if low == high:
                return _settled(rest + times * int(low), bounds)
    return size


def _mirrored(size: Size) -> Size:
    """Rounding up for rounding down: ``n - 3*n//4`` as ``(n + 3)//4``."""
    for atom, times, rest in lone_functions(size):
        if atom.kind is Kind.FLOORDIV and isinstance(divisor := atom.args[1], int):
            other = rest - times * ((divisor - 1 - atom.args[0]) // divisor)
            if _variable_terms(other) < _variable_terms(size):
                return _mirrored(other)
    return size


def _variable_terms(size: Size) -> int:
    return sum(1 for monomial, _ in terms_of(size) if monomial)


def _rejoined(size: Size, bounds: Bounds) -> Size:
    """Two parts that make a whole, as ``min(n, 1) + max(n - 1, 0)`` does, as that whole."""
    if as_atom(size) or len(parts := list(lone_functions(size))) != 2:
        return size
    (one, one_times, _), (other, other_times, _) = parts
    if not {one.kind, other.kind} <= {Kind.MIN, Kind.MAX}:
        return size
    rest = size - one_times * from_atom(one) - other_times * from_atom(other)
    guesses = (rest + one_times * a + other_times * b for a in one.args for b in other.args)
    return next((guess for guess in guesses if equal(guess, size).decide(bounds)), size)


def _as_one_quotient(size: Size) -> Size:
    """Quotients of one symbol that climb in even steps, as ``n//2 - (n + 2)//4`` does, as one.

    Such a formula repeats itself, so its values over one period settle the matter.
    """
    if len(variables_of(size)) != 1 or _variable_terms(size) < 2:
        return size
    (variable,) = variables_of(size)
    if not 0 < (period := _period(size)) <= _LONGEST_PERIOD:
        return size
    first, *others = (evaluate(size, {variable.name: n}) for n in range(period + 1))
    rises = [0, *(value - first for value in others)]
    step = math.gcd(*rises) * (-1 if rises[-1] < 0 else 1)
    if step == 0:
        return first
    steps = [rise // step for rise in rises]
    offsets = [period * count - steps[-1] * n for n, count in enumerate(steps)]
    if max(offsets) - min(offsets) >= period:
        return size
    fitted = first + step * ((steps[-1] * from_atom(variable) + max(offsets)) // period)
    return fitted if _variable_terms(fitted) < _variable_terms(size) else size


def _period(size: Size) -> int:
    """A step in the variable that always adds the same amount; 0 if there may be none."""
    periods = []
    for monomial, _ in terms_of(size):
        match monomial:
            case (Atom(Kind.FLOORDIV, (dividend, int(divisor))),):
                periods.append(_period(dividend) * divisor)
            case () | (Atom(args=()),):
                pass
            case _:
                return 0
    return math.lcm(*periods)
