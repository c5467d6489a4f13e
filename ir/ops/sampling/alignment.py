"""Where the elements of a resized axis lie on the original one."""

from __future__ import annotations

from enum import StrEnum

from attrs import frozen

from ir.core import dims
from ir.core.dims import Size
from ir.core.dtypes import FLOAT32, STRING, DType
from ir.core.emitter import Emitter
from ir.core.graph import Value
from ir.ops.sampling.filters import Position


@frozen
class Stretch:
    """One axis going from ``old`` to ``new`` elements, at the scale ``numerator / denominator``.

    The two scalars are both int64, which makes every position exact, or both floats.
    """

    old: Size
    new: Size
    numerator: Value
    denominator: Value

    def scale(self, b: Emitter, dtype: DType) -> Value:
        return b.div(b.cast(self.numerator, dtype), b.cast(self.denominator, dtype))

    def position(self, b: Emitter, steps: Value, origin: Value) -> Position:
        """``origin + steps / scale``, where both count half elements."""
        dtype = self.numerator.dtype
        steps, origin = b.mul(b.cast(steps, dtype), self.denominator), b.cast(origin, dtype)
        if dtype.kind == "i":
            halves = b.add(steps, b.mul(origin, self.numerator))
            return Position.of_ratio(b, halves, b.mul(self.numerator, 2))
        return Position.of_floats(b, b.div(b.add(b.div(steps, self.numerator), origin), 2))


class Alignment(StrEnum):
    """Which points of the two axes coincide. Each formula is the position of new element ``i``."""

    EDGES = "edges"
    """``(i + 0.5) / scale - 0.5``"""
    EDGES_OR_FIRST = "edges_or_first"
    """As ``EDGES``, but a lone element is at 0."""
    MIDDLES = "middles"
    """``(i - (new - 1) / 2) / scale + (old - 1) / 2``"""
    CORNERS = "corners"
    """``i * (old - 1) / (new - 1)``"""
    FIRSTS = "firsts"
    """``i / scale``"""
    EDGE_TO_FIRST = "edge_to_first"
    """``(i + 0.5) / scale``, or ``i`` at a scale of 1."""

    def positions(self, b: Emitter, axis: Stretch) -> Position:
        even = b.mul(b.iota(axis.new), 2)
        odd, zero = b.add(even, 1), b.scalar(0)
        match self:
            case Alignment.EDGES:
                return axis.position(b, odd, b.scalar(-1))
            case Alignment.EDGES_OR_FIRST:
                several = b.scalar(dims.indicator(dims.less(1, axis.new)))
                return axis.position(b, b.mul(odd, several), b.neg(several))
            case Alignment.MIDDLES:
                return axis.position(b, b.sub(odd, axis.new), b.scalar(axis.old - 1))
            case Alignment.CORNERS:
                gaps = b.scalar(dims.maximum(axis.new - 1, 1))
                return Position.of_ratio(b, b.mul(b.iota(axis.new), axis.old - 1), gaps)
            case Alignment.FIRSTS:
                return axis.position(b, even, zero)
            case Alignment.EDGE_TO_FIRST:
                unscaled = b.eq(axis.numerator, axis.denominator)
                return axis.position(b, odd, b.select(unscaled, -1, zero))


@frozen
class Crop:
    """The first and last new elements lie on the ends of a region; a lone one is in its middle.

    Whatever lies outside the tensor is ``fill``.
    """

    fill: float

    def coordinates(self, b: Emitter, axis: Stretch, start: Value, end: Value) -> Value:
        lone = dims.indicator(dims.equal(axis.new, 1))
        taken = b.cast(b.add(b.iota(axis.new), lone), start.dtype)
        gaps = b.scalar(axis.new - 1 + 2 * lone, start.dtype)
        # Dividing last keeps the ends exact, so that rounding never pushes one outside.
        mixed = b.add(b.mul(start, b.sub(gaps, taken)), b.mul(end, taken))
        return b.div(b.mul(mixed, axis.old - 1), gaps)

    def filler(self, b: Emitter, dtype: DType) -> Value:
        if dtype == STRING:
            return b.constant("", STRING)
        return b.cast(b.scalar(self.fill, FLOAT32), dtype)
