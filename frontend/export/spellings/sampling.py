"""Resizing, sampling and detection."""

from __future__ import annotations

from fractions import Fraction
from typing import Any

import numpy as np

from frontend.export.inspecting import formulas_of, is_all
from frontend.export.spellings.common import as_vector, joined, length
from frontend.export.spellings.windows import geometry
from frontend.export.table import need, spells
from frontend.export.writer import Writer
from ir import Op, Value, ops
from ir.core.dims import Size
from ir.core.dtypes import FLOAT32, INT64

_ALIGNMENTS: dict[Any, str] = {
    ops.Alignment.EDGES: "half_pixel",
    ops.Alignment.EDGES_OR_FIRST: "pytorch_half_pixel",
    ops.Alignment.MIDDLES: "half_pixel_symmetric",
    ops.Alignment.CORNERS: "align_corners",
    ops.Alignment.FIRSTS: "asymmetric",
}
_ROUNDINGS = {
    ops.Nearest.DOWN: "floor",
    ops.Nearest.UP: "ceil",
    ops.Nearest.HALF_DOWN: "round_prefer_floor",
    ops.Nearest.HALF_UP: "round_prefer_ceil",
}
_MODES = {ops.Nearest: "nearest", ops.Linear: "linear", ops.Cubic: "cubic"}


@spells(ops.Resize)
def resize(
    w: Writer, op: ops.Resize, x: Value, sizes: Value, scales: Value, *region: Value
) -> Value:
    need(
        op.alignment in _ALIGNMENTS and (op.alignment is not ops.Alignment.MIDDLES or w.opset >= 19)
    )
    attributes: dict[str, Any] = {
        "mode": _MODES[type(op.filter)],
        "coordinate_transformation_mode": _ALIGNMENTS[op.alignment],
    }
    if isinstance(op.filter, ops.Nearest):
        need(op.filter in _ROUNDINGS)
        attributes["nearest_mode"] = _ROUNDINGS[op.filter]
    else:
        need(isinstance(op.filter, ops.Cubic) or op.antialias or not op.exclude_outside)
        attributes["antialias"] = int(op.antialias) or None
        attributes["exclude_outside"] = int(op.exclude_outside) or None
    if isinstance(op.filter, ops.Cubic):
        attributes["cubic_coeff_a"] = float(op.filter.slope)
    factors, shape = _resize_target(w, op, x, sizes, scales)
    blank = w.constant([], FLOAT32) if w.opset < 13 else None  # no input could be left out yet
    return w("Resize", x, blank, factors or blank, shape, **attributes)


def _resize_target(
    w: Writer, op: ops.Resize, x: Value, sizes: Value, scales: Value
) -> tuple[Value | None, Value | None]:
    """Resize takes either scales or sizes, so one of ours must follow from the other."""
    old, new = [x.shape[axis] for axis in op.axes], formulas_of(sizes) or []
    need(new)
    if scales.dtype == INT64:
        need(formulas_of(scales) == [size for pair in zip(new, old, strict=True) for size in pair])
        parts: list[Value | int] = [length(w, x, axis) for axis in range(x.rank)]
        for entry, (axis, size) in enumerate(zip(op.axes, new, strict=True)):
            parts[axis] = size if isinstance(size, int) else w("Gather", sizes, [entry])
        return None, joined(w, parts)
    factors = np.ones(x.rank, FLOAT32)
    need(scales.constant is not None)
    factors[list(op.axes)] = scales.constant
    need(all(map(_gives, factors[list(op.axes)].tolist(), old, new)))
    return w.constant(factors), None


def _gives(scale: float, old: Size, new: Size) -> bool:
    """Whether a scale gives that size, in whatever precision it is multiplied."""
    ratio = Fraction(scale)
    exact = old * ratio.numerator // ratio.denominator == new
    return exact and (not isinstance(old, int) or int(np.float32(old) * np.float32(scale)) == new)


@spells(ops.GridSample)
def grid_sample(w: Writer, op: ops.GridSample, x: Value, grid: Value) -> Value:
    reflection = ops.Outside.REFLECT if op.align_corners else ops.Outside.MIRROR
    paddings = {ops.Outside.ZERO: "zeros", ops.Outside.BORDER: "border", reflection: "reflection"}
    need(op.outside in paddings and op.filter in (ops.Nearest.HALF_EVEN, ops.Linear(), ops.Cubic()))
    need(x.rank == 4 or w.opset >= 20)
    need(x.dtype == grid.dtype == FLOAT32 or (x.dtype == grid.dtype and x.dtype.itemsize == 2))
    mode = _MODES[type(op.filter)]
    mode = mode if w.opset >= 20 or mode == "nearest" else f"bi{mode}"
    align = int(op.align_corners)
    return w(
        "GridSample", x, grid, mode=mode, padding_mode=paddings[op.outside], align_corners=align
    )


@spells(ops.RoiAlign)
def roi_align(w: Writer, op: ops.RoiAlign, x: Value, boxes: Value, images: Value) -> Value:
    need(w.opset >= 16 or not op.aligned)
    alignment = "half_pixel" if op.aligned else "output_half_pixel"
    return w(
        "RoiAlign",
        *(x, boxes, images),
        mode="max" if op.maximum else "avg",
        output_height=op.bins[0],
        output_width=op.bins[1],
        sampling_ratio=op.samples or 0,
        spatial_scale=float(op.scale),
        coordinate_transformation_mode=alignment if w.opset >= 16 else None,
    )


@spells(ops.RoiPool)
def roi_pool(w: Writer, op: ops.RoiPool, x: Value, boxes: Value, images: Value) -> Value:
    need(x.dtype == FLOAT32)
    regions = w("Concat", w("Unsqueeze", w.cast(images, x.dtype), axes=[1]), boxes, axis=1)
    return w("MaxRoiPool", x, regions, pooled_shape=op.bins, spatial_scale=float(op.scale))


@spells(ops.DeformConv)
def deform_conv(
    w: Writer,
    op: ops.DeformConv,
    x: Value,
    weights: Value,
    offsets: Value,
    mask: Value,
    bias: Value,
) -> Value:
    operands = x, weights, offsets, bias, None if is_all(mask, 1) else mask
    groups: dict[str, Any] = {"group": op.groups, "offset_group": op.offset_groups}
    return w("DeformConv", *operands, **geometry(op, weights.shape[2:]), **groups)


@spells(ops.NonMaxSuppression)
def non_max_suppression(w: Writer, op: Op, boxes: Value, scores: Value, *limits: Value) -> Value:
    return w("NonMaxSuppression", boxes, scores, *(as_vector(w, x) for x in limits), to=INT64)
