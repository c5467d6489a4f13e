"""Reshapes, where possible without computing sizes: runtimes optimise around constant targets."""

from __future__ import annotations

from frontend.export.spellings.common import reshaped
from frontend.export.spellings.formulas import Formulas
from frontend.export.table import spells
from frontend.export.writer import Writer
from ir import Op, Value
from ir.core import dims
from ir.core.dims import Size
from ir.core.types import Shape
from ir.ops import Input, Reshape, Sizes

_COPY, _REST = 0, -1
"""What a target's 0 and -1 stand for."""


@spells(Reshape)
def reshape(w: Writer, op: Op, x: Value, sizes: Value) -> Value:
    source, target = x.type.shape, w.results[0].type.shape
    if source is not None and target == () and source and set(source) == {1}:
        return w("Squeeze", x)
    if sizes.constant is not None and sizes.constant.all() and source != ():
        return w("Reshape", x, sizes)
    if source is None or target is None:
        return reshaped(w, x, sizes)
    if added := _unit_axes(target, source):
        return _unsqueezed(w, x, added)
    if removed := _unit_axes(source, target):
        return w("Squeeze", x, axes=removed)
    codes = [
        _COPY if source[axis:][:1] == (size,) and (size == 0 or type(size) is not int) else size
        for axis, size in enumerate(target)
    ]
    opened = [axis for axis, code in enumerate(codes) if type(code) is not int]
    opened += [axis for axis, size in enumerate(target) if size == 0 and source[axis:][:1] != (0,)]
    others = [size for axis, size in enumerate(target) if axis not in opened]
    if not opened or (len(opened) == 1 and all(w.sizes.at_least(size, 1) for size in others)):
        return w(
            "Reshape",
            x,
            [n if type(n) is int and i not in opened else _REST for i, n in enumerate(codes)],
        )
    for axis in range(len(source) + 1) if len(target) == 2 else ():
        if (dims.product(source[:axis]), dims.product(source[axis:])) == target:
            return w("Flatten", x, axis=axis)
    misread = [axis for axis in opened if _may_be_misread(w, source, axis, target[axis])]
    if not misread:
        return w("Reshape", x, sizes)
    if len(misread) == 1 and 0 not in target and _may_leave_the_rest(w, sizes):
        codes[misread[0]] = _REST
        return w("Reshape", x, Formulas(w, sizes.producer).vector(codes))
    return reshaped(w, x, sizes)


def _unit_axes(longer: Shape, shorter: Shape) -> list[int]:
    """The axes of size 1 by which two shapes differ, if they differ by nothing else."""
    axes: list[int] = []
    for axis, size in enumerate(longer):
        if shorter[axis - len(axes) :][:1] != (size,):
            axes.append(axis)
    fits = len(longer) - len(axes) == len(shorter) and all(longer[axis] == 1 for axis in axes)
    return axes if fits else []


def _unsqueezed(w: Writer, x: Value, axes: list[int]) -> Value:
    """onnxruntime's attention fusion knows an input as a padding mask by these two steps."""
    if axes == [1, 2] and x.rank == 2 and isinstance(x.producer.op, Input) and x.dtype.kind == "i":
        return w("Unsqueeze", w("Unsqueeze", x, axes=[1]), axes=[2])
    return w("Unsqueeze", x, axes=axes)


def _may_be_misread(w: Writer, source: Shape, axis: int, size: Size) -> bool:
    """Whether a size can be 0 while the axis that a 0 copies is not."""
    floors = [source[axis], dims.minimum(source[axis], 1)] if axis < len(source) else []
    return not any(w.sizes.at_least(size, floor) for floor in (1, *floors))


def _may_leave_the_rest(w: Writer, sizes: Value) -> bool:
    """Whether to write a -1 beside open sizes, which fails the run if one of those is 0.

    Without ``allowzero``, the exact form copies the tensor. A source's Reshape that demands
    nothing of a size had a -1 in that place itself, unless it had ``allowzero``.
    """
    origin = w.node.origin
    was_reshape = origin is not None and origin.operator == "Reshape"
    return w.opset < 14 and was_reshape and isinstance(sizes.producer.op, Sizes)
