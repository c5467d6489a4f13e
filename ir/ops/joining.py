"""The type of a value that may come from either of two places."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import TypeAlias

from attrs import evolve

from ir.core import dims
from ir.core.dims import Size
from ir.core.errors import TypingError
from ir.core.types import VARYING, MapType, OptionalType, RankCase, SequenceType, TensorType, Type

Unify: TypeAlias = Callable[[Size, Size], Size]


def same_or_varying(one: Size, other: Size) -> Size:
    return one if one == other else VARYING


def join(one: Type, other: Type, what: str, unify: Unify = same_or_varying) -> Type:
    """A type that is true of both. Ranks that differ become unknown, with a case for each."""
    match one, other:
        case TensorType(), TensorType() if one.dtype == other.dtype:
            if one.shape is None or other.shape is None or len(one.shape) != len(other.shape):
                return TensorType(one.dtype, None, _joined_cases(one, other, unify))
            return TensorType(one.dtype, map(unify, one.shape, other.shape))
        case SequenceType(), SequenceType():
            element = join(one.element, other.element, what, unify)
            if 0 in (one.length, other.length):  # anything is true of the items of an empty one
                element = one.element if other.length == 0 else other.element
            return SequenceType(element, unify(one.length, other.length))
        case OptionalType(), OptionalType():
            return OptionalType(join(one.element, other.element, what, unify))
        case MapType(), MapType() if one.key == other.key:
            return evolve(one, element=join(one.element, other.element, what, unify))
    raise TypingError(f"{what} cannot be both {one} and {other}")


def cases_of(type: Type) -> tuple[RankCase, ...]:
    """Every rank that a tensor may have; none if it may have any."""
    if not isinstance(type, TensorType):
        return ()
    return type.cases if type.shape is None else (RankCase(1, type.shape),)


def broadcast_cases(types: Sequence[Type]) -> tuple[RankCase, ...]:
    """The ranks to which tensors may broadcast."""
    ranks = [[len(case.shape) for case in cases_of(type)] for type in types]
    possible = sorted(set().union(*ranks)) if all(ranks) else []
    return tuple(RankCase(VARYING, (VARYING,) * r) for r in possible if r >= max(map(min, ranks)))


def _joined_cases(one: TensorType, other: TensorType, unify: Unify) -> tuple[RankCase, ...]:
    ones, others = ({len(case.shape): case for case in cases_of(t)} for t in (one, other))
    joined = []
    for rank in sorted(ones.keys() | others.keys()) if ones and others else ():
        first, second = ones.get(rank), others.get(rank)
        if first and second:
            shape = tuple(map(unify, first.shape, second.shape))
        else:
            shape = (first or others[rank]).shape
        truth = unify(first.truth if first else 0, second.truth if second else 0)
        joined.append(RankCase(truth, shape))
    return tuple(joined)


def either(options: Sequence[tuple[Size, Type]]) -> Type:
    """The type of a value that has whichever of these types has a truth of 1. Just one has.

    A truth is kept as it is wherever it can be, so that formulas do not grow along a chain of ops.
    """
    *rest, (_, type) = options
    for truth, other in reversed(rest):
        type = join(other, type, "a result", partial(dims.where, dims.condition_of(truth)))
    if not isinstance(type, TensorType) or type.shape is not None:
        return type

    def truth_of(rank: int) -> Size:
        found = [(t, c.truth) for t, one in options for c in cases_of(one) if len(c.shape) == rank]
        if any(inner == VARYING for _, inner in found):
            return VARYING
        return dims.total(t if inner in (1, t) else t * inner for t, inner in found)

    return evolve(type, cases=tuple(evolve(c, truth=truth_of(len(c.shape))) for c in type.cases))
