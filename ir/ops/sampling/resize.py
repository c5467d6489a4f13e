"""Resampling a tensor on a regular grid, one axis at a time."""

from __future__ import annotations

from collections.abc import Sequence

from attrs import frozen

from ir.core import dims, dtypes
from ir.core.axes import check_axes
from ir.core.combiner import SUM
from ir.core.dims import Size
from ir.core.dtypes import FLOAT32, FLOATS, INDICES, INT64, DType
from ir.core.emitter import Emitter
from ir.core.errors import TypingError
from ir.core.graph import Value
from ir.core.op import Composite
from ir.core.types import TensorType, Type
from ir.ops.batching import batch_along_axes
from ir.ops.rules import common_dtype, require_shape
from ir.ops.sampling.alignment import Alignment, Crop, Stretch
from ir.ops.sampling.blend import Blend
from ir.ops.sampling.filters import Cubic, Filter, Linear, Nearest, Position
from ir.ops.sizes import checked_sizes

_PLAIN_TERM = 1024  # a float that is a ratio of integers up to this is surely meant exactly


@frozen
class Resize(Composite):
    """Resample ``axes`` of ``x`` to the int64 ``sizes``. Only a nearest filter takes non-floats.

    ``scales`` has an entry for each of the axes: a float, or a row of an int64 numerator and
    denominator. With ``Crop``, a fourth operand has a row of a start and an end for each, where
    0 is the first element and 1 the last.

    ``antialias`` widens the filter on an axis that shrinks. A tap beyond the border repeats the
    border element or, with ``exclude_outside``, gives its weight to the other taps. ``alignment``
    places the new elements among the old.
    """

    size_operands = (1,)

    axes: tuple[int, ...]
    filter: Filter
    alignment: Alignment | Crop
    antialias: bool = False
    exclude_outside: bool = False

    def infer(self, b: Emitter, x: Value, sizes: Value, scales: Value, *region: Value) -> Type:
        check_axes(self.axes, x.rank)
        count = len(self.axes)
        require_shape(b, sizes.shape, (count,), "sizes")
        exact = common_dtype(scales, among=[*INDICES, FLOAT32]) in INDICES
        require_shape(b, scales.shape, (count, 2) if exact else (count,), "scales")
        if len(region) != isinstance(self.alignment, Crop):
            raise TypingError("a crop takes one region, and no other alignment takes any")
        for ends in region:
            require_shape(b, ends.shape, (count, 2), "the region")
        dtype = common_dtype(x, among=None if isinstance(self.filter, Nearest) else FLOATS)
        new = dict(zip(self.axes, checked_sizes(b, b.sizes(sizes)), strict=True))
        return TensorType(dtype, [new.get(axis, size) for axis, size in enumerate(x.shape)])

    def decompose(self, b: Emitter, x: Value, sizes: Value, scales: Value, *region: Value) -> Value:
        copies = isinstance(self.filter, Nearest)
        y, dtype = (x, FLOAT32) if copies else (b.widen(x), dtypes.widened(x.dtype))
        outside = []
        # Inner axes go first: their gathers are the slowest, and the tensor usually grows.
        for entry, axis in sorted(enumerate(self.axes), key=lambda pair: -pair[1]):
            scale = _ratio(b, b.take(scales, entry, 0), dtype)
            stretch = Stretch(x.shape[axis], b.sizes(sizes)[entry], *scale)
            if isinstance(self.alignment, Crop):
                start, end = (b.gather(region[0], *b.alike(entry, side)) for side in (0, 1))
                where = self.alignment.coordinates(b, stretch, b.widen(start), b.widen(end))
                beyond = b.or_(b.lt(where, 0), b.gt(where, stretch.old - 1))
                outside.append(b.unsqueeze(beyond, *range(1, x.rank - axis)))
                position = Position.of_floats(b, where)
            else:
                position = self.alignment.positions(b, stretch)
            y = self._resampled(b, y, axis, stretch, position)
        if isinstance(self.alignment, Crop):
            for beyond in outside:
                y = b.select(beyond, self.alignment.filler(b, y.dtype), y)
        return b.cast(y, x.dtype)

    def _resampled(self, b: Emitter, x: Value, axis: int, stretch: Stretch, at: Position) -> Value:
        last = stretch.old - 1
        if isinstance(self.filter, Nearest):
            return b.take(x, b.clamp(self.filter.element(b, at), 0, last), axis)
        indices, weights = self._taps(b, self.filter, stretch, at, x.dtype)
        inside = b.clamp(indices, 0, last)
        if self.exclude_outside:
            weights = b.select(b.eq(inside, indices), weights, 0)
        if self.exclude_outside or self.antialias:
            total = b.reduce(SUM, weights, [1], keepdims=True)
            weights = b.div(weights, b.select(b.eq(total, 0), 1, total))
        return b.emit(Blend(axis), x, inside, weights)

    def _taps(
        self, b: Emitter, filter: Linear | Cubic, stretch: Stretch, at: Position, dtype: DType
    ) -> tuple[Value, Value]:
        """Tables of indices and of weights, with a row for each new element."""
        radius: Size = filter.radius
        squeeze = b.scalar(1, dtype)
        if self.antialias:
            # With no new elements the scale may be tiny, and the filter vast.
            squeeze = b.select(b.eq(stretch.new, 0), 1, b.min(stretch.scale(b, dtype), 1))
            radius = b.size(b.cast(b.ceil(b.div(radius, squeeze)), INT64))
        offsets = b.add(b.iota(2 * radius), 1 - radius)
        distance = b.abs(b.sub(b.cast(offsets, dtype), b.unsqueeze(at.fraction(b, dtype), 1)))
        return b.add(b.unsqueeze(at.index, 1), offsets), filter.weight(b, b.mul(distance, squeeze))

    def flops(self, operands: Sequence[Value], results: Sequence[Value]) -> Size:
        if isinstance(self.filter, Nearest):
            return 0
        shape, passes = list(operands[0].shape), []
        for axis in sorted(self.axes, reverse=True):
            old, shape[axis] = shape[axis], results[0].shape[axis]
            reads = dims.maximum(old, shape[axis]) if self.antialias else shape[axis]
            passes.append(dims.product([*shape[:axis], reads, *shape[axis + 1 :]]))
        return 4 * self.filter.radius * dims.total(passes)

    batch = batch_along_axes


def _ratio(b: Emitter, scale: Value, dtype: DType) -> list[Value]:
    """One entry of ``scales`` as a numerator and a denominator: integers, where that is exact."""
    if scale.dtype in INDICES:
        return [b.max(b.take(scale, term, 0), 1) for term in (0, 1)]
    if scale.constant is not None and 0 < scale.constant <= _PLAIN_TERM:
        numerator, denominator = float(scale.constant).as_integer_ratio()
        if denominator <= _PLAIN_TERM:
            return b.alike(numerator, denominator)
    return b.alike(b.cast(scale, dtype), 1)
