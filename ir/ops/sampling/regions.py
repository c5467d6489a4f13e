"""Pooling regions of interest to a fixed size. Their sizes differ, so they are taken in turn."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce

import numpy as np
from attrs import frozen

from ir.core import dims
from ir.core.combiner import MAX, SUM
from ir.core.dims import Size
from ir.core.dtypes import FLOATS, INDICES, INT64
from ir.core.emitter import Emitter
from ir.core.errors import TypingError
from ir.core.graph import Value
from ir.core.op import Composite
from ir.core.types import TensorType, Type
from ir.ops.batching import Batched
from ir.ops.control import scan
from ir.ops.rules import common_dtype, element_count, require_rank, require_shape
from ir.ops.sampling.filters import Linear
from ir.ops.sampling.sampler import Outside, Sampler


@frozen
class _RegionPooling(Composite):
    widens = True

    bins: tuple[int, ...]
    scale: float

    def infer(self, b: Emitter, x: Value, boxes: Value, images: Value) -> Type:
        require_rank(x, "the input", 4, 4)
        require_rank(images, "the list of batch indices", 1, 1)
        require_shape(b, boxes.shape, (*images.shape, 4), "the list of regions")
        common_dtype(images, among=INDICES)
        if len(self.bins) != 2 or min(self.bins) < 1:
            raise TypingError(f"the output size {list(self.bins)} must be two positive numbers")
        dtype = common_dtype(x, boxes, among=FLOATS)
        return TensorType(dtype, (boxes.shape[0], x.shape[1], *self.bins))

    def batch(self, b: Emitter, x: Batched, boxes: Batched, images: Batched) -> Batched:
        count, each = x.count, x.shape[0]
        if not x.shared:
            self._check_images(b, each, images.value)  # or it could reach another sample's image
            firsts = b.mul(b.positions(count, 0, 2), each)
            images = Batched(b.add(images.stacked(b), firsts), count, 0)
        pool = x.value if x.shared else x.joined(b, 0)
        pooled = b.emit(self, pool, boxes.joined(b, 0), images.joined(b, 0))
        return Batched(pooled, count, 0, boxes.shape[0])

    def _check_images(self, b: Emitter, count: Size, images: Value) -> None:
        exists = b.and_(b.ge(images, 0), b.lt(images, count))
        b.check(exists, "the batch index of a region is out of range")

    def _ends(self, b: Emitter, box: Value, axis: int) -> list[Value]:
        """Where a box starts and ends along the rows (0) or the columns (1)."""
        return [b.take(box, corner - axis, 0) for corner in (1, 3)]


@frozen
class RoiAlign(_RegionPooling):
    """Cut each region into ``bins``, and average a grid of bilinear samples in each.

    The operands are ``x``, ``[batch, channels, height, width]``; ``boxes``, rows of
    ``x1, y1, x2, y2`` that are multiplied by ``scale``; and the int64 index of each box's image.
    The result is ``[boxes, channels, *bins]``.

    A bin has ``samples`` each way or, for None, one for each element that it spans. If ``aligned``,
    boxes move back by half an element; if not, they span at least one. ``maximum`` takes the
    greatest weighted neighbour of any sample in the place of the average.
    """

    samples: int | None
    aligned: bool
    maximum: bool

    def decompose(self, b: Emitter, x: Value, boxes: Value, images: Value) -> Value:
        self._check_images(b, x.shape[0], images)
        sampler = Sampler.of(b, x, Linear(), Outside.ZERO)

        def pool(b: Emitter, box: Value, image: Value) -> Value:
            (rows, down), (columns, across) = (
                self._points(b, box, axis, x.shape[2 + axis]) for axis in (0, 1)
            )
            terms = sampler.terms(b, image, [b.unsqueeze(rows, 1, 3), b.unsqueeze(columns, 0, 2)])
            count = b.mul(down, across)
            if self.maximum:
                return b.select(b.eq(count, 0), 0, b.reduce(MAX, reduce(b.max, terms), [0, 1]))
            return b.div(b.reduce(SUM, reduce(b.add, terms), [0, 1]), b.max(count, 1))

        corners = b.sub(b.mul(boxes, self.scale), 0.5 if self.aligned else 0)
        (pooled,) = scan(b, pool, [], [corners, images])
        return b.move_axis(pooled, -1, 1)

    def _points(self, b: Emitter, box: Value, axis: int, length: Size) -> tuple[Value, Value]:
        """The coordinates ``[samples, bins]`` along one axis, and the number of samples."""
        start, end = self._ends(b, box, axis)
        span = b.sub(end, start) if self.aligned else b.max(b.sub(end, start), 1)
        step = b.div(span, self.bins[axis])
        count = b.scalar(self.samples or b.max(b.ceil(step), 0), box.dtype)
        samples = b.cast(b.positions(b.size(b.cast(count, INT64)), 0, 2), box.dtype)
        starts = b.add(start, b.mul(b.cast(b.iota(self.bins[axis]), box.dtype), step))
        points = b.add(starts, b.div(b.mul(b.add(samples, 0.5), step), count))
        # A point up to one element outside still reads the border.
        near = b.and_(b.ge(points, -1), b.le(points, length))
        return b.select(near, b.clamp(points, 0, length - 1), length), count

    def flops(self, operands: Sequence[Value], results: Sequence[Value]) -> Size:
        """An adaptive grid counts as one sample, the least that it has."""
        return 8 * (self.samples or 1) ** 2 * element_count(results[0])


@frozen
class RoiPool(_RegionPooling):
    """Cut each region into ``bins``, and take the greatest element that each touches, or else 0.

    The operands and the result are as in ``roi_align``. Corners round to the nearest element, and
    both belong to the region.
    """

    def decompose(self, b: Emitter, x: Value, boxes: Value, images: Value) -> Value:
        self._check_images(b, x.shape[0], images)
        channels_last = b.move_axis(x, 1, -1)

        def pool(b: Emitter, box: Value, image: Value) -> Value:
            rows, columns = (self._edges(b, box, axis, x.shape[2 + axis]) for axis in (0, 1))
            pooled = b.take(channels_last, image, 0)
            for axis, (starts, ends) in enumerate((rows, columns)):
                pooled = _greatest_between(b, pooled, axis, starts, ends)
            return pooled

        scaled = b.mul(boxes, self.scale)
        nearest = b.floor(b.add(b.abs(scaled), 0.5))
        corners = b.select(b.lt(scaled, 0), b.neg(nearest), nearest)
        (pooled,) = scan(b, pool, [], [corners, images])
        return b.move_axis(pooled, -1, 1)

    def _edges(self, b: Emitter, box: Value, axis: int, length: Size) -> list[Value]:
        """Where each bin starts, and where it ends."""
        start, end = self._ends(b, box, axis)
        step = b.div(b.max(b.add(b.sub(end, start), 1), 1), self.bins[axis])
        bins = b.cast(b.iota(self.bins[axis]), box.dtype)
        edges = b.floor(b.mul(bins, step)), b.ceil(b.mul(b.add(bins, 1), step))
        return [b.cast(b.clamp(b.add(start, edge), 0, length), INT64) for edge in edges]


def _greatest_between(b: Emitter, x: Value, axis: int, starts: Value, ends: Value) -> Value:
    """The maximum of each range along an axis, or 0 for an empty range."""
    widths = b.sub(ends, starts)
    widest = dims.maximum(b.size(b.reduce(MAX, widths, None)), 0)
    indices = b.add(starts, b.positions(widest, 0, 2))
    inner = range(1 + axis - x.rank, 0)
    taken = b.take(x, b.min(indices, x.shape[axis] - 1), axis)
    within = b.select(b.unsqueeze(b.lt(indices, ends), *inner), taken, -np.inf)
    return b.select(b.unsqueeze(b.le(widths, 0), *inner), 0, b.reduce(MAX, within, [axis]))
