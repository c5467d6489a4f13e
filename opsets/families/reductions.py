"""The ten reductions. Each is a formula over ``Axes``, however the node gives them."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import TypeAlias

from ir import Builder, Value
from ir.core.combiner import MAX, MIN, PROD, SUM
from ir.core.dtypes import FLOAT32, INT32, INT64, INTEGERS
from opsets import Node, translates
from opsets.common import axes_mask, constant_integers, distinct_axes, in_float32

Axes: TypeAlias = tuple[int, ...] | None
Formula: TypeAlias = Callable[[Builder, Value, Axes, bool], Value]


def _sum(b: Builder, x: Value, axes: Axes, keep: bool) -> Value:
    return b.reduce(SUM, x, axes, keep)


def _prod(b: Builder, x: Value, axes: Axes, keep: bool) -> Value:
    return b.reduce(PROD, x, axes, keep)


def _max(b: Builder, x: Value, axes: Axes, keep: bool) -> Value:
    return b.reduce(MAX, x, axes, keep)


def _min(b: Builder, x: Value, axes: Axes, keep: bool) -> Value:
    return b.reduce(MIN, x, axes, keep)


def _l1(b: Builder, x: Value, axes: Axes, keep: bool) -> Value:
    return _sum(b, b.abs(x), axes, keep)


def _sum_square(b: Builder, x: Value, axes: Axes, keep: bool) -> Value:
    return in_float32(b, lambda x: _sum(b, b.mul(x, x), axes, keep), x)


def _mean(b: Builder, x: Value, axes: Axes, keep: bool) -> Value:
    if x.dtype not in INTEGERS:
        return b.mean(x, axes, keep)
    sums = _sum(b, _in_64_bits(b, x), axes, keep)
    return b.cast(b.div(sums, b.cast(b.max(b.count(x, axes), 1), sums.dtype)), x.dtype)


def _l2(b: Builder, x: Value, axes: Axes, keep: bool) -> Value:
    if x.dtype not in INTEGERS:
        return in_float32(b, lambda x: b.sqrt(_sum_square(b, x, axes, keep)), x)
    square = _sum_square(b, _in_64_bits(b, x), axes, keep)
    # One Newton step in integers makes float32's estimate exact, or one too large.
    root = b.cast(b.sqrt(b.cast(square, FLOAT32)), square.dtype)
    root = b.div(b.add(root, b.div(square, b.max(root, 1))), 2)
    too_large = b.gt(root, b.div(square, b.max(root, 1)))
    return b.cast(b.sub(root, b.cast(too_large, root.dtype)), x.dtype)


def _log_sum(b: Builder, x: Value, axes: Axes, keep: bool) -> Value:
    wide = b.cast(x, FLOAT32) if x.dtype in INTEGERS else b.widen(x)
    return b.cast(b.log(_sum(b, wide, axes, keep)), x.dtype)


def _log_sum_exp(b: Builder, x: Value, axes: Axes, keep: bool) -> Value:
    if x.dtype in INTEGERS:
        return _integer_log_sum_exp(b, x, axes, keep)
    wide = b.widen(x)
    peak = _max(b, wide, axes, True)
    shift = b.select(b.lt(b.abs(peak), float("inf")), peak, 0)
    logs = b.log(_sum(b, b.exp(b.sub(wide, shift)), axes, keep))
    return b.cast(b.add(logs, b.reshape(shift, b.shape_of(logs))), x.dtype)


def _integer_log_sum_exp(b: Builder, x: Value, axes: Axes, keep: bool) -> Value:
    """The peak stays an integer, so that only the small excess over it passes through floats."""
    wide = _in_64_bits(b, x)
    below = b.cast(b.sub(_max(b, wide, axes, True), wide), FLOAT32)
    excess = b.log(b.max(_sum(b, b.exp(b.neg(b.abs(below))), axes, keep), 1))
    peak = _max(b, x, axes, keep)
    down, up = (b.add(peak, b.cast(whole(excess), x.dtype)) for whole in (b.floor, b.ceil))
    return b.select(b.lt(down, 0), up, down)


def _in_64_bits(b: Builder, x: Value) -> Value:
    return b.cast(x, INT64) if x.dtype.itemsize <= INT32.itemsize else x


def _with_axes_attribute(formula: Formula, b: Builder, node: Node) -> Value:
    (x,) = node.inputs
    return formula(
        b, x, distinct_axes(node, node.integers("axes", ()), x) or None, node.flag("keepdims")
    )


def _with_axes_input(formula: Formula, b: Builder, node: Node) -> Value:
    """With noop_with_empty_axes nothing is combined, but the formula's other steps still happen."""
    (x,) = node.inputs
    axes, keep = node.optional("axes"), node.flag("keepdims")
    noop = node.flag("noop_with_empty_axes")
    known = () if axes is None else constant_integers(axes)
    if axes is not None and known is None:
        return _over_fed_axes(formula, b, x, axes, keep, noop)
    return formula(b, x, distinct_axes(node, known or (), x) or (() if noop else None), keep)


def _over_fed_axes(
    formula: Formula, b: Builder, x: Value, axes: Value, keep: bool, noop: bool
) -> Value:
    """Split each size d into (d, 1) if it stays or (1, d) if it goes, and reduce the odd axes."""
    count, sizes = axes.tensor.static_size, b.shape_of(x)
    goes = axes_mask(b, axes, x.rank)
    if count is None and not noop:
        goes = b.or_(goes, b.eq(b.count(axes), 0))
    kept = b.select(goes, 1, sizes)
    split = b.reshape(b.stack([kept, b.select(goes, sizes, 1)], 1), [2 * x.rank])
    reduced = formula(b, b.reshape(x, split), tuple(range(1, 2 * x.rank, 2)), False)
    if keep:
        return reduced
    if count is None:
        return b.reshape(reduced, b.gather(sizes, b.nonzero(b.not_(goes))))
    staying = b.slice(b.argsort(goes, 0), 0, 0, x.rank - count)
    return b.reshape(reduced, b.gather(sizes, staying))


# The formula, the versions with an axes attribute, and those with an axes input.
_REDUCTIONS: dict[str, tuple[Formula, list[int], list[int]]] = {
    "ReduceL1": (_l1, [1, 11, 13], [18]),
    "ReduceL2": (_l2, [1, 11, 13], [18]),
    "ReduceLogSum": (_log_sum, [1, 11, 13], [18, 28]),
    "ReduceLogSumExp": (_log_sum_exp, [1, 11, 13], [18, 28]),
    "ReduceMax": (_max, [1, 11, 12, 13], [18, 20]),
    "ReduceMean": (_mean, [1, 11, 13], [18]),
    "ReduceMin": (_min, [1, 11, 12, 13], [18, 20]),
    "ReduceProd": (_prod, [1, 11, 13], [18]),
    "ReduceSum": (_sum, [1, 11], [13]),
    "ReduceSumSquare": (_sum_square, [1, 11, 13], [18]),
}
for _operator, (_formula, _early, _late) in _REDUCTIONS.items():
    translates(_operator, *_early)(partial(_with_axes_attribute, _formula))
    translates(_operator, *_late)(partial(_with_axes_input, _formula))
