"""Pad and CenterCropPad. A negative margin crops."""

from __future__ import annotations

from collections.abc import Sequence

from ir import Builder, Value
from ir.core import dims
from ir.core.axes import normalize_axes
from ir.core.dims import Size
from ir.ops.padding import Border, PadMode
from opsets import Node, translates
from opsets.families.tensors.operands import (
    as_scalar,
    as_vector,
    exactly,
    per_axis,
    with_known_rank,
    zero,
)

_MODES = {"constant": None, "reflect": Border.REFLECT, "edge": Border.EDGE, "wrap": Border.WRAP}


@translates("Pad", 1)
def pad_1(b: Builder, node: Node) -> Value:
    return _with_attributes(b, node, node.integers("paddings"))


@translates("Pad", 2)
def pad_2(b: Builder, node: Node) -> Value:
    return _with_attributes(b, node, node.integers("pads"))


def _border(node: Node) -> Border | None:
    return node.choice("mode", _MODES, standard_from={"wrap": 19})


def _with_attributes(b: Builder, node: Node, pads: Sequence[int]) -> Value:
    (x,) = node.inputs
    fill = b.scalar(node.number("value"), x.dtype)
    return _pad(b, x, b.vector(pads), None, _border(node) or fill)


@translates("Pad", 11, 13, 18, 19, 21, 23, 24, 25)
def pad_11(b: Builder, node: Node) -> Value:
    x, pads = node.inputs
    fill = node.optional("constant_value")
    if fill is None or fill.tensor.static_size == 0:
        fill = zero(b, x.dtype)
    outside = _border(node) or as_scalar(b, fill, "'constant_value'")
    return _pad(b, x, as_vector(b, pads, "'pads'"), node.optional("axes"), outside)


def _pad(b: Builder, x: Value, pads: Value, axes: Value | None, outside: Border | Value) -> Value:
    if axes is None:
        count = pads.tensor.static_size
        x = with_known_rank(b, x, None if count is None else count // 2)
        axes = b.vector(range(x.rank))
    (half,) = as_vector(b, axes, "'axes'").shape
    b.require(dims.equal(pads.shape[0], 2 * half), f"there must be 2 pads for each of {half} axes")
    sides = b.split(pads, 0, [half, half])
    before, after = (per_axis(b, axes, side, [0] * x.rank, "'pads'") for side in sides)
    if isinstance(outside, Border):
        return _crop_then_extend(b, x, before, after, outside)
    return _fill_then_crop(b, x, before, after, outside)


def _fill_then_crop(
    b: Builder, x: Value, before: Sequence[Size], after: Sequence[Size], fill: Value
) -> Value:
    """In this order, one side may crop into what the other has added."""
    sizes = list(map(dims.total, zip(before, x.shape, after, strict=True)))
    added = ([dims.maximum(margin, 0) for margin in side] for side in (before, after))
    return _crop(b, b.pad(x, next(added), next(added), fill), _cropped(before), sizes)


def _crop_then_extend(
    b: Builder, x: Value, before: Sequence[Size], after: Sequence[Size], border: Border
) -> Value:
    """What is cropped is not mirrored or wrapped, as in onnxruntime."""
    sizes = list(map(dims.total, zip(before, x.shape, after, strict=True)))
    starts, kept, leading = _cropped(before), [], [dims.maximum(margin, 0) for margin in before]
    for axis, (old, new, back) in enumerate(zip(x.shape, sizes, _cropped(after), strict=True)):
        left = old - starts[axis] - back
        if left not in (old, new) and not b.decide(dims.at_most(1, left)):
            # An empty result needs nothing to pad with, so it is cut or grown from the front.
            reason = f"the pads remove all of axis {axis}, and leave nothing to pad with"
            is_filled = dims.at_most(1, left)
            b.require(dims.equal(dims.where(is_filled, 0, dims.product(sizes)), 0), reason)
            left = dims.where(is_filled, left, dims.minimum(old, new))
            starts[axis] = dims.where(is_filled, starts[axis], 0)
            leading[axis] = dims.where(is_filled, leading[axis], 0)
        kept.append(left)
    trailing = [new - left - lead for new, left, lead in zip(sizes, kept, leading, strict=True)]
    return b.emit(PadMode(border), _crop(b, x, starts, kept), b.vector(leading), b.vector(trailing))


def _cropped(margins: Sequence[Size]) -> list[Size]:
    return [dims.maximum(-margin, 0) for margin in margins]


def _crop(b: Builder, x: Value, starts: Sequence[Size], sizes: Sequence[Size]) -> Value:
    for axis, (start, size) in enumerate(zip(starts, sizes, strict=True)):
        b.require(dims.at_most(0, size), f"the pads remove more than all of axis {axis}")
        x = b.slice(x, axis, start, size)
    return x


@translates("CenterCropPad", 18)
def center_crop_pad(b: Builder, node: Node) -> Value:
    """An odd element is cropped from the end, or added at the end."""
    x, target = node.inputs
    axes = normalize_axes(node.integers("axes", range(x.rank)), x.rank)
    wanted = dict(zip(axes, exactly(b, target, len(axes), "'shape'"), strict=True))
    sizes = [wanted.get(axis, size) for axis, size in enumerate(x.shape)]
    kept = list(map(dims.minimum, x.shape, sizes))
    starts = [(old - size) // 2 for old, size in zip(x.shape, kept, strict=True)]
    missing = [new - size for new, size in zip(sizes, kept, strict=True)]
    before, after = [count // 2 for count in missing], [count - count // 2 for count in missing]
    return b.pad(_crop(b, x, starts, kept), before, after, zero(b, x.dtype))
