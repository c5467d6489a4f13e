"""Spatial transformers and deformable convolution."""

from __future__ import annotations

from collections.abc import Mapping

from ir import Builder, Value
from ir.core import dims
from ir.core.dims import Size
from ir.core.dtypes import DType
from ir.ops.rules import require_shape
from ir.ops.sampling.deform_conv import DeformConv
from ir.ops.sampling.filters import Cubic, Filter, Linear, Nearest
from ir.ops.sampling.grid_sample import GridSample
from ir.ops.sampling.sampler import Outside
from opsets import Node, translates
from opsets.common import of_length, of_rank
from opsets.errors import InvalidModelError
from opsets.families.sampling.integers import in_floats
from opsets.windows import Window, read_axes, with_spatial_rank


@translates("GridSample", 16)
def grid_sample_16(b: Builder, node: Node) -> Value:
    shapes = (x.type.shape for x in node.inputs)
    rank = 5 if any(len(shape or ()) == 5 for shape in shapes) else 4
    if rank == 5:
        node.tolerate("a volume", standard_from=20)
    return _grid_sample(b, node, rank, {"bilinear": Linear(), "bicubic": Cubic()})


@translates("GridSample", 20, 22)
def grid_sample_20(b: Builder, node: Node) -> Value:
    x, grid = node.inputs
    rank = (grid if x.type.shape is None else x).rank
    return _grid_sample(b, node, rank, {"linear": Linear(), "cubic": Cubic()})


def _grid_sample(b: Builder, node: Node, rank: int, filters: Mapping[str, Filter]) -> Value:
    x, grid = (of_rank(b, node.input(name), rank, name) for name in ("X", "grid"))
    align_corners = node.flag("align_corners")
    reflection = Outside.REFLECT if align_corners else Outside.MIRROR
    paddings = {"zeros": Outside.ZERO, "border": Outside.BORDER, "reflection": reflection}
    modes: dict[str, Filter] = {**filters, "nearest": Nearest.HALF_EVEN}
    op = GridSample(
        node.choice("mode", modes), node.choice("padding_mode", paddings), align_corners
    )
    if isinstance(op.filter, Nearest):
        return b.emit(op, x, grid)
    return in_floats(b, x, lambda x: b.emit(op, x, grid), rounds=False)


@translates("AffineGrid", 20)
def affine_grid(b: Builder, node: Node) -> Value:
    theta, size = node.inputs
    align_corners = node.flag("align_corners")
    theta = of_rank(b, theta, 3, "theta")
    if isinstance(theta.shape[1], int):
        size = of_length(b, size, theta.shape[1] + 2, "size")
    sizes = b.sizes(size)
    if len(sizes) not in (4, 5):
        raise InvalidModelError(f"size is {size.type}, and must have 4 or 5 elements")
    batch, _, *lengths = sizes
    rank = len(lengths)
    require_shape(b, theta.shape, (batch, rank, rank + 1), "theta")
    matrix = b.unsqueeze(b.widen(theta), *range(1, 1 + rank))
    grid = b.take(matrix, rank, -1)
    for axis, length in enumerate(lengths):
        steps = _normalized(
            b, b.positions(length, axis, rank + 1), length, align_corners, grid.dtype
        )
        grid = b.add(grid, b.mul(steps, b.take(matrix, rank - 1 - axis, -1)))
    return b.cast(grid, theta.dtype)


def _normalized(b: Builder, index: Value, length: Size, align_corners: bool, dtype: DType) -> Value:
    """Indices on a scale from -1 to 1. A lone corner is at 1, as in onnxruntime."""
    span = dims.maximum(length - 1, 1) if align_corners else length
    return b.div(
        b.cast(
            b.sub(b.mul(index, 2), 2 * (length - 1) - span if align_corners else span - 1), dtype
        ),
        span,
    )


@translates("DeformConv", 19, 22)
def deform_conv(b: Builder, node: Node) -> Value:
    rank = node.input("W").rank - 2
    x, weights, offsets = (
        with_spatial_rank(b, node.input(name), rank, name) for name in ("X", "W", "offset")
    )
    if window := node.integers("kernel_shape", ()):
        require_shape(b, weights.shape[2:], window, "the kernel of W")
    geometry = Window(tuple(read_axes(node, weights.shape[2:]))).geometry
    op = DeformConv(
        groups=node.integer("group"), offset_groups=node.integer("offset_group"), **geometry
    )
    batch, moves, *counts = offsets.shape
    mask = node.optional("mask") or b.full([batch, moves // rank, *counts], 1, x.dtype)
    bias = node.optional("B") or b.full(weights.shape[:1], 0, x.dtype)
    return b.emit(op, x, weights, offsets, mask, bias)
