"""Convolutions whose results lie channels last in memory."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np
from attrs import frozen

from ir.core.dtypes import Array
from ir.core.graph import Node, Value
from ir.core.types import TensorType
from ir.ops.conv import Conv
from ir.ops.elementwise import Add
from ir.ops.windows import Sliding, blocks
from ir.runtime.fast.arithmetic import per_channel
from ir.runtime.fast.builder import PlanBuilder, is_large_float
from ir.runtime.fast.memory import ChannelsLast, Fused, empty, to_first, to_last

_UNFOLDED = 1 << 17
"""The most elements that are unfolded for one matrix product."""

_FEWEST_ROWS = 256
"""BLAS packs the filters anew for each product, which must be long enough to repay that."""

_BAND = 16
"""How many channels are transposed at a time."""

_FEW_CHANNELS = 8
"""With fewer, the runs that a channels-last kernel copies or multiplies are too short."""


def _padded(window: Sliding, x: Array) -> Array:
    """``[batch, *lengths, channels]``, contiguous."""
    x = to_last(x)
    if x.flags.c_contiguous and not any(window.before) and not any(window.after):
        return x
    margins = [*zip(window.before, x.shape[1:-1], window.after, strict=True)]
    result = inner = empty((len(x), *map(sum, margins), x.shape[-1]), x.dtype)
    for axis, (before, length, _) in enumerate(margins, 1):
        whole = (slice(None),) * axis
        inner[*whole, :before] = inner[*whole, before + length :] = 0
        inner = inner[*whole, before : before + length]
    # NumPy copies in the target's order: three elements a call from an RGB image, and from many
    # planes at once, more cache lines than can be held.
    channels = x.shape[-1]
    band = 1 if channels < _FEW_CHANNELS else channels if x.strides[-1] == x.itemsize else _BAND
    for start in range(0, channels, band):
        inner[..., start : start + band] = x[..., start : start + band]
    return result


def _windows(window: Sliding, x: Array, sizes: Sequence[int]) -> Array:
    """A view as ``[batch, *counts, *sizes, channels]``."""
    counts = window.counts(x.shape[2:], sizes)
    x = _padded(window, x)
    steps = zip(
        x.strides[1:-1] * 2, window.strides + window.dilations, (*counts, *sizes), strict=True
    )
    strides = [unit * step if length > 1 else 0 for unit, step, length in steps]
    shape = (len(x), *counts, *sizes, x.shape[-1])
    return np.ndarray(shape, x.dtype, x, 0, (x.strides[0], *strides, x.itemsize))


class Filters(Fused):
    """``[m, c, *sizes]`` as a matrix with a row for each tap and channel, and one for a bias."""

    def evaluate(self, w: Array, *bias: Array) -> Array:
        depth = math.prod(w.shape[1:])
        matrix = empty((depth + len(bias), len(w)), w.dtype)
        for start in range(0, len(w), _BAND):
            band = slice(start, start + _BAND)
            matrix[:depth, band] = to_last(w[band]).reshape(-1, depth).T
        if bias:
            matrix[depth] = bias[0]
        return matrix


@frozen
class DenseConv(ChannelsLast):
    """A convolution of one group: each window is a row of a matrix product.

    If the filters end with the bias, each row ends with a 1.
    """

    window: Conv
    sizes: tuple[int, ...]

    def evaluate(self, x: Array, filters: Array) -> Array:
        windows, (width, m) = _windows(self.window, x, self.sizes), filters.shape
        depth = x.shape[1] * math.prod(self.sizes)
        y = empty((*windows.shape[: x.ndim - 1], m), x.dtype)
        if width == depth and windows.flags.c_contiguous:
            np.matmul(windows.reshape(-1, depth), filters, y.reshape(-1, m))
        elif y.size:
            for block in blocks(y.shape[:-1], max(_UNFOLDED // width, _FEWEST_ROWS)):
                part, out = windows[block], y[block].reshape(-1, m)
                rows = empty((len(out), width), x.dtype)
                rows[:, :depth].reshape(part.shape)[...] = part
                rows[:, depth:] = 1
                np.matmul(rows, filters, out)
        return to_first(y)


@frozen
class DepthwiseConv(ChannelsLast):
    """A convolution of images with one filter for each channel, without its bias."""

    window: Conv
    sizes: tuple[int, ...]

    def evaluate(self, x: Array, filters: Array) -> Array:
        windows = _windows(self.window, x, self.sizes)
        n, height, width, *sizes, channels = windows.shape
        y = empty((n, height, width, channels), x.dtype)
        if self.window.strides[1] == 1 and y.size:
            # A whole row is one run of memory, and the filters repeat along it.
            rows = windows.transpose(0, 1, 3, 4, 2, 5).reshape(n, height, *sizes, -1)
            repeated = filters[:, None].repeat(width, 1).reshape(*sizes, -1)
            np.einsum("nhijr,ijr->nhr", rows, repeated, out=y.reshape(n, height, -1))
        else:
            np.einsum("nhwijc,ijc->nhwc", windows, filters.reshape(*sizes, channels), out=y)
        return to_first(y)


def convolve(b: PlanBuilder, node: Node) -> Value | None:
    (x, w, bias), (y,), op = node.inputs, node.outputs, node.op
    assert isinstance(op, Conv)
    if x.rank < 4 or not is_large_float(y) or not b.is_fixed(w) or not b.is_fixed(bias):
        return None
    m, c, *sizes = w.tensor.static_shape or ()
    depthwise = (m, c, x.rank) == (op.groups, 1, 4)
    # Transposing many channels would cost a dense convolution more than it saves.
    dense = op.groups == 1 and c > 0 and (c < _FEW_CHANNELS or x in b.channels_last)
    if m < _FEW_CHANNELS or not (dense or depthwise):
        return None
    # A column of ones costs a copy of the input, unless that is unfolded anyway.
    folded = [bias] if dense and (m >= 2 * c or math.prod((*sizes, *op.strides)) > 1) else []
    matrix = TensorType(w.dtype, (c * math.prod(sizes) + len(folded), m))
    if (filters := b.kept(Filters(), w, *folded, type=matrix)) is None:
        return None
    kernel = (DenseConv if dense else DepthwiseConv)(op, tuple(sizes))
    if folded or (bias.constant is not None and not bias.constant.any()):
        return b.place(kernel, x, filters, type=y.type)
    # On its own, the bias joins the chain of whatever follows.
    column = per_channel(b, bias, y.rank)
    return b.place(Add(), b.place(kernel, x, filters, type=y.type), column, type=y.type)
