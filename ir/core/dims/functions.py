"""The functions of sizes that are not polynomials. Each makes an atom only where it must."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import cast

import numpy as np

from ir.core.dims.bounds import UNCONSTRAINED, Bounds
from ir.core.dims.comparisons import Difference, Ordering
from ir.core.dims.conditions import Condition, Relation, at_most, equal, less
from ir.core.dims.polynomial import (
    Atom,
    Dim,
    Kind,
    Size,
    as_atom,
    constant_term,
    content,
    divide_exactly,
    floor_div,
    from_atom,
    product,
    remembered,
    sides,
    sort_key,
    term_count,
    total,
)


@remembered
def minimum(*sizes: Size, bounds: Bounds = UNCONSTRAINED) -> Size:
    return _extreme(Kind.MIN, sizes, bounds.at_most)


@remembered
def maximum(*sizes: Size, bounds: Bounds = UNCONSTRAINED) -> Size:
    return _extreme(Kind.MAX, sizes, lambda a, b: bounds.at_most(b, a))


def clamp(size: Size, low: Size, high: Size) -> Size:
    """``high`` wins if the limits cross."""
    return minimum(maximum(size, low), high)


@remembered
def broadcast(*sizes: Size, bounds: Bounds = UNCONSTRAINED) -> Size:
    """The size that ``sizes`` broadcast to, provided that they do."""
    distinct = [size for size in _flatten(Kind.BROADCAST, sizes) if size != 1]
    for size in distinct:
        if equal(size, 1).decide(bounds) is False:
            return size
    if len(distinct) == 2:
        for small, large in (distinct, distinct[::-1]):
            if bounds.at_most(small, large) and (
                bounds.at_most(1, small) or bounds.at_most(large, small)
            ):
                return large
    return _combine(Kind.BROADCAST, distinct or [1])


def where(
    condition: Condition, then: Size, otherwise: Size, bounds: Bounds = UNCONSTRAINED
) -> Size:
    """``then`` in the runs where the condition holds, else ``otherwise``."""
    answer = condition.decide(bounds)
    if answer is not None or then == otherwise:
        return then if answer else otherwise
    a, b = condition.left, condition.right
    match condition.relation:
        case Relation.BROADCASTS:
            for way in (equal(a, 1), equal(b, 1), equal(a, b)):
                otherwise = where(way, then, otherwise, bounds)
            return otherwise
        case Relation.EQUAL:
            if _agree_where_zero(then, otherwise, a - b):
                return otherwise
            if (inner := _choice_behind(a, b)) is not None:
                test, holds = inner
                return where(test, *((then, otherwise) if holds else (otherwise, then)), bounds)
            return from_atom(Atom(Kind.IF_EQUAL, (a, b, then, otherwise)))
    if then - otherwise in (a - b, a - b - 1):
        return minimum(then, otherwise, bounds=bounds)
    if otherwise - then in (a - b, a - b - 1):
        return maximum(then, otherwise, bounds=bounds)
    if bounds.at_most(b, a) and _agree_where_zero(then, otherwise, a - b):
        return otherwise
    if bounds.at_most(a, b + 1) and _agree_where_zero(then, otherwise, a - b - 1):
        return then
    return from_atom(Atom(Kind.IF_AT_MOST, (*sides(b - a), then, otherwise)))


def _agree_where_zero(one: Size, other: Size, zero: Size) -> bool:
    factor = zero // (content(zero) or 1)
    return isinstance(factor, Dim) and divide_exactly(one - other, factor) is not None


def _choice_behind(choice: Size, number: Size) -> tuple[Condition, bool] | None:
    """If ``choice`` picks one of two numbers: its test, and the answer that picks ``number``."""
    match as_atom(choice):
        case Atom(Kind.IF_EQUAL | Kind.IF_AT_MOST as kind, (a, b, int(then), int(otherwise))):
            if number in (then, otherwise):
                return (equal if kind is Kind.IF_EQUAL else at_most)(a, b), number == then
    return None


def indicator(condition: Condition) -> Size:
    """1 where the condition holds, else 0."""
    return where(condition, 1, 0)


def condition_of(truth: Size) -> Condition:
    """The inverse of ``indicator``."""
    match as_atom(truth):
        case Atom(Kind.IF_EQUAL, (a, b, 1, 0)):
            return equal(a, b)
        case Atom(Kind.IF_AT_MOST, (a, b, 1, 0)):
            return at_most(a, b)
        case Atom(Kind.IF_AT_MOST, (a, b, 0, 1)):
            return less(b, a)
        case Atom(Kind.IF_EQUAL, (a, b, 0, 1)):
            return negation(equal(a, b))
    return at_most(1, truth)


def negation(condition: Condition) -> Condition:
    if condition.relation is Relation.AT_MOST:
        return less(condition.right, condition.left)
    denied = condition.denied
    return equal(indicator(condition), 0) if denied is None else denied


def conjuncts(truth: Size) -> list[Condition]:
    """Conditions that all hold just where a formula of 0 or 1 is 1."""
    match truth:
        case 1:
            return []
        case Dim(terms=((monomial, 1),)) if len(monomial) > 1:
            return [part for atom in monomial for part in conjuncts(from_atom(atom))]
    match as_atom(truth):
        case Atom(Kind.IF_EQUAL | Kind.IF_AT_MOST as kind, (a, b, then, otherwise)):
            test = (equal if kind is Kind.IF_EQUAL else at_most)(a, b)
            if otherwise == 0:
                return [test, *conjuncts(then)]
            if then == 0:
                return [negation(test), *conjuncts(otherwise)]
    return [condition_of(truth)]


@remembered
def from_end(index: Size, length: Size) -> Size:
    """Count a negative index back from ``length``."""
    return where(less(index, 0), index + length, index)


@remembered
def ceil_div(a: Size, b: Size) -> Size:
    return where(at_most(0, b), floor_div(a + b - 1, b), floor_div(a + b + 1, b))


@remembered
def trunc_div(a: Size, b: Size) -> Size:
    """Division that rounds towards zero, as integer tensors divide."""
    sign = a * b // (content(a * b) or 1)
    return where(at_most(0, sign), floor_div(a, b), -floor_div(-a, b))


def substitute(size: Size, values: Mapping[Atom, Size], bounds: Bounds = UNCONSTRAINED) -> Size:
    """Replace atoms, all at once, and simplify what results."""
    if isinstance(size, int):
        return size
    if atom := as_atom(size):
        return _substitute_atom(atom, values, bounds)
    return total(
        coefficient * product(_substitute_atom(atom, values, bounds) for atom in monomial)
        for monomial, coefficient in size.terms
    )


def _substitute_atom(atom: Atom, values: Mapping[Atom, Size], bounds: Bounds) -> Size:
    if atom in values:
        return values[atom]
    args = [substitute(arg, values, bounds) for arg in atom.args]
    match atom.kind:
        case Kind.FLOORDIV:
            return _settled(floor_div(*args), bounds)
        case Kind.MIN:
            return minimum(*args, bounds=bounds)
        case Kind.MAX:
            return maximum(*args, bounds=bounds)
        case Kind.BROADCAST:
            return broadcast(*args, bounds=bounds)
        case Kind.IF_EQUAL:
            return where(equal(args[0], args[1]), args[2], args[3], bounds)
        case Kind.IF_AT_MOST:
            return where(at_most(args[0], args[1]), args[2], args[3], bounds)
    return from_atom(atom)


def _settled(size: Size, bounds: Bounds) -> Size:
    low, high = bounds.interval(size)
    return int(low) if low == high else size


def _extreme(kind: Kind, sizes: Sequence[Size], beats: Callable[[Size, Size], bool]) -> Size:
    if all(isinstance(size, int) for size in sizes):
        return (min if kind is Kind.MIN else max)(cast(Sequence[int], sizes))
    flat = _flatten(kind, sizes)
    plain = _unbeaten(kind, flat, beats)
    opened = _flatten(kind, (case for size in flat for case in _shifted_cases(kind, size)))
    if opened == flat or plain in flat:
        return plain
    return min(plain, _unbeaten(kind, opened, beats), key=term_count)


def _shifted_cases(kind: Kind, size: Size) -> list[Size]:
    """``max(a, b) - 1`` is the greater of ``a - 1`` and ``b - 1``."""
    offset = constant_term(size)
    atom = as_atom(size - offset) if offset else None
    return [arg + offset for arg in atom.args] if atom and atom.kind is kind else [size]


def _unbeaten(kind: Kind, sizes: list[Size], beats: Callable[[Size, Size], bool]) -> Size:
    kept: list[Size] = []
    for size in sizes:
        if not any(beats(other, size) for other in kept):
            kept = [*(other for other in kept if not beats(size, other)), size]
    return _combine(kind, kept)


def _flatten(kind: Kind, sizes: Iterable[Size]) -> list[Size]:
    flat: list[Size] = []
    for size in sizes:
        atom = as_atom(size)
        flat.extend(atom.args if atom and atom.kind is kind else [size])
    return sorted(set(flat), key=sort_key)


def _combine(kind: Kind, sizes: list[Size]) -> Size:
    return sizes[0] if len(sizes) == 1 else from_atom(Atom(kind, tuple(sizes)))


def as_condition(demand: Condition | Ordering | bool) -> Condition:
    """What a comparison such as ``n == 8`` asks of the sizes."""
    match demand:
        case Condition():
            return demand
        case Ordering():
            return at_most(demand.lesser, demand.greater)
        case Difference():
            same = equal(*(size if isinstance(size, Dim) else int(size) for size in demand.sides))
            return equal(indicator(same), 0) if demand else same
    if not isinstance(demand, bool | np.bool_):
        raise TypeError(f"a requirement is one comparison of sizes, not {demand!r}")
    return equal(int(demand), 1)
