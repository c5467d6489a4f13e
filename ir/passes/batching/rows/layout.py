"""Where the rows of a batch lie in a tensor."""

from __future__ import annotations

from attrs import frozen

from ir.core import dims
from ir.core.dims import Size
from ir.core.errors import TransformError
from ir.core.graph import Value
from ir.core.types import Shape


@frozen
class Layout:
    """The rows take turns along ``axis``, each with ``run`` places, and may do so several times.

    If ``run`` is a mask, the axis has a place for each of its true elements, which belongs to that
    element's row. One row's tensor is its own places, in order.
    """

    axis: int
    run: Size | Value

    @property
    def is_ragged(self) -> bool:
        return isinstance(self.run, Value)

    def on(self, axis: int) -> Layout:
        return Layout(axis, self.run)

    def turns(self, size: Size, count: int) -> Size | None:
        """How many turns each row has in so many places, if all have as many."""
        return None if isinstance(self.run, Value) else quotient(size, count * self.run)

    def reshaped(self, source: Shape, target: Shape, count: int) -> Layout | None:
        """The same elements in another shape, if one of its axes tells the rows apart."""
        behind = dims.product(source[self.axis + 1 :])
        for axis, size in enumerate(target):
            now_behind = dims.product(target[axis + 1 :])
            if isinstance(self.run, Value):
                if (size, now_behind) == (source[self.axis], behind):
                    return self.on(axis)
                continue
            run = quotient(self.run * behind, now_behind)
            if run is not None and quotient(size, count * run) is not None:
                return Layout(axis, run)
        return None


def one_turn(shape: Shape, axis: int, count: int) -> Layout | None:
    """The rows one after another, filling the axis."""
    run = quotient(shape[axis], count)
    return None if run is None else Layout(axis, run)


def quotient(size: Size, divisor: Size) -> Size | None:
    """``size / divisor``, if that is whole in every run."""
    if divisor == 0:
        return None
    whole = size // divisor
    return whole if whole * divisor == size else None


class MixedRowsError(TransformError):
    """One row's result is not shown to be the same function of that row as any other's is."""


class SharedInputError(MixedRowsError):
    """An input was taken to be shared by the rows, and would have to hold them instead."""

    value: Value
    layout: Layout

    @classmethod
    def of(cls, message: str, value: Value, layout: Layout) -> SharedInputError:
        error = cls(message)
        error.value, error.layout = value, layout
        return error
