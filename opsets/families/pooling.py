"""Pools over sliding windows and over whole channels, and local response normalization."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from ir import Builder, Value
from ir.core import dims
from ir.core.combiner import MAX, SUM
from ir.ops.pool import AvgPool, MaxPool, ReduceWindow
from ir.ops.rules import require_rank
from ir.ops.windows import tap_positions
from opsets import Node, translates
from opsets.common import in_float32, positive
from opsets.errors import InvalidModelError
from opsets.windows import Axis, Window, read_kernel_shape, read_window, with_spatial_rank


def _read_pool(b: Builder, node: Node, x: Value) -> tuple[Value, Window]:
    sizes = read_kernel_shape(node)
    x = with_spatial_rank(b, x, len(sizes))
    return x, read_window(node, x, sizes, pool=True)


def _window_sums(b: Builder, x: Value, window: Window) -> Value:
    x, window = window.made_static(b, x)
    return b.emit(ReduceWindow(combiner=SUM, sizes=window.sizes, **window.geometry), x)


def average_windows(b: Builder, node: Node, x: Value) -> Value:
    """Average the floats ``x`` as the node's attributes say.

    The spec does not say whether the overhang of ceil_mode counts as padding. PyTorch and
    onnxruntime leave it out.
    """
    x, window = _read_pool(b, node, x)
    counts_padding = node.flag("count_include_pad")
    overhangs = any(axis.overhang != 0 for axis in window.axes)
    if counts_padding and (overhangs or not window.is_static):
        (x, window), counts_padding = window.pad(b, x), False
    if window.is_static:
        op = AvgPool(sizes=window.sizes, counts_padding=counts_padding, **window.geometry)
        return b.emit(op, x)

    def mean(x: Value) -> Value:
        ones = b.full([1, 1, *x.shape[2:]], 1, x.dtype)
        return b.div(_window_sums(b, x, window), _window_sums(b, ones, window))

    return in_float32(b, mean, x)


@translates("AveragePool", 1, 7, 10, 11, 19, 22)
def average_pool(b: Builder, node: Node) -> Value:
    return average_windows(b, node, *node.inputs)


@translates("MaxPool", 1, 8, 10, 11, 12, 22)
def max_pool(b: Builder, node: Node) -> Value | tuple[Value, Value]:
    x, window = _read_pool(b, node, *node.inputs)
    column_major = node.flag("storage_order")
    padded, rest = window.made_static(b, x, MAX.identity(x.dtype))
    y = b.emit(MaxPool(sizes=rest.sizes, **rest.geometry), padded)
    return (y, _indices_of(b, y, x, window, column_major)) if node.wants(1) else y


def _indices_of(b: Builder, y: Value, x: Value, window: Window, column_major: bool) -> Value:
    """Where in the flattened ``x`` each window first holds its maximum; -1 if it is all padding."""
    (batch, channels, *lengths), spatial = x.shape, range(2, x.rank)
    if column_major:
        x = b.transpose(x, [0, 1, *reversed(spatial)])
    area = dims.product(lengths)
    numbered = b.reshape(b.iota(area), [1, 1, *x.shape[2:]])
    if column_major:
        numbered = b.transpose(numbered, [0, 1, *reversed(spatial)])
    places = _unfold(b, numbered, window, y, fill=-1)

    # Padding reads one more element at the end, and is then masked.
    planes = b.pad(b.reshape(x, [batch, channels, area]), [0, 0, 0], [0, 0, 1])
    taps = b.take(planes, places, 2)
    wins = b.or_(b.eq(taps, b.unsqueeze(y, -1)), b.ne(taps, taps))
    first = b.arg_reduce(MAX, b.and_(wins, b.le(0, places)), -1)
    windows = [b.positions(y.shape[axis], axis, y.rank) for axis in spatial]
    place = b.gather(places, *windows, first)
    plane = b.reshape(b.iota(batch * channels), [batch, channels, *[1] * len(lengths)])
    return b.select(b.lt(place, 0), -1, b.add(b.mul(plane, area), place))


def _unfold(b: Builder, plane: Value, window: Window, pooled: Value, fill: int) -> Value:
    """The windows of ``[1, 1, *lengths]``, as ``[*counts, taps]``."""
    counts, geometry, rank = pooled.shape[2:], window.geometry, len(window.axes)
    padded = b.pad(b.squeeze(plane, 0, 1), geometry["before"], geometry["after"], fill)
    indices = []
    for i, (axis, count) in enumerate(zip(window.axes, counts, strict=True)):
        positions = tap_positions(b, axis.size, count, axis.stride, axis.dilation)
        others = [other for other in range(2 * rank) if other % rank != i]
        indices.append(b.unsqueeze(b.transpose(positions, [1, 0]), *others))
    return b.reshape(b.gather(padded, *indices), [*counts, dims.product(window.sizes)])


def _lp_norm(b: Builder, x: Value, p: float, add_up: Callable[[Value], Value]) -> Value:
    if not p > 0:
        raise InvalidModelError(f"attribute 'p' is {p}, and must be positive")

    def norm(x: Value) -> Value:
        if p == 1:
            return add_up(b.abs(x))
        if p == 2:
            return b.sqrt(add_up(b.mul(x, x)))
        return b.pow(add_up(b.pow(b.abs(x), p)), 1 / p)

    return in_float32(b, norm, x)


def _lp_pool(read_p: Callable[[Node, str], float], b: Builder, node: Node) -> Value:
    x, window = _read_pool(b, node, *node.inputs)
    return _lp_norm(b, x, read_p(node, "p"), lambda powers: _window_sums(b, powers, window))


def _global_lp_pool(read_p: Callable[[Node, str], float], b: Builder, node: Node) -> Value:
    (x,) = node.inputs
    add_up = partial(b.reduce, SUM, axes=_spatial_axes(x), keepdims=True)
    return _lp_norm(b, x, read_p(node, "p"), add_up)


translates("LpPool", 1)(partial(_lp_pool, Node.number))
translates("LpPool", 2, 11, 18, 22)(partial(_lp_pool, Node.integer))
translates("GlobalLpPool", 1)(partial(_global_lp_pool, Node.number))
translates("GlobalLpPool", 2, 22)(partial(_global_lp_pool, Node.integer))


def _spatial_axes(x: Value) -> range:
    require_rank(x, "the input", 2)
    return range(2, x.rank)


@translates("GlobalAveragePool", 1, 22)
def global_average_pool(b: Builder, node: Node) -> Value:
    (x,) = node.inputs
    return b.mean(x, _spatial_axes(x), keepdims=True)


@translates("GlobalMaxPool", 1, 22)
def global_max_pool(b: Builder, node: Node) -> Value:
    (x,) = node.inputs
    return b.reduce(MAX, x, _spatial_axes(x), keepdims=True)


@translates("LRN", 1, 13)
def lrn(b: Builder, node: Node) -> Value:
    """The channels become a spatial axis, along which the squares are pooled."""
    (x,) = node.inputs
    alpha, beta, bias = map(node.number, ("alpha", "beta", "bias"))
    size = positive(node, "size")
    area = dims.product(x.shape[axis] for axis in _spatial_axes(x))
    window = Window((Axis(size, 1, 1, (size - 1) // 2, size // 2), Axis(1, 1, 1)))

    def normalize(x: Value) -> Value:
        squares = b.reshape(b.mul(x, x), [x.shape[0], 1, x.shape[1], area])
        sums = b.reshape(_window_sums(b, squares, window), x.shape)
        return b.div(x, b.pow(b.add(bias, b.mul(alpha / size, sums)), beta))

    return in_float32(b, normalize, x)
