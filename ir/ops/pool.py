"""Ops that combine the elements of each window, channel by channel."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import reduce

import numpy as np
from attrs import frozen

from ir.core.combiner import MAX, SUM, Combiner
from ir.core.dims import Size
from ir.core.dtypes import FLOATS, NUMBERS, Array
from ir.core.emitter import Emitter
from ir.core.errors import TypingError
from ir.core.graph import Value
from ir.core.op import Composite
from ir.core.types import TensorType, Type
from ir.ops.batching import batch_first_operand
from ir.ops.fallbacks import windows
from ir.ops.rules import at, common_dtype, element_count
from ir.ops.windows import Sliding, blocks

_CACHED = 1 << 17
"""How many elements stay in the cache between one tap and the next."""

_LONG_WINDOW = 32
"""From this size, one NumPy reduction beats a pass for each tap, and sums drift less."""


@frozen(kw_only=True)
class _Pool(Sliding):
    sizes: tuple[int, ...]

    def infer(self, b: Emitter, x: Value) -> Type:
        counts = self.checked_counts(b, x, self.sizes)
        return TensorType(common_dtype(x, among=NUMBERS), (*x.shape[:2], *counts))

    def flops(self, operands: Sequence[Value], results: Sequence[Value]) -> Size:
        return element_count(results[0]) * math.prod(self.sizes)

    def _reduction(self, combiner: Combiner) -> ReduceWindow:
        return ReduceWindow(combiner=combiner, sizes=self.sizes, **self.geometry)

    batch = batch_first_operand


@frozen(kw_only=True)
class ReduceWindow(_Pool):
    """The ``sum`` or the ``max`` of each window of ``sizes`` in ``[n, c, *lengths]``.

    Windows are placed as in ``conv``, but the padding is the combiner's identity, and may be wider
    than a window. The result is ``[n, c, *counts]``, of floats or integers. A NaN spreads.
    """

    combiner: Combiner

    def infer(self, b: Emitter, x: Value) -> Type:
        if self.combiner not in (SUM, MAX):
            raise TypingError(f"windows are combined by sum or max, not {self.combiner.value}")
        return super().infer(b, x)

    def evaluate(self, x: Array) -> Array:
        y = np.empty((*x.shape[:2], *self.counts(x.shape[2:], self.sizes)), x.dtype)
        if y.size:
            for block in blocks(x.shape[:2], _CACHED // max(1, math.prod(x.shape[2:]))):
                part = self.padded(x[block], self.combiner.identity(x.dtype))
                y[block] = reduce(self._along, range(len(self.sizes)), part)
        return y

    def _along(self, x: Array, axis: int) -> Array:
        """A box is combined one axis after another, which takes fewer passes than tap by tap."""
        size, dilation = self.sizes[axis], self.dilations[axis]
        starts, combine = slice(None, None, self.strides[axis]), self.combiner.ufunc
        windows = np.lib.stride_tricks.sliding_window_view(x, (size - 1) * dilation + 1, axis + 2)
        taps: Array = windows[at(*[slice(None)] * (axis + 2), starts)][..., ::dilation]
        if size == 1:
            return taps[..., 0]
        if size >= _LONG_WINDOW:
            drifts = self.combiner is SUM and x.dtype in FLOATS
            return np.asarray(combine.reduce(taps, -1, np.float64 if drifts else x.dtype), x.dtype)
        result: Array = combine(taps[..., 0], taps[..., 1])
        for tap in range(2, size):
            combine(result, taps[..., tap], out=result)
        return result

    def padded_first(self, b: Emitter, x: Value) -> Value | None:
        return windows.padded_first(self, b, x, fill=self.combiner.identity(x.dtype))

    def axis_by_axis(self, b: Emitter, x: Value) -> Value:
        return windows.pooled(b, self, self.combiner, self.sizes, x)

    forms, fallbacks = (padded_first, windows.with_unit_axis), (axis_by_axis,)


class MaxPool(_Pool, Composite):
    """The greatest element of each window, placed as in ``reduce_window``; padding never wins."""

    def evaluate(self, x: Array) -> Array:
        return self._reduction(MAX).evaluate(x)

    def decompose(self, b: Emitter, x: Value) -> Value:
        return b.emit(self._reduction(MAX), x)

    forms = (windows.with_unit_axis,)


@frozen(kw_only=True)
class AvgPool(_Pool, Composite):
    """The mean of each window of floats, placed as in ``reduce_window``.

    Padding counts as zeros if ``counts_padding`` is set, and otherwise is left out of the mean.
    """

    counts_padding: bool = False

    def infer(self, b: Emitter, x: Value) -> Type:
        common_dtype(x, among=FLOATS)
        return super().infer(b, x)

    @property
    def _counts_every_tap(self) -> bool:
        return self.counts_padding or not any((*self.before, *self.after))

    def evaluate(self, x: Array) -> Array:
        add_up = self._reduction(SUM).evaluate
        sums = add_up(x)
        if self._counts_every_tap:
            sums /= math.prod(self.sizes)
        else:
            sums /= add_up(np.ones((1, 1, *x.shape[2:]), x.dtype))
        return sums

    def decompose(self, b: Emitter, x: Value) -> Value:
        add_up = self._reduction(SUM)
        if self._counts_every_tap:
            return b.div(b.emit(add_up, x), math.prod(self.sizes))
        return b.div(b.emit(add_up, x), b.emit(add_up, b.full([1, 1, *x.shape[2:]], 1, x.dtype)))

    forms = (windows.with_unit_axis,)
