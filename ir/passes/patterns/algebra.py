"""What patterns are, and the operators that write them. ``matching`` gives them their meaning."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from typing import Any as _Any
from typing import TypeAlias

from attrs import frozen

from ir.core.graph import Value
from ir.core.op import Op

Part: TypeAlias = "Pattern | float"


class Pattern:
    """Stands for one value, the same wherever this object occurs in a larger pattern."""

    def __add__(self, other: Part) -> Pattern:
        return total(self, other)

    def __sub__(self, other: Part) -> Pattern:
        return _chain(False, [(self, 1), (other, -1)])

    def __rsub__(self, other: Part) -> Pattern:
        return _chain(False, [(other, 1), (self, -1)])

    def __mul__(self, other: Part) -> Pattern:
        return product(self, other)

    def __truediv__(self, other: Part) -> Pattern:
        return _chain(True, [(self, 1), (other, -1)])

    def __rtruediv__(self, other: Part) -> Pattern:
        return _chain(True, [(other, 1), (self, -1)])

    def __neg__(self) -> Pattern:
        return product(self, -1)

    def __pow__(self, times: int) -> Pattern:
        return product(*[self] * times)

    def __or__(self, other: Part) -> Pattern:
        return either(self, other)

    __radd__ = __add__
    __rmul__ = __mul__


@frozen(eq=False)
class Any(Pattern):
    """Any value, or any that passes the test."""

    where: Callable[[Value], object] | None = None


@frozen(eq=False)
class Number(Pattern):
    """A constant of one element: any, or ``value`` within rounding or a relative ``tolerance``.

    In a product or a sum it stands for all the constants together, even if there are none.
    """

    value: float | None = None
    tolerance: float = 0.0


@frozen(eq=False)
class Application(Pattern):
    kind: type[Op] | tuple[type[Op], ...]
    operands: tuple[Pattern, ...]
    attributes: Mapping[str, _Any]


@frozen(eq=False)
class Alternatives(Pattern):
    options: tuple[Pattern, ...]
    where: Callable[[_Any], object] | None = None


@frozen(eq=False)
class Chain(Pattern):
    """A product or a sum. A part of sign -1 divides, or is subtracted."""

    multiplies: bool
    parts: tuple[tuple[Pattern, int], ...]
    constant: Number


def op(kind: type[Op] | tuple[type[Op], ...], *operands: Part, **attributes: _Any) -> Pattern:
    """The first result of such an op. An attribute is a value, or a test of one.

    Commutative operands match in either order, and operands beyond these are free.
    """
    return Application(kind, tuple(map(_as_pattern, operands)), attributes)


def either(*options: Part, where: Callable[[_Any], object] | None = None) -> Pattern:
    """The first option with which the whole pattern matches. ``where`` tests the match so far."""
    return Alternatives(tuple(map(_as_pattern, options)), where)


def product(*factors: Part) -> Pattern:
    """The factors in any order and grouping, through divisions, negations, squares and cubes."""
    return _chain(True, [(factor, 1) for factor in factors])


def total(*terms: Part) -> Pattern:
    """The terms in any order and grouping, through subtractions and negations."""
    return _chain(False, [(term, 1) for term in terms])


def _as_pattern(part: Part) -> Pattern:
    return part if isinstance(part, Pattern) else Number(part)


def _chain(multiplies: bool, given: Iterable[tuple[Part, int]]) -> Chain:
    parts: list[tuple[Pattern, int]] = []
    numbers: list[tuple[Number, int]] = []
    for part, sign in given:
        pattern = _as_pattern(part)
        if isinstance(pattern, Chain) and pattern.multiplies == multiplies:
            parts += [(inner, sign * own) for inner, own in pattern.parts]
            pattern = pattern.constant
        if isinstance(pattern, Number):
            numbers.append((pattern, sign))
        else:
            parts.append((pattern, sign))
    constant = float(multiplies)
    for number, sign in numbers:
        if number.value is not None:
            constant = merged(multiplies, constant, number.value, sign)
    unknown = [(number, sign) for number, sign in numbers if number.value is None]
    if not unknown:
        tolerance = max((number.tolerance for number, _ in numbers), default=0.0)
        return Chain(multiplies, tuple(parts), Number(constant, tolerance))
    if len(unknown) > 1 or unknown[0][1] < 0 or constant != multiplies:
        raise ValueError("Number() must be the only constant factor or term, and not an inverse")
    return Chain(multiplies, tuple(parts), unknown[0][0])


def merged(multiplies: bool, constant: float, number: float, sign: int) -> float:
    return constant * float(number) ** sign if multiplies else constant + sign * number
