"""Positions between elements, and the ways to make a value from the elements around one."""

from __future__ import annotations

from enum import StrEnum
from typing import ClassVar, TypeAlias

from attrs import frozen

from ir.core.dtypes import INT64, DType
from ir.core.emitter import Emitter
from ir.core.graph import Value

_FAR = 2.0**40  # outside any tensor, and well inside int64


@frozen
class Position:
    """Coordinates on one axis: ``index + excess / unit``, where ``0 <= excess < unit``.

    Made from integers, a position is exact, and so are its ties.
    """

    index: Value
    excess: Value
    unit: Value

    @staticmethod
    def of_ratio(b: Emitter, numerator: Value, denominator: Value) -> Position:
        rest = b.rem(numerator, denominator)
        excess = b.select(b.lt(rest, 0), b.add(rest, denominator), rest)
        return Position(b.div(b.sub(numerator, excess), denominator), excess, denominator)

    @staticmethod
    def of_floats(b: Emitter, coordinate: Value) -> Position:
        near = b.clamp(coordinate, -_FAR, _FAR)
        whole = b.floor(near)
        return Position(b.cast(whole, INT64), b.sub(near, whole), b.scalar(1, near.dtype))

    def fraction(self, b: Emitter, dtype: DType) -> Value:
        return b.div(b.cast(self.excess, dtype), b.cast(self.unit, dtype))


class Nearest(StrEnum):
    """Copy the element that the position rounds to."""

    DOWN = "down"
    UP = "up"
    HALF_DOWN = "half_down"
    HALF_UP = "half_up"
    HALF_EVEN = "half_even"

    def element(self, b: Emitter, position: Position) -> Value:
        twice, unit = b.mul(position.excess, 2), position.unit
        match self:
            case Nearest.DOWN:
                return position.index
            case Nearest.UP:
                goes_up = b.gt(twice, 0)
            case Nearest.HALF_DOWN:
                goes_up = b.gt(twice, unit)
            case Nearest.HALF_UP:
                goes_up = b.ge(twice, unit)
            case Nearest.HALF_EVEN:
                odd = b.ne(b.rem(position.index, 2), 0)
                goes_up = b.or_(b.gt(twice, unit), b.and_(odd, b.eq(twice, unit)))
        return b.add(position.index, b.cast(goes_up, INT64))


@frozen
class Linear:
    """Weigh the element on either side."""

    radius: ClassVar[int] = 1

    def weight(self, b: Emitter, distance: Value) -> Value:
        return b.max(b.sub(1, distance), 0)


@frozen
class Cubic:
    """Weigh two elements on either side by Keys' spline, whose slope at distance 1 is ``slope``."""

    radius: ClassVar[int] = 2

    slope: float = -0.75

    def weight(self, b: Emitter, distance: Value) -> Value:
        # The factored form is exactly 0 at distances 1 and 2.
        t = b.min(distance, 2)
        inner = b.sub(b.mul(b.sub(b.mul(t, self.slope + 2), 1), t), 1)
        outer = b.mul(b.mul(b.sub(t, 2), b.sub(t, 2)), self.slope)
        return b.mul(b.sub(t, 1), b.select(b.le(t, 1), inner, outer))


Filter: TypeAlias = Nearest | Linear | Cubic
