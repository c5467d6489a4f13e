"""Reading images at arbitrary points: what grid sampling, RoI align and deformable conv share."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from enum import StrEnum
from functools import reduce
from itertools import product
from typing import TypeAlias

from attrs import frozen

from ir.core import dims
from ir.core.dims import Size
from ir.core.dtypes import STRING
from ir.core.emitter import Emitter
from ir.core.graph import Value
from ir.ops.sampling.filters import Filter, Nearest, Position

Tap: TypeAlias = "tuple[Value, Value | None]"
"""An index, and its weight unless the element is simply copied."""


class Outside(StrEnum):
    """What an index beyond the border reads."""

    ZERO = "zero"
    BORDER = "border"
    REFLECT = "reflect"
    """The image mirrored about the middle of the border element: ``c b | a b c``."""
    MIRROR = "mirror"
    """The image mirrored about its outer edge: ``b a | a b c``."""

    def resolve(self, b: Emitter, index: Value, length: Size) -> Value:
        """An index into an axis that has a zero after its ``length`` elements."""
        last = dims.maximum(length - 1, 0)
        match self:
            case Outside.ZERO:
                return b.select(b.lt(index, 0), length, b.min(index, length))
            case Outside.BORDER:
                return b.clamp(index, 0, last)
            case Outside.REFLECT:
                phase = b.abs(b.rem(index, dims.maximum(2 * last, 1)))
                return b.min(phase, b.sub(2 * last, phase))
            case Outside.MIRROR:
                phase = b.rem(b.max(index, b.sub(-1, index)), 2 * last + 2)
                return b.min(phase, b.sub(2 * last + 1, phase))


@frozen
class Sampler:
    """Holds images as ``[batch, *lengths, channels]``, with a zero after each spatial axis.

    Points outside read that zero. A weight of 0 on the border would let an infinity through.
    """

    images: Value
    lengths: tuple[Size, ...]
    filter: Filter
    outside: Outside

    @staticmethod
    def of(b: Emitter, x: Value, filter: Filter, outside: Outside) -> Sampler:
        """``x`` is ``[batch, channels, *lengths]``."""
        zero = b.constant("" if x.dtype == STRING else 0, x.dtype)
        images = b.pad(b.move_axis(x, 1, -1), [0] * x.rank, [0, *[1] * (x.rank - 2), 0], zero)
        return Sampler(images, x.shape[2:], filter, outside)

    def sample(self, b: Emitter, image: Value, coordinates: Sequence[Value]) -> Value:
        """``[*points, channels]``. ``image`` and the coordinates broadcast to the points."""
        return reduce(b.add, self.terms(b, image, coordinates))

    def terms(self, b: Emitter, image: Value, coordinates: Sequence[Value]) -> Iterator[Value]:
        """The weighted neighbours that ``sample`` adds up."""
        axes = zip(coordinates, self.lengths, strict=True)
        for taps in product(*(self._taps(b, *axis) for axis in axes)):
            term = b.gather(self.images, image, *(index for index, _ in taps))
            weights = [weight for _, weight in taps if weight is not None]
            yield b.mul(term, b.unsqueeze(reduce(b.mul, weights), -1)) if weights else term

    def _taps(self, b: Emitter, coordinate: Value, length: Size) -> list[Tap]:
        at = Position.of_floats(b, coordinate)
        if isinstance(self.filter, Nearest):
            return [(self.outside.resolve(b, self.filter.element(b, at), length), None)]
        fraction = b.cast(at.excess, self.images.dtype)
        return [
            (
                self.outside.resolve(b, b.add(at.index, offset), length),
                self.filter.weight(b, b.abs(b.sub(offset, fraction))),
            )
            for offset in range(1 - self.filter.radius, 1 + self.filter.radius)
        ]
