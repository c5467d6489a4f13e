"""Non-maximum suppression."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ir.core import dims
from ir.core.combiner import MAX, MIN, PROD
from ir.core.dims import Size
from ir.core.dtypes import BOOL, FLOATS, INDICES, INT64, Array
from ir.core.emitter import Emitter
from ir.core.graph import Value
from ir.core.op import Composite
from ir.core.types import VARYING, TensorType, Type
from ir.ops.control import while_loop
from ir.ops.rules import common_dtype, element_count, require_rank, require_shape
from ir.ops.top_k import TopK


class NonMaxSuppression(Composite):
    """For each image and class, choose boxes by falling score, passing over those that overlap.

    The operands are ``boxes``, ``[images, count, 4]``, each two opposite corners; ``scores``,
    ``[images, classes, count]``; and scalars: the int64 ``limit`` for each class, the greatest
    intersection over union that a box may have with a chosen one and, optionally, a ``floor`` that
    scores must exceed. The result has a row ``image, class, box`` for each choice, in that order.
    """

    widens = True

    def infer(
        self, b: Emitter, boxes: Value, scores: Value, limit: Value, overlap: Value, *floor: Value
    ) -> Type:
        require_rank(scores, "scores", 3, 3)
        require_shape(b, boxes.shape, (scores.shape[0], scores.shape[2], 4), "boxes")
        for scalar in (limit, overlap, *floor):
            require_shape(b, scalar.shape, (), "a limit or threshold")
        common_dtype(limit, among=INDICES)
        common_dtype(boxes, scores, overlap, *floor, among=FLOATS)
        return TensorType(INT64, [VARYING, 3])

    def evaluate(
        self, boxes: Array, scores: Array, limit: Array, overlap: Array, *floor: Array
    ) -> Array:
        eligible = scores > floor[0] if floor else ~np.isnan(scores)
        rows = []
        for image, kind in np.argwhere(eligible.any(-1)):
            candidates = np.flatnonzero(eligible[image, kind])
            ranked = candidates[np.argsort(-scores[image, kind, candidates], kind="stable")]
            chosen = _choose(boxes[image, ranked], int(limit), overlap)
            rows += [(image, kind, box) for box in ranked[chosen]]
        return np.array(rows, INT64).reshape(-1, 3)

    def decompose(
        self, b: Emitter, boxes: Value, scores: Value, limit: Value, overlap: Value, *floor: Value
    ) -> Value:
        """Every image and class takes its next box in the same trip of one loop."""
        images, classes, count = scores.shape
        ranked, order = b.apply(TopK(2, largest=True), scores, b.scalar(count))
        corners = b.split(b.gather(boxes, b.positions(images, 0, 3), order), 3, [2, 2])
        low, high, rank = b.min(*corners), b.max(*corners), b.iota(count)

        def choose(b: Emitter, live: Value, chosen: Value, trip: Value) -> list[Value]:
            first = b.reduce(MIN, b.select(live, rank, count - 1), [2], keepdims=True)
            best = b.and_(live, b.eq(rank, first))
            at = b.positions(images, 0, 3), b.positions(classes, 1, 3), first
            ratio = _overlap(b, low, high, b.gather(low, *at), b.gather(high, *at))
            live = b.and_(live, b.not_(b.or_(best, b.gt(ratio, overlap))))
            return [live, b.or_(chosen, best), b.reduce(MAX, live, None)]

        live = b.gt(ranked, floor[0]) if floor else b.eq(ranked, ranked)
        initial = [live, b.full(scores.shape, False, BOOL)]
        _, chosen = while_loop(b, choose, initial, b.reduce(MAX, live, None), limit)
        total = [dims.product(scores.shape)]
        image, kind = (
            b.broadcast(b.positions(size, axis, 3), scores.shape)
            for axis, size in enumerate([images, classes])
        )
        rows = b.reshape(b.stack([image, kind, order], 3), [*total, 3])
        return b.gather(rows, b.nonzero(b.reshape(chosen, total)))

    def flops(self, operands: Sequence[Value], results: Sequence[Value]) -> Size:
        """The least that it takes: how many overlaps are measured depends on the data."""
        return element_count(operands[1])


def _choose(ranked: Array, limit: int, overlap: Array) -> list[int]:
    """The positions of the boxes that stay, of boxes that are listed best first."""
    one, other = ranked.T[:2], ranked.T[2:]
    low, high = np.minimum(one, other, order="C"), np.maximum(one, other, order="C")
    areas = np.multiply(*(high - low))
    live = np.ones(len(ranked), bool)
    chosen: list[int] = []
    best = 0
    while len(chosen) < limit and live[best]:
        chosen.append(best)
        sides = np.minimum(high[:, best:], high[:, best, None])
        sides -= np.maximum(low[:, best:], low[:, best, None])
        shared = np.multiply(*np.maximum(sides, 0))
        live[best:] &= ~(shared / (areas[best:] + areas[best] - shared) > overlap)
        live[best] = False
        best = int(live.argmax())
    return chosen


def _overlap(b: Emitter, low: Value, high: Value, other_low: Value, other_high: Value) -> Value:
    """Intersection over union. Two empty boxes give NaN, which exceeds no threshold."""

    def area(low: Value, high: Value) -> Value:
        return b.reduce(PROD, b.max(b.sub(high, low), 0), [-1])

    shared = area(b.max(low, other_low), b.min(high, other_high))
    return b.div(shared, b.sub(b.add(area(low, high), area(other_low, other_high)), shared))
