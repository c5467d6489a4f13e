"""Moving elements about."""

from __future__ import annotations

from frontend.export.inspecting import formulas_of, is_all
from frontend.export.spellings.common import LAST, joined, reshaped
from frontend.export.table import need, spells
from frontend.export.writer import Writer
from ir import Op, Value
from ir.core.types import Shape
from ir.ops import Border, Pad, PadMode, Reshape, Reverse, Slice, Transpose


@spells(Reshape)
def reshape(w: Writer, op: Op, x: Value, sizes: Value) -> Value:
    """Where it can, without computing sizes: runtimes optimise around constant targets."""
    source, target = x.type.shape, w.results[0].type.shape
    if sizes.constant is not None and sizes.constant.all():
        return w("Reshape", x, sizes)
    if source is not None and target is not None:
        if added := _unit_axes(target, source):
            return w("Unsqueeze", x, axes=added)
        if removed := _unit_axes(source, target):
            return w("Squeeze", x, axes=removed)
        if pattern := _pattern(source, target):
            return w("Reshape", x, pattern)
    return reshaped(w, x, sizes)


def _unit_axes(longer: Shape, shorter: Shape) -> list[int]:
    """The axes of size 1 by which two shapes differ, if they differ by nothing else."""
    axes: list[int] = []
    for axis, size in enumerate(longer):
        if shorter[axis - len(axes) :][:1] != (size,):
            axes.append(axis)
    fits = len(longer) - len(axes) == len(shorter) and all(longer[axis] == 1 for axis in axes)
    return axes if fits else []


def _pattern(source: Shape, target: Shape) -> list[int] | None:
    """A target in which 0 copies a size and -1 takes the rest. Beside a 0, the rest is moot."""
    pattern = [
        size if isinstance(size, int) and size else 0 if source[axis:][:1] == (size,) else -1
        for axis, size in enumerate(target)
    ]
    return pattern if -1 not in pattern or sum(size < 1 for size in pattern) == 1 else None


@spells(Transpose)
def transpose(w: Writer, op: Transpose, x: Value) -> Value:
    return w("Transpose", x, perm=op.order)


@spells(Slice)
def slice_(w: Writer, op: Slice, x: Value, starts: Value, sizes: Value) -> Value:
    steps = None if set(op.steps) == {1} else list(op.steps)
    ends: Value | list[int] | None = _constant_ends(op, x, starts, sizes)
    if ends is None:
        spans = w("Mul", sizes, steps) if steps else sizes
        ends = spans if is_all(starts, 0) else w("Add", starts, spans)
    return w("Slice", x, starts, ends, list(op.axes), steps)


def _constant_ends(op: Slice, x: Value, starts: Value, sizes: Value) -> list[int] | None:
    firsts, counts = formulas_of(starts), formulas_of(sizes)
    if firsts is None or counts is None:
        return None
    ends = []
    for axis, first, count, step in zip(op.axes, firsts, counts, op.steps, strict=True):
        end = first + count * step
        if not isinstance(end, int) and end != x.shape[axis]:
            return None
        ends.append(min(end, LAST) if isinstance(end, int) else LAST)
    return ends


@spells(Reverse)
def reverse(w: Writer, op: Reverse, x: Value) -> Value:
    backwards = [-1] * len(op.axes)
    return w("Slice", x, backwards, [-LAST] * len(op.axes), list(op.axes), backwards)


@spells(Pad)
def pad(w: Writer, op: Op, x: Value, fill: Value, before: Value, after: Value) -> Value:
    return w("Pad", x, joined(w, [before, after]), fill)


@spells(PadMode)
def pad_mode(w: Writer, op: PadMode, x: Value, before: Value, after: Value) -> Value:
    need(op.border is not Border.WRAP or w.opset >= 19)
    return w("Pad", x, joined(w, [before, after]), mode=op.border.value)
