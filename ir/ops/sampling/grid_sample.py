"""Sampling images at the points of a grid."""

from __future__ import annotations

from collections.abc import Sequence

from attrs import frozen

from ir.core.dims import Size
from ir.core.dtypes import FLOATS
from ir.core.emitter import Emitter
from ir.core.graph import Value
from ir.core.op import Composite
from ir.core.types import TensorType, Type
from ir.ops.batching import Batched, batch_merged
from ir.ops.rules import common_dtype, element_count, require_rank, require_shape
from ir.ops.sampling.filters import Filter, Nearest
from ir.ops.sampling.sampler import Outside, Sampler


@frozen
class GridSample(Composite):
    """Read ``x``, ``[batch, channels, *lengths]``, at ``grid``, ``[batch, *points, len(lengths)]``.

    The result is ``[batch, channels, *points]``. A point lists the innermost axis first. Its -1 and
    1 are the outer edges of the image or, with ``align_corners``, its corner elements. Only a
    nearest filter takes an ``x`` that is not of floats. ``outside`` says what lies beyond the
    border.
    """

    widens = True

    filter: Filter
    outside: Outside
    align_corners: bool

    def infer(self, b: Emitter, x: Value, grid: Value) -> Type:
        require_rank(x, "the input", 3)
        require_rank(grid, "the grid", x.rank, x.rank)
        common_dtype(grid, among=FLOATS)
        points = grid.shape[1:-1]
        require_shape(b, grid.shape, (x.shape[0], *points, len(points)), "the grid")
        dtype = common_dtype(x, among=None if isinstance(self.filter, Nearest) else FLOATS)
        return TensorType(dtype, (*x.shape[:2], *points))

    def decompose(self, b: Emitter, x: Value, grid: Value) -> Value:
        coordinates = [
            self._in_elements(b, b.take(grid, x.rank - 1 - axis, -1), x.shape[axis])
            for axis in range(2, x.rank)
        ]
        sampler = Sampler.of(b, x, self.filter, self.outside)
        samples = sampler.sample(b, b.positions(x.shape[0], 0, x.rank - 1), coordinates)
        return b.move_axis(samples, -1, 1)

    def _in_elements(self, b: Emitter, normalized: Value, length: Size) -> Value:
        if self.align_corners:
            return b.mul(b.div(b.add(normalized, 1), 2), length - 1)
        return b.div(b.sub(b.mul(b.add(normalized, 1), length), 1), 2)

    def flops(self, operands: Sequence[Value], results: Sequence[Value]) -> Size:
        if isinstance(self.filter, Nearest):
            return 0
        taps: int = (2 * self.filter.radius) ** (results[0].rank - 2)
        return 2 * taps * element_count(results[0])

    def batch(self, b: Emitter, *operands: Batched) -> tuple[Batched, ...] | None:
        return batch_merged(self, b, operands, [0, 0])
