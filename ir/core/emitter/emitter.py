"""All the shorthands together, with those for products and reductions."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Protocol, TypeAlias

from ir.core import dims
from ir.core.axes import normalize_axes, normalize_axis
from ir.core.combiner import PROD
from ir.core.emitter.arithmetic import Arithmetic
from ir.core.emitter.arranging import Arranging
from ir.core.graph import Value
from ir.core.op import built_in

Axes: TypeAlias = Iterable[int] | int | None


class Emitter(Arithmetic, Arranging, Protocol):
    """The builder, with a shorthand for each common op. Any other goes through ``emit``."""

    def matmul(self, x: Value, y: Value) -> Value:
        return self.emit(built_in("matmul"), *self.alike(x, y))

    def reduce(self, combiner: str, x: Value, axes: Axes = None, keepdims: bool = False) -> Value:
        """``axes=None`` is all of them."""
        return self.emit(built_in("reduce", combiner, _reduced_axes(x, axes), keepdims), x)

    def mean(self, x: Value, axes: Axes = None, keepdims: bool = False) -> Value:
        return self.emit(built_in("mean", _reduced_axes(x, axes), keepdims), x)

    def count(self, x: Value, axes: Axes = None) -> Value:
        """How many elements a reduction over ``axes`` combines, as an int64 scalar."""
        chosen = _reduced_axes(x, axes)
        if x.type.shape is not None and chosen is not None:
            return self.scalar(dims.product(x.shape[axis] for axis in chosen))
        sizes = self.shape_of(x)
        if chosen is not None:
            sizes = self.gather(sizes, self.vector(chosen))
        return self.reduce(PROD, sizes, None)

    def arg_reduce(self, combiner: str, x: Value, axis: int = -1) -> Value:
        return self.emit(built_in("arg_reduce", combiner, normalize_axis(axis, x.rank)), x)

    def cumulate(self, combiner: str, x: Value, axis: int = -1) -> Value:
        return self.emit(built_in("cumulate", combiner, normalize_axis(axis, x.rank)), x)

    def argsort(self, x: Value, axis: int = -1) -> Value:
        return self.emit(built_in("argsort", normalize_axis(axis, x.rank)), x)


def _reduced_axes(x: Value, axes: Axes) -> tuple[int, ...] | None:
    axes = [axes] if isinstance(axes, int) else axes
    if x.type.shape is None:
        return None if axes is None else tuple(axes)
    return tuple(range(x.rank) if axes is None else sorted(normalize_axes(axes, x.rank)))
