"""Convolution whose taps are moved by learnt offsets."""

from __future__ import annotations

from collections.abc import Sequence

from attrs import frozen

from ir.core import dims
from ir.core.dims import Size
from ir.core.dtypes import FLOATS
from ir.core.emitter import Emitter
from ir.core.errors import TypingError
from ir.core.graph import Value
from ir.core.op import Composite
from ir.core.types import TensorType, Type
from ir.ops.batching import Batched, batch_merged
from ir.ops.rules import common_dtype, element_count, require_rank, require_shape
from ir.ops.sampling.filters import Linear
from ir.ops.sampling.sampler import Outside, Sampler
from ir.ops.windows import Sliding, per_channel, tap_positions


@frozen(kw_only=True)
class DeformConv(Sliding, Composite):
    """A convolution that samples each tap at an offset, linearly, and scales it by a mask.

    The operands are ``x`` and ``weights``, as in ``conv``; ``offsets``,
    ``[batch, offset_groups * taps * spatial axes, *counts]``; ``mask``,
    ``[batch, offset_groups * taps, *counts]``; and a ``bias`` for each output channel.
    """

    groups: int
    offset_groups: int

    def infer(
        self, b: Emitter, x: Value, weights: Value, offsets: Value, mask: Value, bias: Value
    ) -> Type:
        require_rank(x, "the input", 3)
        require_rank(weights, "the weights", x.rank, x.rank)
        if min(self.groups, self.offset_groups) < 1:
            raise TypingError("the numbers of groups must be positive")
        (batch, channels, *_), (filters, depth, *window) = x.shape, weights.shape
        counts = self.checked_counts(b, x, window)
        reason = f"the channels of {x.type} and {weights.type} must divide into the groups"
        b.require(dims.equal(channels, depth * self.groups), reason)
        b.require(dims.equal(filters % self.groups, 0), reason)
        b.require(dims.equal(channels % self.offset_groups, 0), reason)
        taps = self.offset_groups * dims.product(window)
        require_shape(b, offsets.shape, (batch, taps * len(window), *counts), "the offset")
        require_shape(b, mask.shape, (batch, taps, *counts), "the mask")
        require_shape(b, bias.shape, (filters,), "the bias")
        dtype = common_dtype(x, weights, offsets, mask, bias, among=FLOATS)
        return TensorType(dtype, (batch, filters, *counts))

    def decompose(
        self, b: Emitter, x: Value, weights: Value, offsets: Value, mask: Value, bias: Value
    ) -> Value:
        (batch, channels, *lengths), (filters, depth, *window) = x.shape, weights.shape
        counts = self.counts(lengths, window)
        # Each group of offsets gets an image of its own.
        images = batch * self.offset_groups
        grouped = b.reshape(x, [images, channels // self.offset_groups, *lengths])
        points = (images, *window, *counts)
        moves = b.reshape(offsets, [images, *window, len(window), *counts])
        coordinates = [self._coordinate(b, moves, axis) for axis in range(len(window))]
        sampler = Sampler.of(b, grouped, Linear(), Outside.ZERO)
        samples = sampler.sample(b, b.positions(images, 0, len(points)), coordinates)
        masked = b.move_axis(b.mul(samples, b.reshape(mask, [*points, 1])), -1, 1)
        inner = depth * dims.product(window)
        y = b.matmul(
            b.reshape(weights, [self.groups, filters // self.groups, inner]),
            b.reshape(masked, [batch, self.groups, inner, dims.product(counts)]),
        )
        return b.add(b.reshape(y, [batch, filters, *counts]), per_channel(b, bias, x.rank))

    def _coordinate(self, b: Emitter, moves: Value, axis: int) -> Value:
        """``[images, *window, *counts]``: where each tap lands along one axis."""
        rank = len(self.strides)
        move = b.take(moves, axis, 1 + rank)
        size, count = move.shape[1 + axis], move.shape[1 + rank + axis]
        regular = tap_positions(b, size, count, self.strides[axis], self.dilations[axis])
        spread = b.unsqueeze(regular, *(i for i in range(2 * rank) if i % rank != axis))
        return b.add(b.cast(b.sub(spread, self.before[axis]), move.dtype), move)

    def flops(self, operands: Sequence[Value], results: Sequence[Value]) -> Size:
        return 2 * element_count(results[0]) * dims.product(operands[1].shape[1:])

    def batch(self, b: Emitter, *operands: Batched) -> tuple[Batched, ...] | None:
        return batch_merged(self, b, operands, [0, None, 0, 0, None])
