"""What convolutions and pools share: a window that slides over ``[batch, channels, *lengths]``."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from attrs import frozen

from ir.core import dims
from ir.core.combiner import MAX, SUM
from ir.core.dims import Size
from ir.core.dtypes import Array
from ir.core.emitter import Emitter
from ir.core.errors import OversizedError, TypingError
from ir.core.graph import Value
from ir.core.op import Op
from ir.core.types import Shape, format_shape
from ir.ops.batching import batch_first_operand
from ir.ops.rules import FEW_AXES, require_rank


def extent(size: Size, dilation: int) -> Size:
    """The distance that a window covers, from its first tap to its last."""
    return (size - 1) * dilation + 1


def window_count(length: Size, size: Size, stride: int, dilation: int) -> Size:
    """How many windows fit in a length that includes any padding."""
    return (length - extent(size, dilation)) // stride + 1


def covered_length(count: Size, size: Size, stride: int, dilation: int) -> Size:
    """The length that ``count`` windows span."""
    return (count - 1) * stride + extent(size, dilation)


@frozen(kw_only=True)
class Sliding(Op):
    """An op over windows. Each field has an entry for every spatial axis.

    Windows start ``strides`` apart, and the taps of one window lie ``dilations`` apart.
    """

    widens = True

    strides: tuple[int, ...]
    dilations: tuple[int, ...]
    before: tuple[int, ...]
    after: tuple[int, ...]

    @property
    def geometry(self) -> dict[str, Any]:
        """The fields above, for another op over the same windows."""
        return {name: getattr(self, name) for name in ("strides", "dilations", "before", "after")}

    def check_geometry(self, b: Emitter, x: Value, sizes: Sequence[Size]) -> None:
        require_rank(x, "the input", 3)
        if any(len(entries) != x.rank - 2 for entries in (sizes, *self.geometry.values())):
            raise TypingError(f"the window must have as many spatial axes as {x.type}")
        if min(*self.strides, *self.dilations) < 1:
            raise TypingError("strides and dilations must be positive")
        for size in sizes:
            b.require(dims.at_most(1, size), f"the window {format_shape(tuple(sizes))} is empty")

    def counts(self, lengths: Sequence[Size], sizes: Sequence[Size]) -> tuple[Any, ...]:
        """The number of windows along each axis."""
        padded = map(dims.total, zip(lengths, self.before, self.after, strict=True))
        return tuple(map(window_count, padded, sizes, self.strides, self.dilations))

    def checked_counts(self, b: Emitter, x: Value, sizes: Sequence[Size]) -> Shape:
        self.check_geometry(b, x, sizes)
        if min(*self.before, *self.after) < 0:
            raise TypingError("padding cannot be negative")
        reason = f"a window of {format_shape(tuple(sizes))} must fit in {x.type} and its padding"
        axes = x.shape[2:], self.before, self.after, sizes, self.strides, self.dilations
        for length, before, after, size, stride, dilation in zip(*axes, strict=True):
            least = covered_length(0, size, stride, dilation)
            b.require(dims.at_most(least, length + before + after), reason)
        return self.counts(x.shape[2:], sizes)

    def padded(self, x: Array, fill: float = 0) -> Array:
        if not any((*self.before, *self.after)):
            return x
        axes = zip(self.before, x.shape[2:], self.after, strict=True)
        result = np.full((*x.shape[:2], *map(sum, axes)), fill, x.dtype)
        result[region(self.before, x.shape[2:])] = x
        return result

    def taps(self, x: Array, sizes: Sequence[int], counts: Sequence[int]) -> Array:
        """A view of a padded array as ``[batch, channels, *sizes, *counts]``."""
        steps = zip(x.strides[2:] * 2, self.dilations + self.strides, strict=True)
        # Where there is one tap or one window, the step may be too large for NumPy, and is unused.
        strides = [
            unit * step if length > 1 else 0
            for (unit, step), length in zip(steps, (*sizes, *counts), strict=True)
        ]
        shape = (*x.shape[:2], *sizes, *counts)
        return np.lib.stride_tricks.as_strided(x, shape, (*x.strides[:2], *strides))


@frozen(kw_only=True)
class Grouped(Sliding):
    """A sliding op whose channels fall into groups that do not mix."""

    groups: int = 1

    def per_group(self, b: Emitter, channels: Size, what: str) -> Size:
        if self.groups < 1:
            raise TypingError(f"there must be at least one group, not {self.groups}")
        reason = f"{channels} {what} channels must divide into {self.groups} groups"
        b.require(dims.equal(channels % self.groups, 0), reason)
        return channels // self.groups

    def check_geometry(self, b: Emitter, x: Value, sizes: Sequence[Size]) -> None:
        if x.rank > FEW_AXES:  # windows double the axes
            raise OversizedError(f"{x.rank} axes are too many to convolve; the most is {FEW_AXES}")
        super().check_geometry(b, x, sizes)

    def split(self, x: Array, axis: int) -> Array:
        """A view with the groups on an axis of their own."""
        channels = self.groups, x.shape[axis] // self.groups
        return x.reshape(*x.shape[:axis], *channels, *x.shape[axis + 1 :])

    batch = batch_first_operand


def region(starts: Sequence[int], lengths: Sequence[int]) -> tuple[Any, ...]:
    """An index for a box on the last axes."""
    return ..., *(slice(start, start + n) for start, n in zip(starts, lengths, strict=True))


def blocks(shape: Sequence[int], capacity: int) -> Iterator[tuple[Any, ...]]:
    """Cut a non-empty array into row-major runs of 1 to ``capacity`` elements."""
    capacity = max(capacity, 1)
    cut = next(axis for axis in range(len(shape)) if math.prod(shape[axis + 1 :]) <= capacity)
    most = capacity // math.prod(shape[cut + 1 :])
    pieces = -(-shape[cut] // most)
    whole = [slice(0, length) for length in shape[cut + 1 :]]
    for outer in np.ndindex(*shape[:cut]):
        for piece in range(pieces):
            run = slice(shape[cut] * piece // pieces, shape[cut] * (piece + 1) // pieces)
            yield (*(slice(i, i + 1) for i in outer), run, *whole)


def tap_positions(b: Emitter, size: Size, count: Size, stride: int, dilation: int) -> Value:
    """``[size, count]``: where each tap of each window lies along one axis."""
    return b.add(b.mul(b.positions(size, 0, 2), dilation), b.mul(b.iota(count), stride))


def overlap_add(
    b: Emitter, taps: Value, lengths: Shape, strides: Sequence[int], dilations: Sequence[int]
) -> Value:
    """Add ``[batch, channels, *sizes, *counts]`` into ``[batch, channels, *lengths]``."""
    rank, combiner = len(lengths), MAX if taps.dtype == np.bool_ else SUM
    for axis, (length, stride, dilation) in enumerate(
        zip(lengths, strides, dilations, strict=True)
    ):
        # The axes still to do come first: [batch, channels, *sizes, *counts, *lengths].
        taps = b.move_axis(b.move_axis(taps, 2, 0), 2 + rank - axis, 1)
        positions = tap_positions(b, taps.shape[0], taps.shape[1], stride, dilation)
        zeros = b.full([length, *taps.shape[2:]], 0, taps.dtype)
        taps = b.move_axis(b.scatter(zeros, [positions], taps, combiner), 0, -1)
    return taps


def trim(b: Emitter, x: Value, before: Sequence[Size], lengths: Sequence[Size]) -> Value:
    """``lengths`` elements from ``before`` on each spatial axis; past the end they are zeros."""
    short = (
        dims.maximum(0, s + n - old) for s, n, old in zip(before, lengths, x.shape[2:], strict=True)
    )
    x = b.pad(x, [0] * x.rank, [0, 0, *short])
    for axis, (start, length) in enumerate(zip(before, lengths, strict=True), 2):
        x = b.slice(x, axis, start, length)
    return x


def per_channel(b: Emitter, vector: Value, rank: int) -> Value:
    """A vector that broadcasts along the channels of a tensor of that rank."""
    return b.reshape(vector, [*vector.shape, *[1] * (rank - 2)])
