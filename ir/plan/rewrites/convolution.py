"""Convolutions whose results lie channels last in memory.

Shapes stay ``[batch, channels, *lengths]`` and only strides change, so every other kernel reads
such a result as it is, and the elementwise ones pass its layout on.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from attrs import frozen

from ir.dtypes import Array
from ir.graph import Node, Value
from ir.ops.conv import Conv
from ir.ops.elementwise import Add
from ir.ops.pool import MaxPool
from ir.ops.windows import Sliding, blocks
from ir.plan.draft import Draft, Fused, is_large_float
from ir.plan.rewrites.arithmetic import per_channel
from ir.types import TensorType

_UNFOLDED = 1 << 19
"""The most elements that are unfolded for one matrix product."""

_FEW_CHANNELS = 8
"""With fewer, the runs that a channels-last kernel copies or multiplies are too short."""


def _last(x: Array) -> Array:
    return x.transpose(0, *range(2, x.ndim), 1)


def _first(x: Array) -> Array:
    return x.transpose(0, -1, *range(1, x.ndim - 1))


def _padded(window: Sliding, x: Array, fill: float) -> Array:
    """``[batch, *lengths, channels]``, contiguous."""
    x = _last(x)
    if not any(window.before) and not any(window.after):
        return np.ascontiguousarray(x)
    margins = [*zip(window.before, x.shape[1:-1], window.after, strict=True)]
    result = inner = np.empty((len(x), *map(sum, margins), x.shape[-1]), x.dtype)
    for axis, (before, length, _) in enumerate(margins, 1):
        whole = (slice(None),) * axis
        inner[*whole, :before] = inner[*whole, before + length :] = fill
        inner = inner[*whole, before : before + length]
    inner[...] = x
    return result


def _windows(window: Sliding, x: Array, sizes: Sequence[int], fill: float = 0) -> Array:
    """A view as ``[batch, *counts, *sizes, channels]``."""
    counts = window.counts(x.shape[2:], sizes)
    x = _padded(window, x, fill)
    steps = zip(
        x.strides[1:-1] * 2, window.strides + window.dilations, (*counts, *sizes), strict=True
    )
    strides = [unit * step if length > 1 else 0 for unit, step, length in steps]
    shape = (len(x), *counts, *sizes, x.shape[-1])
    return np.ndarray(shape, x.dtype, x, 0, (x.strides[0], *strides, x.itemsize))


class Filters(Fused):
    """``[m, c, *sizes]`` as ``[*sizes, c, m]``."""

    def evaluate(self, w: Array) -> Array:
        return np.moveaxis(w, (1, 0), (-2, -1)).copy()


@frozen
class DenseConv(Fused):
    """A convolution of one group, without its bias: each window is a row of a matrix product."""

    window: Conv

    def evaluate(self, x: Array, filters: Array) -> Array:
        *sizes, _, m = filters.shape
        windows, matrix = _windows(self.window, x, sizes), filters.reshape(-1, m)
        y = np.empty((*windows.shape[: x.ndim - 1], m), x.dtype)
        if y.size:
            rows = y.size if windows.flags.c_contiguous else _UNFOLDED // len(matrix)
            for block in blocks(y.shape[:-1], rows):
                unfolded = np.ascontiguousarray(windows[block]).reshape(-1, len(matrix))
                np.matmul(unfolded, matrix, y[block].reshape(-1, m))
        return _first(y)


@frozen
class DepthwiseConv(Fused):
    """A convolution of images with one filter for each channel, without its bias."""

    window: Conv

    def evaluate(self, x: Array, filters: Array) -> Array:
        windows = _windows(self.window, x, filters.shape[:2])
        n, height, width, *sizes, channels = windows.shape
        y = np.empty((n, height, width, channels), x.dtype)
        if self.window.strides[1] == 1 and y.size:
            # A whole row is one run of memory, and the filters repeat along it.
            rows = windows.transpose(0, 1, 3, 4, 2, 5).reshape(n, height, *sizes, -1)
            repeated = filters.repeat(width, 2).reshape(*sizes, -1)
            np.einsum("nhijr,ijr->nhr", rows, repeated, out=y.reshape(n, height, -1))
        else:
            np.einsum("nhwijc,ijc->nhwc", windows, filters[:, :, 0], out=y)
        return _first(y)


def channels_last(draft: Draft, node: Node) -> Value | None:
    (x, w, bias), (y,), op = node.inputs, node.outputs, node.op
    assert isinstance(op, Conv)
    if x.rank < 4 or not is_large_float(y) or not draft.is_fixed(w) or not draft.is_fixed(bias):
        return None
    m, c, *sizes = w.tensor.static_shape or ()
    kernel: Fused
    if m >= _FEW_CHANNELS and c > 0 and op.groups == 1:
        kernel = DenseConv(op)
    elif m >= _FEW_CHANNELS and (m, c, x.rank) == (op.groups, 1, 4):
        kernel = DepthwiseConv(op)
    else:
        return None
    filters = draft.kept(Filters(), w, type=TensorType(w.dtype, (*sizes, c, m)))
    if filters is None:
        return None
    if bias.constant is not None and not bias.constant.any():
        return draft.emit(kernel, x, filters, type=y.type)
    # On its own, the bias joins the chain of whatever follows.
    column = per_channel(draft, bias, y.rank)
    return draft.emit(Add(), draft.emit(kernel, x, filters, type=y.type), column, type=y.type)


@frozen
class AnyLayoutMaxPool(Fused):
    """``plain``, keeping the layout of an operand that lies channels last."""

    plain: MaxPool

    def evaluate(self, x: Array) -> Any:
        sizes = self.plain.sizes
        if not x.size or x.shape[1] < _FEW_CHANNELS or not _last(x).flags.c_contiguous:
            return self.plain.evaluate(x)
        windows = _windows(self.plain, x, sizes, -math.inf)
        first, *others = (windows[..., *tap, :] for tap in np.ndindex(*sizes))
        y = first.copy()
        for tap in others:
            np.maximum(y, tap, out=y)
        return _first(y)


def pool_in_any_layout(draft: Draft, node: Node) -> Value | None:
    (y,), op = node.outputs, node.op
    assert isinstance(op, MaxPool)
    if y.rank < 4 or not is_large_float(y) or math.prod(op.sizes) > 27:
        return None
    return draft.emit(AnyLayoutMaxPool(op), *node.inputs, type=y.type)
