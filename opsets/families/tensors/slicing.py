"""Slice. Its clamping and negative steps are resolved here: the IR slices only what exists."""

from __future__ import annotations

from functools import partial

from ir import Builder, Value
from ir.core import dims
from ir.core.dims import Size
from opsets import Node, translates
from opsets.common import constant_integers
from opsets.families.tensors.operands import as_vector, exactly, per_axis
from opsets.families.tensors.unranked import along_axis

_INT32_MAX = 2**31 - 1
_FAR = 2**61
"""Longer than any axis, yet sums of a few such numbers fit in the int64 of a backend."""


@translates("Slice", 1)
def slice_1(b: Builder, node: Node) -> Value:
    starts, ends = b.vector(node.integers("starts")), b.vector(node.integers("ends"))
    axes = b.vector(node.integers("axes")) if node.has("axes") else None
    return sliced(b, node.input(0), starts, ends, axes, None)


@translates("Slice", 10, 11, 13)
def slice_10(b: Builder, node: Node) -> Value:
    x, starts, ends = node.inputs
    return sliced(b, x, starts, ends, node.optional("axes"), node.optional("steps"))


def sliced(
    b: Builder, x: Value, starts: Value, ends: Value, axes: Value | None, steps: Value | None
) -> Value:
    if axes is None:
        axes = b.iota(as_vector(b, starts, "'starts'").shape[0])
    known = constant_integers(axes)
    if x.type.shape is None and known is not None:
        steps = b.vector([1] * len(known)) if steps is None else steps
        lists = {"'starts'": starts, "'ends'": ends, "'steps'": steps}
        columns = (exactly(b, given, len(known), what) for what, given in lists.items())
        for axis, *bounds in zip(known, *columns, strict=True):
            x = along_axis(b, x, axis, partial(_slice_axis, b, *bounds))
        return x
    ones = [1] * x.rank
    ranges = zip(
        per_axis(b, axes, starts, [0] * x.rank, "'starts'"),
        per_axis(b, axes, ends, x.shape, "'ends'"),
        ones if steps is None else per_axis(b, axes, steps, ones, "'steps'"),
        strict=True,
    )
    for axis, (start, end, step) in enumerate(ranges):
        if (start, end, step) != (0, x.shape[axis], 1):
            x = _slice_axis(b, start, end, step, x, axis)
    return x


def _slice_axis(b: Builder, start: Size, end: Size, step: Size, x: Value, axis: int) -> Value:
    start, end = (_within_reach(i) if dims.reads_data(i) else i for i in (start, end))
    step = _within_reach(step)
    b.require(dims.at_most(1, dims.maximum(step, -step)), "a step cannot be 0")
    if step == 0:  # in a subgraph, which fails only if it runs
        return x
    length = x.shape[axis]
    start, end = _position(b, start, length), _position(b, end, length)
    # The elements come from the window low:high, from its front or from its back.
    forward = dims.less(0, step)
    low = dims.where(forward, start, end + 1)
    high = dims.where(forward, end, dims.maximum(start, 0) + 1)
    stride = dims.maximum(step, -step)
    widths = high - low, high, length - low, length
    if isinstance(stride, int):  # each limit is rounded apart, so that x[1::2] has n//2 elements
        count = dims.minimum(*(dims.ceil_div(width, stride) for width in widths))
    else:
        count = (dims.minimum(*widths) + stride - 1) // stride
    count = b.simplify(dims.maximum(count, 0))
    first = dims.where(forward, dims.maximum(low, 0), dims.minimum(high, length) - 1)
    if not isinstance(step, int):
        return b.take(x, b.add(b.mul(b.iota(count), step), first), axis)
    if step > 0:
        return b.slice(x, axis, first, count, step)
    last = first + (count - 1) * step
    return b.reverse(b.slice(x, axis, last, count, -step), axis)


def _within_reach(number: Size) -> Size:
    follows_from_shapes = isinstance(number, dims.Dim) and not dims.reads_data(number)
    return number if follows_from_shapes else dims.clamp(number, -_FAR, _FAR)


def _position(b: Builder, index: Size, length: Size) -> Size:
    if isinstance(index, int) and abs(index) >= _INT32_MAX and isinstance(length, dims.Dim):
        # This is how exporters say "to the end"; min(n, 2147483647) would help nobody.
        b.require(dims.at_most(length, abs(index)), f"a slice to {index} must reach the end")
        return length if index > 0 else -1
    return b.simplify(dims.from_end(_within_reach(index), length))
