"""Convolutions whose results lie channels last in memory."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np
from attrs import frozen

from ir.core.dtypes import FLOAT32, Array
from ir.core.graph import Node, Value
from ir.core.types import TensorType
from ir.ops.activations import Clip
from ir.ops.conv import Conv
from ir.ops.elementwise import Add
from ir.ops.windows import blocks
from ir.runtime.fast import images, winograd
from ir.runtime.fast.arithmetic import per_channel
from ir.runtime.fast.builder import PlanBuilder, is_large_float
from ir.runtime.fast.depthwise import DepthwiseConv
from ir.runtime.fast.memory import ChannelsLast, Fused, empty, to_first, to_last
from ir.runtime.fast.weights import linear

_UNFOLDED = 1 << 17
"""The most elements that are unfolded for one matrix product."""

_FEWEST_ROWS = 256
"""BLAS packs the filters anew for each product, which must be long enough to repay that."""


class Filters(Fused):
    """``[m, c, *sizes]`` as a matrix with a row for each tap and channel, and one for a bias."""

    def evaluate(self, w: Array, *bias: Array) -> Array:
        depth = math.prod(w.shape[1:])
        matrix = empty((depth + len(bias), len(w)), w.dtype)
        for start in range(0, len(w), images.BAND):
            band = slice(start, start + images.BAND)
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
        windows, (width, m) = images.windows(self.window, x, self.sizes), filters.shape
        depth = x.shape[1] * math.prod(self.sizes)
        y = empty((*windows.shape[: x.ndim - 1], m), x.dtype)
        if width == depth and windows.flags.c_contiguous:
            np.matmul(windows.reshape(-1, depth), filters, y.reshape(-1, m))
        elif y.size:
            run = x.shape[1] * (self.sizes[-1] if self.window.dilations[-1] == 1 else 1)
            windows = windows.reshape(*y.shape[:-1], *self.sizes[:-1], -1, run)
            for block in blocks(y.shape[:-1], max(_UNFOLDED // width, _FEWEST_ROWS)):
                part, out = windows[block], y[block].reshape(-1, m)
                rows = empty((len(out), width), x.dtype)
                images.as_runs(rows[:, :depth].reshape(part.shape))[...] = images.as_runs(part)
                rows[:, depth:] = 1
                np.matmul(rows, filters, out)
        return to_first(y)


class PointwiseConv(ChannelsLast):
    """``DenseConv``, where each window is one position."""

    def evaluate(self, x: Array, filters: Array) -> Array:
        rows = to_last(x)
        if len(filters) > x.shape[1]:
            rows = empty((*rows.shape[:-1], len(filters)), x.dtype)
            rows[..., :-1], rows[..., -1] = to_last(x), 1
        return to_first(linear(rows, filters))


def convolve(b: PlanBuilder, node: Node) -> Value | None:
    (x, w, bias), (y,), op = node.inputs, node.outputs, node.op
    assert isinstance(op, Conv)
    if x.rank < 4 or not is_large_float(y) or not b.is_fixed(w) or not b.is_fixed(bias):
        return None
    m, c, *sizes = w.tensor.static_shape or ()
    depthwise = (m, c, x.rank) == (op.groups, 1, 4)
    # Transposing many channels would cost a dense convolution more than it saves.
    dense = op.groups == 1 and c > 0 and (c < images.FEW_CHANNELS or x in b.channels_last)
    if m < images.FEW_CHANNELS or not (dense or depthwise):
        return None
    # A column of ones costs a copy of the input, unless that is unfolded anyway.
    is_of_positions = math.prod((*sizes, *op.strides)) == 1
    folded = [bias] if m >= 2 * c or not is_of_positions else []
    matrix = TensorType(w.dtype, (c * math.prod(sizes) + len(folded), m))
    if (filters := b.kept(Filters(), w, *folded, type=matrix)) is None:
        return None
    if not dense:
        x, *limits = _before_clipping(b, node)
        return b.place(DepthwiseConv(op, tuple(sizes)), x, filters, *limits, type=y.type)
    is_pointwise = is_of_positions and x in b.channels_last and not any(op.before + op.after)
    kernel = PointwiseConv() if is_pointwise else DenseConv(op, tuple(sizes))
    if folded or (bias.constant is not None and not bias.constant.any()):
        return b.place(kernel, x, filters, type=y.type)
    # On its own, the bias joins the chain of whatever follows.
    column = per_channel(b, bias, y.rank)
    return b.place(Add(), b.place(kernel, x, filters, type=y.type), column, type=y.type)


def _before_clipping(b: PlanBuilder, node: Node) -> Sequence[Value]:
    """The image, and then the limits of a clip that can be left to the copy that pads it."""
    x, op = node.inputs[0], node.op
    assert isinstance(op, Conv)
    is_copied = x in b.channels_last and any(op.before + op.after)
    may_wait = is_copied and isinstance(x.producer.op, Clip) and b.is_read_once(x)
    operands = x.producer.inputs
    return operands if may_wait and all(v.type.shape == () for v in operands[1:]) else (x,)


def by_winograd(b: PlanBuilder, node: Node) -> Value | None:
    (x, w, bias), (y,), op = node.inputs, node.outputs, node.op
    assert isinstance(op, Conv)
    if y.dtype != FLOAT32 or (op.groups, *op.strides, *op.dilations) != (1,) * 5:
        return None
    if not b.is_fixed(w) or w.shape[2:] != (3, 3):
        return None
    (m, c, _, _), size = w.tensor.static_shape or (), y.tensor.static_size
    is_small = size is not None and size < 4 * winograd.FEWEST_TILES * m
    if is_small or min(m, c) < winograd.FEWEST_CHANNELS:
        return None
    filters = b.kept(winograd.WinogradFilters(), w, type=TensorType(FLOAT32, (16, c, m)))
    return filters and b.place(winograd.WinogradConv(op), x, filters, w, bias, type=y.type)
