"""Convolution and its transpose, over any number of spatial axes."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from ir.core import dims
from ir.core.dims import Size
from ir.core.dtypes import FLOATS, NUMBERS, Array
from ir.core.emitter import Emitter
from ir.core.errors import TypingError
from ir.core.graph import Value
from ir.core.op import Composite, from_types
from ir.core.types import Shape, TensorType, Type
from ir.ops.fallbacks import windows
from ir.ops.matmul import exactly
from ir.ops.rules import common_dtype, element_count, require_shape
from ir.ops.windows import (
    Grouped,
    blocks,
    covered_length,
    overlap_add,
    per_channel,
    region,
    trim,
)

_SCRATCH = 1 << 20
"""The most elements that a kernel unfolds for one matrix product."""

_CACHED = 1 << 15
"""How many elements stay in the cache between one tap and the next."""


class Conv(Grouped):
    """Correlate ``x: [n, c, *lengths]`` with ``w: [m, c / groups, *sizes]``, and add ``bias: [m]``.

    There are one or more spatial axes, and the other attributes have an entry for each. ``x`` is
    padded with ``before`` and ``after`` zeros. Windows start ``strides`` apart, and their taps lie
    ``dilations`` apart. Group ``g`` of the ``m`` filters reads group ``g`` of the channels.

    The result is ``[n, m, *counts]``, with a position for each window that fits, which may be none.
    Integers are exact, and wrap as their dtype does.
    """

    @from_types
    def infer(self, b: Emitter, x: Value, w: Value, bias: Value) -> Type:
        shape = self.result_shape(b, x, w)
        require_shape(b, bias.shape, w.shape[:1], "the bias")
        return TensorType(common_dtype(x, w, bias, among=NUMBERS), shape)

    def result_shape(self, b: Emitter, x: Value, w: Value) -> Shape:
        counts = self.checked_counts(b, x, w.shape[2:])
        self.per_group(b, w.shape[0], "output")
        reason = (
            f"the channels of {x.type} must match the weights {w.type} in {self.groups} group(s)"
        )
        b.require(dims.equal(x.shape[1], w.shape[1] * self.groups), reason)
        return (x.shape[0], w.shape[0], *counts)

    def evaluate(self, x: Array, w: Array, bias: Array) -> Array:
        if x.dtype in FLOATS:
            return _add_bias(self._correlate(x, w), bias)
        return _add_bias(exactly(self._correlate, x, w, math.prod(w.shape[1:])), bias)

    def _correlate(self, x: Array, w: Array) -> Array:
        if self.groups == 1 and len(w) > 1 and not w.strides[0]:
            # One filter, broadcast. BLAS would round each copy's sums differently.
            return np.repeat(self._correlate(x, w[:1]), len(w), axis=1)
        sizes = w.shape[2:]
        counts = self.counts(x.shape[2:], sizes)
        y = np.empty((len(x), len(w), *counts), x.dtype)
        if y.size:
            # Rows of an image are too short for shifted slices, which then take twice as long.
            shifts = w.shape[:2] == (self.groups, 1) and len(sizes) == 1
            kernel = _shift_and_add if shifts else self._unfold_and_multiply
            kernel(self.taps(self.padded(x), sizes, counts), w, y)
        return y

    def _unfold_and_multiply(self, taps: Array, w: Array, y: Array) -> None:
        """Windows become the columns of a matrix: with no copy, if each is one element of ``x``."""
        counts, depth = y.shape[2:], math.prod(w.shape[1:])
        taps, y = self.split(taps, 1), self.split(y, 1)
        filters = self.split(w.reshape(len(w), depth), 0)
        for n, g, *run in blocks((*y.shape[:2], *counts), _SCRATCH // max(depth, 1)):
            part = y[n, g, :, *run]
            width = math.prod(part.shape[3:])
            columns = taps[n, g, ..., *run].reshape(*part.shape[:2], depth, width)
            # The run is row-major, so reshaping the part gives a view.
            np.matmul(filters[g], columns, out=part.reshape(*part.shape[:3], width))

    def flops(self, operands: Sequence[Value], results: Sequence[Value]) -> Size:
        return 2 * element_count(results[0]) * dims.product(operands[1].shape[1:])

    forms = (
        *(windows.bias_after, windows.padded_first, windows.phases_as_batch),
        *(windows.with_unit_axis, windows.group_by_group),
    )
    fallbacks = (windows.conv_by_matmul,)


class ConvTranspose(Grouped, Composite):
    """Spread ``x: [n, c, *counts]`` through ``w: [c, m / groups, *sizes]``, and add ``bias: [m]``.

    Each element of ``x`` adds one window to the result, ``[n, m, *lengths]``. ``before`` and
    ``after`` elements are then cut from the ends; a negative ``after`` lengthens the result.
    """

    def infer(self, b: Emitter, x: Value, w: Value, bias: Value) -> Type:
        self.check_geometry(b, x, w.shape[2:])
        if min(self.before) < 0:
            raise TypingError("padding cannot be negative")
        reason = f"the channels of {x.type} must match the weights {w.type}"
        b.require(dims.equal(x.shape[1], w.shape[0]), reason)
        self.per_group(b, w.shape[0], "input")
        channels, lengths = w.shape[1] * self.groups, self._lengths(x.shape, w.shape)
        require_shape(b, bias.shape, (channels,), "the bias")
        for length in lengths:
            b.require(dims.at_most(0, length), "the padding cannot be longer than the result")
        return TensorType(common_dtype(x, w, bias, among=FLOATS), (x.shape[0], channels, *lengths))

    def _covered(self, x: Sequence[Size], w: Sequence[Size]) -> tuple[Any, ...]:
        return tuple(map(covered_length, x[2:], w[2:], self.strides, self.dilations))

    def _lengths(self, x: Sequence[Size], w: Sequence[Size]) -> tuple[Any, ...]:
        axes = zip(self._covered(x, w), self.before, self.after, strict=True)
        return tuple(length - before - after for length, before, after in axes)

    def evaluate(self, x: Array, w: Array, bias: Array) -> Array:
        lengths = self._lengths(x.shape, w.shape)
        room = np.maximum(self._covered(x.shape, w.shape), np.add(self.before, lengths))
        y = np.zeros((len(x), len(bias), *room), x.dtype)
        if x.size and w.size:
            self._multiply_and_fold(x, w, self.taps(y, w.shape[2:], x.shape[2:]))
        return _add_bias(np.ascontiguousarray(y[region(self.before, lengths)]), bias)

    def _multiply_and_fold(self, x: Array, w: Array, taps: Array) -> None:
        counts, sizes, depth = x.shape[2:], w.shape[2:], math.prod(w.shape[1:])
        x, taps = self.split(x, 1), self.split(taps, 1)
        filters = self.split(w.reshape(len(w), depth), 0).swapaxes(1, 2)
        for n, g, *run in blocks((*x.shape[:2], *counts), _SCRATCH // depth):
            part, target = x[n, g, :, *run], taps[n, g, ..., *run]
            spread = (filters[g] @ part.reshape(*part.shape[:3], -1)).reshape(target.shape)
            for tap in np.ndindex(*sizes):  # windows overlap, but no one tap of theirs does
                target[:, :, :, *tap] += spread[:, :, :, *tap]

    def decompose(self, b: Emitter, x: Value, w: Value, bias: Value) -> Value:
        """Zeros between the elements and a ``conv`` would turn an infinite weight into NaNs."""
        batch, counts, depth = x.shape[0], x.shape[2:], w.shape[0] // self.groups
        filters = b.reshape(w, [self.groups, depth, dims.product(w.shape[1:])])
        columns = b.reshape(x, [batch, self.groups, depth, dims.product(counts)])
        spread = b.matmul(b.transpose(filters, [0, 2, 1]), columns)
        taps = b.reshape(spread, [batch, *bias.shape, *w.shape[2:], *counts])
        room = tuple(dims.maximum(0, length) for length in self._covered(x.shape, w.shape))
        y = overlap_add(b, taps, room, self.strides, self.dilations)
        y = trim(b, y, self.before, self._lengths(x.shape, w.shape))
        return b.add(y, per_channel(b, bias, y.rank))

    def flops(self, operands: Sequence[Value], results: Sequence[Value]) -> Size:
        return 2 * element_count(operands[0]) * dims.product(operands[1].shape[1:])


def _shift_and_add(taps: Array, w: Array, y: Array) -> None:
    """A depthwise convolution along one axis: a multiply-add for each tap, block by block."""
    for n, c, run in blocks(y.shape, _CACHED):
        part = y[n, c, run]
        np.multiply(taps[n, c, 0, run], w[c, :, 0], out=part)
        product = np.empty_like(part)
        for tap in range(1, w.shape[2]):
            part += np.multiply(taps[n, c, tap, run], w[c, :, tap], out=product)


def _add_bias(y: Array, bias: Array) -> Array:
    if bias.any():
        y += bias.reshape(-1, *[1] * (y.ndim - 2))
    return y
