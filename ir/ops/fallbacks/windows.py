"""Convolutions and pools in plainer forms of themselves, and without any window op."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce
from typing import Any

from attrs import evolve, fields_dict

from ir.core import dims
from ir.core.combiner import Combiner
from ir.core.dims import Size
from ir.core.emitter import Emitter
from ir.core.graph import Value
from ir.core.op import exact
from ir.core.types import Shape
from ir.ops.control import scan
from ir.ops.fallbacks.loops import merge
from ir.ops.rules import replaced, with_rank
from ir.ops.windows import Grouped, Sliding, per_channel, tap_positions, trim

_MOST_COPIES = 32
"""Windows are laid side by side only if no element then appears more often than this."""

_MOST_SLICES = 4


@exact
def with_unit_axis(op: Sliding, b: Emitter, x: Value, *parameters: Value) -> Value | None:
    """One spatial axis as the second of two."""
    if x.rank != 3:
        return None
    entries = {"sizes": 1, "strides": 1, "dilations": 1, "before": 0, "after": 0}
    named = fields_dict(type(op)).keys() & entries.keys()
    planar = evolve(op, **{name: (entries[name], *getattr(op, name)) for name in named})
    operands = (b.unsqueeze(v, 2) if v.rank == 3 else v for v in (x, *parameters))
    return b.squeeze(b.emit(planar, *operands), 2)


@exact
def padded_first(op: Sliding, b: Emitter, x: Value, *rest: Value, fill: float = 0) -> Value | None:
    if not any((*op.before, *op.after)):
        return None
    return b.emit(_unpadded(op), _padded(b, op, x, fill), *rest)


def _padded(b: Emitter, op: Sliding, x: Value, fill: float = 0) -> Value:
    return b.pad(x, [0, 0, *op.before], [0, 0, *op.after], fill)


def _unpadded(op: Sliding, **changes: Any) -> Sliding:
    none = (0,) * len(op.before)
    return evolve(op, before=none, after=none, **changes)


def bias_after(op: Sliding, b: Emitter, x: Value, w: Value, bias: Value) -> Value | None:
    """The convolution gets a constant bias of zeros."""
    if _is_zero(bias) or bias.tensor.static_shape is None:
        return None
    zeros = b.constant([0] * bias.tensor.static_shape[0], bias.dtype)
    return _biased(b, b.emit(op, x, w, zeros), bias)


def _is_zero(bias: Value) -> bool:
    return bias.constant is not None and not bias.constant.any()


def _biased(b: Emitter, y: Value, bias: Value) -> Value:
    return y if _is_zero(bias) else b.add(y, per_channel(b, bias, y.rank))


@exact
def group_by_group(op: Grouped, b: Emitter, x: Value, w: Value, bias: Value) -> Value | None:
    if op.groups == 1:
        return None

    def part(whole: Value, axis: int, group: int) -> Value:
        size = whole.shape[axis] // op.groups
        return b.slice(whole, axis, group * size, size)

    def offsets(group: int) -> Value:
        if bias.constant is None:
            return part(bias, 0, group)
        return b.constant(bias.constant.reshape(op.groups, len(bias.constant) // op.groups)[group])

    one = evolve(op, groups=1)
    parts = [b.emit(one, part(x, 1, g), part(w, 0, g), offsets(g)) for g in range(op.groups)]
    return b.concat(parts, 1)


@exact
def phases_as_batch(op: Sliding, b: Emitter, x: Value, w: Value, bias: Value) -> Value | None:
    """Elements a dilation apart become one sample. Zeros among the taps would spread a NaN."""
    if max(op.dilations) == 1:
        return None
    counts, x = op.counts(x.shape[2:], w.shape[2:]), _padded(b, op, x)
    axes = list(zip(x.shape[2:], w.shape[2:], op.dilations, strict=True))
    x = trim(b, x, [0] * len(axes), [d * dims.maximum(dims.ceil_div(n, d), k) for n, k, d in axes])
    batches = []
    for axis, dilation in enumerate(op.dilations, 2):
        batches.append(batch := x.shape[0])
        shape = replaced(x.shape, axis, x.shape[axis] // dilation, dilation)
        phases = b.move_axis(b.reshape(x, shape), axis + 1, 0)
        x = b.reshape(phases, [dilation * batch, *phases.shape[2:]])
    ones = (1,) * len(axes)
    y = b.emit(_unpadded(op, strides=ones, dilations=ones), x, w, bias)
    for axis, dilation in reversed(list(enumerate(op.dilations, 2))):
        shape = (batches.pop(), *y.shape[1:])
        phases = b.move_axis(b.reshape(y, [dilation, *shape]), 0, axis + 1)
        y = b.reshape(phases, replaced(shape, axis, shape[axis] * dilation))
        y = b.slice(y, axis, 0, counts[axis - 2], op.strides[axis - 2])
    return y


def _overlap_little(sizes: Sequence[Size], strides: Sequence[int], counts: Shape) -> bool:
    copies: Size = 1
    for size, stride, count in zip(sizes, strides, counts, strict=True):
        bounds = [n for n in (dims.ceil_div(size, stride), count) if isinstance(n, int)]
        copies *= min(bounds, default=size)
    return isinstance(copies, int) and copies <= _MOST_COPIES


def _flat_positions(b: Emitter, counts: Shape, steps: Sequence[int], lengths: Shape) -> Value:
    """Where the points of a grid lie in a flattened box of ``lengths``."""
    along = (
        b.mul(b.positions(count, axis, len(counts)), step * dims.product(lengths[axis + 1 :]))
        for axis, (count, step) in enumerate(zip(counts, steps, strict=True))
    )
    return b.reshape(reduce(b.add, along), [dims.product(counts)])


def _repeated_filter(b: Emitter, w: Value) -> Value | None:
    if w.producer.op.name != "broadcast" or w.shape[0] == 1:
        return None
    source = w.producer.inputs[0]
    is_one = with_rank(source.shape, w.rank)[0] == 1
    return b.broadcast(source, (1, *w.shape[1:])) if is_one else None


def conv_by_matmul(op: Grouped, b: Emitter, x: Value, w: Value, bias: Value) -> Value:
    """One product with the windows as columns or, if they overlap much, one for each tap."""
    if op.groups == 1 and (one := _repeated_filter(b, w)) is not None:
        # As in the kernel: a product might round each copy's sums differently.
        y = conv_by_matmul(op, b, x, one, b.constant([0], x.dtype))
        return _biased(b, b.broadcast(y, replaced(y.shape, 1, w.shape[0])), bias)
    (batch, channels), (filters, depth), sizes = x.shape[:2], w.shape[:2], w.shape[2:]
    counts, x = op.counts(x.shape[2:], sizes), _padded(b, op, x)
    taps, windows, rows = dims.product(sizes), dims.product(counts), filters // op.groups
    offsets = _flat_positions(b, sizes, op.dilations, x.shape[2:])
    starts = _flat_positions(b, counts, op.strides, x.shape[2:])
    flat = b.reshape(x, [batch, channels, dims.product(x.shape[2:])])

    def product(b: Emitter, weights: Value, columns: Value, terms: Size) -> Value:
        columns = b.reshape(columns, [batch, op.groups, terms, windows])
        return b.matmul(b.reshape(weights, [op.groups, rows, terms]), columns)

    def add_tap(b: Emitter, total: Value, weights: Value, offset: Value) -> Value:
        return b.add(total, product(b, weights, b.take(flat, b.add(starts, offset), 2), depth))

    if taps == 1 and max(op.strides) == 1:
        y = product(b, w, flat, depth)
    elif _overlap_little(sizes, op.strides, counts):
        y = product(b, w, b.take(flat, b.add(b.unsqueeze(offsets, 1), starts), 2), depth * taps)
    else:
        by_tap = b.move_axis(b.reshape(w, [filters, depth, taps]), 2, 0)
        zeros = b.full([batch, op.groups, rows, windows], 0, x.dtype)
        (y,) = scan(b, add_tap, [zeros], [by_tap, offsets])
    return _biased(b, b.reshape(y, [batch, filters, *counts]), bias)


def pooled(b: Emitter, op: Sliding, combiner: Combiner, sizes: Sequence[int], x: Value) -> Value:
    """``reduce_window``, one axis after another."""
    counts, x = op.counts(x.shape[2:], sizes), _padded(b, op, x, combiner.identity(x.dtype))
    for axis, window in enumerate(zip(sizes, counts, op.strides, op.dilations, strict=True), 2):
        x = _pooled_along(b, combiner, x, axis, *window)
    return x


def _pooled_along(
    b: Emitter, combiner: Combiner, x: Value, axis: int, size: int, count: Size, *steps: int
) -> Value:
    stride, dilation = steps
    if size <= _MOST_SLICES:
        taps = (b.slice(x, axis, tap * dilation, count, stride) for tap in range(size))
        return reduce(lambda total, tap: merge(b, combiner, total, tap), taps)
    positions = b.mul(b.iota(count), stride)
    if _overlap_little([size], [stride], (count,)):
        windows = b.take(x, tap_positions(b, size, count, stride, dilation), axis)
        return b.reduce(combiner, windows, [axis])

    def merge_tap(b: Emitter, total: Value, offset: Value) -> Value:
        return merge(b, combiner, total, b.take(x, b.add(positions, offset), axis))

    offsets = b.mul(b.add(b.iota(size - 1), 1), dilation)
    return scan(b, merge_tap, [b.take(x, positions, axis)], [offsets])[0]
