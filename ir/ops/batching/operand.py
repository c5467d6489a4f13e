"""One value of a graph, for every sample of a batch."""

from __future__ import annotations

from collections.abc import Collection, Sequence

from attrs import evolve, frozen

from ir.core.dims import Size
from ir.core.emitter import Emitter
from ir.core.errors import TransformError
from ir.core.graph import Value
from ir.core.types import Shape, TensorType, Type
from ir.ops.rules import inserted, replaced, with_rank


class RaggedError(TransformError):
    """The samples cannot go side by side, in one tensor or through one run of a loop."""


@frozen
class Batched:
    """``count`` samples, which lie along ``axis`` of ``value``, or else all share ``value``.

    The batch has that axis to itself if ``length`` is None. Otherwise it is merged with an axis of
    the samples, and each takes up ``length`` places in turn. A rule leaves the batch where it is
    if it can, so that the new graph has no more reshapes and transposes than the old one.
    """

    value: Value
    count: Size
    axis: int | None = None
    length: Size | None = None

    @property
    def shared(self) -> bool:
        return self.axis is None

    @property
    def position(self) -> int:
        """``axis``, for an operand that is not shared."""
        assert self.axis is not None
        return self.axis

    @property
    def shape(self) -> Shape:
        """The shape of one sample."""
        if self.axis is None:
            return self.value.shape
        return replaced(self.value.shape, self.axis, *self._lengths)

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def type(self) -> Type:
        """The type of one sample."""
        return self.value.type if self.shared else TensorType(self.value.dtype, self.shape)

    @property
    def _lengths(self) -> Shape:
        return () if self.length is None else (self.length,)

    def place(self, axis: int) -> int:
        """Which axis of ``value`` is that axis of a sample."""
        return axis + (self.length is None and axis >= self.position)

    def like(self, value: Value, shift: int = 0) -> Batched:
        """A result that holds the batch in the same way, ``shift`` axes further on."""
        return evolve(self, value=value, axis=None if self.shared else self.position + shift)

    def spread(self, entries: Sequence[Size], own: Size) -> Shape:
        """An entry for each axis of ``value``, from one for each of a sample's and the batch's."""
        change = inserted if self.length is None else replaced
        return change(entries, self.position, own)

    def stacked(self, b: Emitter, axis: int = 0) -> Value:
        """The samples, stacked on a new axis."""
        shape = inserted(self.shape, axis, self.count)
        if self.axis is None:
            return b.broadcast(b.unsqueeze(self.value, axis) if axis else self.value, shape)
        low, high = sorted((axis, self.axis))
        if all(size == 1 for size in self.shape[low:high]):
            return b.reshape(self.value, shape)
        return b.move_axis(self.stacked(b, self.axis), self.axis, axis)

    def joined(self, b: Emitter, axis: int) -> Value:
        """The samples, concatenated along one of their axes."""
        shape = replaced(self.shape, axis, self.count * self.shape[axis])
        if self.shape[axis] == 1 and self.axis is None:
            return b.broadcast(self.value, shape)
        if self.shape[axis] == 1 == self.length and self.axis != axis:
            between = self.shape[min(axis, self.position) : max(axis, self.position)]
            if any(size != 1 for size in between):
                swap = {axis: self.position, self.position: axis}
                return b.transpose(self.value, [swap.get(i, i) for i in range(self.rank)])
        return b.reshape(self.stacked(b, axis), shape)

    def apart(self, b: Emitter, axis: int | None = None) -> Batched:
        """With the batch on an axis of its own: by default, where it is."""
        axis = self.position if axis is None else axis
        return Batched(self.stacked(b, axis), self.count, axis)

    def merged(self, b: Emitter, axis: int) -> Batched:
        """With the batch merged into an axis of the samples."""
        return Batched(self.joined(b, axis), self.count, axis, self.shape[axis])

    def clear_of(self, b: Emitter, axes: Collection[int]) -> Batched:
        """With the batch merged into none of these axes."""
        return self.apart(b) if self.length is not None and self.axis in axes else self

    def before_last(self, b: Emitter, core: int) -> Batched:
        """With the batch in front of the last ``core`` axes of the samples."""
        return self if self.position < self.value.rank - core else self.apart(b, 0)

    def with_rank(self, b: Emitter, rank: int) -> Batched:
        """With leading axes of size 1 added to each sample."""
        if (self.axis, self.length) == (0, None):
            return self.like(b.reshape(self.value, [self.count, *with_rank(self.shape, rank)]))
        extra = rank - self.rank
        value = b.reshape(self.value, with_rank(self.value.shape, self.value.rank + extra))
        return self.like(value, extra)

    def tidied(self, b: Emitter) -> Batched:
        """With the batch in the place of the unit axis that follows it, if one does."""
        if self.axis is None or self.length is not None:
            return self
        return self.merged(b, self.axis) if self.shape[self.axis :][:1] == (1,) else self


def all_shared(*operands: Batched) -> bool:
    return all(operand.shared for operand in operands)
