"""Slices, with constant bounds wherever ONNX's clamping and negative indices give the formulas."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import accumulate, product
from typing import cast

from frontend.export.inspecting import formulas_of, is_all
from frontend.export.spellings.common import LAST
from frontend.export.spellings.formulas import Formulas
from frontend.export.table import spells
from frontend.export.writer import Writer
from ir import Node, Value
from ir.core import dims
from ir.core.dims import Size
from ir.core.dims.polynomial import atoms_of, constant_term
from ir.core.dtypes import FLOAT16, FLOAT32, INT32, INT64
from ir.ops import Sizes, Slice

_SPLIT_DTYPES = (FLOAT16, FLOAT32, INT32, INT64)


@spells(Slice)
def slice_(w: Writer, op: Slice, x: Value, starts: Value, sizes: Value) -> Value:
    if part := _split(w, op, x):
        return part
    steps = None if set(op.steps) == {1} else list(op.steps)
    firsts, counts = formulas_of(starts), formulas_of(sizes)
    if firsts is not None and counts is not None:
        lengths = [x.shape[axis] for axis in op.axes]
        bounds = [_bounds(w, *cut) for cut in zip(lengths, firsts, counts, op.steps, strict=True)]
        if all(bounds):
            lows, highs = zip(*filter(None, bounds), strict=True)
            return w("Slice", x, list(lows), list(highs), list(op.axes), steps)
    if is_all(starts, 0) and not steps:
        return w("Slice", x, starts, _prefix_length(w, x, sizes), list(op.axes))
    spans = w("Mul", sizes, steps) if steps else sizes
    return w("Slice", x, starts, w("Add", starts, spans), list(op.axes), steps)


def _bounds(w: Writer, length: Size, first: Size, count: Size, step: int) -> tuple[int, int] | None:
    """A constant start and end that take just these elements, whatever the length."""
    end = first + count * step
    if isinstance(first, int) and isinstance(end, int):
        return min(first, LAST), min(end, LAST)
    if isinstance(back := first - length, int) and -LAST < back < 0 and isinstance(count, int):
        return back, back + count * step if back + count * step < 0 else LAST
    if (start := _start(w, first, length)) is None:
        return None
    if isinstance(short := end - length, int) and -LAST < short <= 0:
        return start, short or LAST
    # Whatever the end is, the count is made of it, the start and the step.
    choices = product({1, *_numbers_in(count)}, (1, step), (0, start, -start), (1, -1))
    guesses = {sign * (abs(n) * factor + shift) for n, factor, shift, sign in choices}
    for stop in (LAST, *sorted((n for n in guesses if 0 < abs(n) < LAST), key=abs)):
        if _same(w, count, _count(length, start, stop, step)):
            return start, stop
    return None


def _count(length: Size, start: int, stop: int, step: int) -> Size:
    """How many elements a Slice takes, in the form that its translator gives."""
    low = dims.from_end(start, length)
    high = length if stop == LAST else dims.from_end(stop, length)
    widths = high - low, high, length - low, length
    return dims.maximum(dims.minimum(*(dims.ceil_div(width, step) for width in widths)), 0)


def _start(w: Writer, first: Size, length: Size) -> int | None:
    """The index that stands for a position. One beyond the axis is that of an empty slice."""
    if isinstance(first, int):
        return first if 0 <= first < LAST else None
    for n in sorted({abs(n) for n in _numbers_in(first - length) if 0 < abs(n) < LAST}):
        if _same(w, first, dims.maximum(length - n, 0)):
            return -n
        if _same(w, first, dims.minimum(n, length)):
            return n
    return None


def _numbers_in(size: Size) -> Iterator[int]:
    """Those near the top of a formula."""
    outer = [arg for atom in atoms_of(size) for arg in atom.args]
    inner = [arg for part in outer for atom in atoms_of(part) for arg in atom.args]
    return map(constant_term, (size, *outer, *inner))


def _same(w: Writer, a: Size, b: Size) -> bool:
    return w.sizes.proves(dims.equal(a, b))


def _prefix_length(w: Writer, x: Value, sizes: Value) -> Value:
    """onnxruntime's embedding fusion knows a table of positions by a scalar length, unsqueezed."""
    op = sizes.producer.op
    if x.constant is None or x.dtype != INT64 or x.rank != 2 or not isinstance(op, Sizes):
        return sizes
    (size, *others) = op.formulas
    if others or op.dtype != INT64:
        return sizes
    scalar = Formulas(w, sizes.producer).scalar(size)
    w.sizes.written[size] = w("Unsqueeze", scalar, axes=[0])
    return w.sizes.written[size]


def _split(w: Writer, op: Slice, x: Value) -> Value | None:
    """One Split for all the slices that a node of the source cut a tensor into."""
    origin = w.node.origin
    if not origin or len(origin.outputs) < 2 or op.steps != (1,):
        return None
    siblings = (n for n in x.users if (n.op, n.origin) == (op, origin) and n.inputs[0] is x)
    cuts = {node: _constant_cut(node) for node in siblings}
    if w.node not in cuts or None in cuts.values() or x.dtype not in _SPLIT_DTYPES:
        return None
    ordered = sorted(cast(dict[Node, tuple[int, int]], cuts).items(), key=lambda item: item[1])
    counts = [count for _, (_, count) in ordered]
    edges = [*(first for _, (first, _) in ordered), x.shape[op.axes[0]]]
    if edges != list(accumulate(counts, initial=0)) or not all(counts):
        return None
    parts = w.several("Split", [x], [None] * len(counts), axis=op.axes[0], split=counts)
    for (node, _), part in zip(ordered, parts, strict=True):
        w.bind(node.outputs[0], part)
    return w.wire(w.results[0])


def _constant_cut(node: Node) -> tuple[int, int] | None:
    first, count = (operand.constant for operand in node.inputs[1:])
    return None if first is None or count is None else (first.item(), count.item())
