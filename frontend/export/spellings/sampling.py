"""Resizing, sampling and detection."""

from __future__ import annotations

from fractions import Fraction
from typing import Any

import numpy as np

from frontend.export.draft import Wire
from frontend.export.spellings.common import as_vector, formulas_of, is_all, joined, length
from frontend.export.spellings.windows import geometry
from frontend.export.table import need, spells
from frontend.export.writer import Writer
from ir import Op, Value
from ir.core.dims import Size
from ir.core.dtypes import FLOAT32, INT64
from ir.ops.sampling.alignment import Alignment
from ir.ops.sampling.deform_conv import DeformConv
from ir.ops.sampling.filters import Cubic, Linear, Nearest
from ir.ops.sampling.grid_sample import GridSample
from ir.ops.sampling.regions import RoiAlign, RoiPool
from ir.ops.sampling.resize import Resize
from ir.ops.sampling.sampler import Outside
from ir.ops.suppression import NonMaxSuppression

_ALIGNMENTS: dict[Any, str] = {
    Alignment.EDGES: "half_pixel",
    Alignment.EDGES_OR_FIRST: "pytorch_half_pixel",
    Alignment.MIDDLES: "half_pixel_symmetric",
    Alignment.CORNERS: "align_corners",
    Alignment.FIRSTS: "asymmetric",
}
_ROUNDINGS = {
    Nearest.DOWN: "floor",
    Nearest.UP: "ceil",
    Nearest.HALF_DOWN: "round_prefer_floor",
    Nearest.HALF_UP: "round_prefer_ceil",
}
_MODES = {Nearest: "nearest", Linear: "linear", Cubic: "cubic"}
_INTERPOLATED_AXES = {
    Linear: {2: [{0, 1}], 3: [{1, 2}], 4: [{2, 3}, {1, 2}], 5: [{2, 3, 4}]},
    Cubic: {2: [{0, 1}], 4: [{2, 3}]},
}
"""By rank, the sets of axes along which onnxruntime can interpolate."""


@spells(Resize)
def resize(w: Writer, op: Resize, x: Value, sizes: Value, scales: Value, *region: Value) -> Wire:
    need(op.alignment in _ALIGNMENTS and (op.alignment is not Alignment.MIDDLES or w.opset >= 19))
    need(0 not in (*x.shape, *w.results[0].shape) and (not op.antialias or w.opset >= 18))
    attributes: dict[str, Any] = {
        "mode": _MODES[type(op.filter)],
        "coordinate_transformation_mode": _ALIGNMENTS[op.alignment],
    }
    if isinstance(op.filter, Nearest):
        need(op.filter in _ROUNDINGS)
        attributes["nearest_mode"] = _ROUNDINGS[op.filter]
    else:
        choices = _INTERPOLATED_AXES[type(op.filter)].get(x.rank, [])
        need(any(axes.issuperset(op.axes) for axes in choices))
        need(isinstance(op.filter, Cubic) or op.antialias or not op.exclude_outside)
        attributes["antialias"] = int(op.antialias) or None
        attributes["exclude_outside"] = int(op.exclude_outside) or None
    if isinstance(op.filter, Cubic):
        attributes["cubic_coeff_a"] = float(op.filter.slope)
    return w("Resize", x, None, *_resize_target(w, op, x, sizes, scales), **attributes)


def _resize_target(
    w: Writer, op: Resize, x: Value, sizes: Value, scales: Value
) -> tuple[Wire | None, Wire | None]:
    """Resize takes either scales or sizes, so one of ours must follow from the other."""
    old, new = [x.shape[axis] for axis in op.axes], formulas_of(sizes) or []
    need(new)
    if scales.dtype == INT64:
        need(formulas_of(scales) == [size for pair in zip(new, old, strict=True) for size in pair])
        parts: list[Wire | int] = [length(w, x, axis) for axis in range(x.rank)]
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


@spells(GridSample)
def grid_sample(w: Writer, op: GridSample, x: Value, grid: Value) -> Wire:
    reflection = Outside.REFLECT if op.align_corners else Outside.MIRROR
    paddings = {Outside.ZERO: "zeros", Outside.BORDER: "border", reflection: "reflection"}
    need(op.outside in paddings and op.filter in (Nearest.HALF_EVEN, Linear(), Cubic()))
    need(x.rank == 4 or (x.rank == 5 and w.opset >= 20 and op.filter != Cubic()))
    need(x.dtype == grid.dtype == FLOAT32 or (x.dtype == grid.dtype and x.dtype.itemsize == 2))
    mode = _MODES[type(op.filter)]
    mode = mode if w.opset >= 20 or mode == "nearest" else f"bi{mode}"
    align = int(op.align_corners)
    return w(
        "GridSample", x, grid, mode=mode, padding_mode=paddings[op.outside], align_corners=align
    )


@spells(RoiAlign)
def roi_align(w: Writer, op: RoiAlign, x: Value, boxes: Value, images: Value) -> Wire:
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


@spells(RoiPool)
def roi_pool(w: Writer, op: RoiPool, x: Value, boxes: Value, images: Value) -> Wire:
    need(x.dtype == FLOAT32)
    regions = w("Concat", w("Unsqueeze", w.cast(images, x.dtype), [1]), boxes, axis=1)
    return w("MaxRoiPool", x, regions, pooled_shape=op.bins, spatial_scale=float(op.scale))


@spells(DeformConv)
def deform_conv(
    w: Writer, op: DeformConv, x: Value, weights: Value, offsets: Value, mask: Value, bias: Value
) -> Wire:
    need(x.rank == 4)
    operands = x, weights, offsets, bias, None if is_all(mask, 1) else mask
    groups: dict[str, Any] = {"group": op.groups, "offset_group": op.offset_groups}
    return w("DeformConv", *operands, **geometry(op, weights.shape[2:]), **groups)


@spells(NonMaxSuppression)
def non_max_suppression(w: Writer, op: Op, boxes: Value, scores: Value, *limits: Value) -> Wire:
    return w("NonMaxSuppression", boxes, scores, *(as_vector(w, x) for x in limits), to=INT64)
