"""The type of a value that may come from either of two places."""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeAlias

from attrs import evolve

from ir.core.dims import Size
from ir.core.errors import TypingError
from ir.core.types import VARYING, MapType, OptionalType, SequenceType, TensorType, Type

Unify: TypeAlias = Callable[[Size, Size], Size]


def same_or_varying(one: Size, other: Size) -> Size:
    return one if one == other else VARYING


def join(one: Type, other: Type, what: str, unify: Unify = same_or_varying) -> Type:
    """A type that is true of both. Ranks that differ become unknown."""
    match one, other:
        case TensorType(), TensorType() if one.dtype == other.dtype:
            if one.shape is None or other.shape is None or len(one.shape) != len(other.shape):
                return TensorType(one.dtype, None)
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
