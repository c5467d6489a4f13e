"""Slices, with constant bounds wherever ONNX's clamping and negative indices give the formulas."""

from __future__ import annotations

from itertools import accumulate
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
    start = _as_index(w, first, length)
    if start is None:
        return None
    if step > 1 and _same(w, count, dims.ceil_div(length - first, step)):
        return start, LAST
    stop = _as_index(w, end, length)
    return None if stop is None else (start, stop)


def _as_index(w: Writer, position: Size, length: Size) -> int | None:
    """The index that stands for a position. One beyond the axis is that of an empty slice."""
    if isinstance(position, int):
        return min(position, LAST) if position >= 0 else None
    if _same(w, position, length):
        return LAST
    if isinstance(back := position - length, int):
        return back if -LAST < back < 0 else None
    numbers = (constant_term(part) for atom in atoms_of(position) for part in atom.args)
    for n in sorted({abs(number) for number in numbers if 0 < abs(number) < LAST}):
        if _same(w, position, dims.minimum(n, length)):
            return n
        if _same(w, position, dims.maximum(length - n, 0)):
            return -n
    return None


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
