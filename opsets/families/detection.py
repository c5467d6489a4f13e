"""Operators on boxes, as object detectors use them."""

from __future__ import annotations

from ir import Builder, Value
from ir.core.dtypes import FLOAT32, INT64
from ir.ops.rules import require_shape
from ir.ops.sampling.regions import RoiAlign, RoiPool
from ir.ops.suppression import NonMaxSuppression
from opsets import Node, translates
from opsets.common import of_rank
from opsets.errors import InvalidModelError


@translates("RoiAlign", 10, 16, 22)
def roi_align(b: Builder, node: Node) -> Value:
    """Version 10 has no coordinate_transformation_mode, and does not shift its boxes."""
    samples = node.integer("sampling_ratio")
    if samples < 0:
        raise InvalidModelError(f"sampling_ratio is {samples}, and cannot be negative")
    shifts = {"half_pixel": True, "output_half_pixel": False}
    op = RoiAlign(
        bins=(node.integer("output_height"), node.integer("output_width")),
        scale=node.number("spatial_scale"),
        samples=samples or None,
        aligned=node.choice("coordinate_transformation_mode", shifts, "output_half_pixel"),
        maximum=node.choice("mode", {"avg": False, "max": True}),
    )
    x, rois, images = node.inputs
    x, rois = of_rank(b, x, 4, "X"), of_rank(b, rois, 2, "rois")
    return b.emit(op, x, rois, of_rank(b, images, 1, "batch_indices"))


@translates("MaxRoiPool", 1, 22)
def max_roi_pool(b: Builder, node: Node) -> Value:
    x, rois = node.inputs
    x, rois = of_rank(b, x, 4, "X"), of_rank(b, rois, 2, "rois")
    require_shape(b, rois.shape, (rois.shape[0], 5), "rois")
    op = RoiPool(node.integers("pooled_shape"), node.number("spatial_scale"))
    return b.emit(op, x, b.slice(rois, 1, 1, 4), b.cast(b.take(rois, 0, 1), INT64))


@translates("NonMaxSuppression", 10, 11)
def non_max_suppression(b: Builder, node: Node) -> Value:
    boxes, scores = (of_rank(b, node.input(name), 3, name) for name in ("boxes", "scores"))
    limit, overlap, floor = (
        None if (given := node.optional(name)) is None else b.reshape(given, [])
        for name in ("max_output_boxes_per_class", "iou_threshold", "score_threshold")
    )
    overlap = overlap or b.scalar(0, FLOAT32)
    b.check(b.and_(b.ge(overlap, 0), b.le(overlap, 1)), "iou_threshold must be from 0 to 1")
    if node.flag("center_point_box"):
        boxes = _corners(b, boxes)
    scalars = [limit or b.scalar(0), overlap, *([floor] if floor else [])]
    return b.emit(NonMaxSuppression(), boxes, scores, *scalars)


def _corners(b: Builder, boxes: Value) -> Value:
    """A box with a negative side is empty."""
    require_shape(b, boxes.shape, (*boxes.shape[:2], 4), "boxes")
    center, sides = b.split(boxes, 2, [2, 2])
    half = b.div(b.max(sides, 0), 2)
    return b.concat([b.sub(center, half), b.add(center, half)], 2)
