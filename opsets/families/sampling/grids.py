"""Spatial transformers and deformable convolution."""

from __future__ import annotations

from collections.abc import Mapping

from ir import Builder, Value, dims
from ir.dims import Size
from ir.dtypes import DType
from ir.ops.rules import require_rank, require_shape
from ir.ops.sampling.deform_conv import DeformConv
from ir.ops.sampling.filters import Cubic, Filter, Linear, Nearest
from ir.ops.sampling.grid_sample import GridSample
from ir.ops.sampling.sampler import Outside
from opsets import Node, translates
from opsets.errors import InvalidModelError
from opsets.families.sampling.integers import in_floats


@translates("GridSample", 16)
def grid_sample_16(b: Builder, node: Node) -> Value:
    require_rank(node.input("X"), "X", 4, 4)
    return _grid_sample(b, node, {"bilinear": Linear(), "bicubic": Cubic()})


@translates("GridSample", 20, 22)
def grid_sample_20(b: Builder, node: Node) -> Value:
    return _grid_sample(b, node, {"linear": Linear(), "cubic": Cubic()})


def _grid_sample(b: Builder, node: Node, filters: Mapping[str, Filter]) -> Value:
    x, grid = node.inputs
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
    require_rank(theta, "theta", 3, 3)
    if isinstance(theta.shape[1], int):
        require_shape(b, size.shape, (theta.shape[1] + 2,), "size")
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
    """Indices on a scale from -1 to 1. A lone corner is at -1."""
    span = dims.maximum(length - 1, 1) if align_corners else length
    return b.div(b.cast(b.sub(b.mul(index, 2), span if align_corners else span - 1), dtype), span)


@translates("DeformConv", 19, 22)
def deform_conv(b: Builder, node: Node) -> Value:
    x, weights, offsets = node.inputs
    for value, name in ((x, "X"), (weights, "W"), (offsets, "offset")):
        require_rank(value, name, 3)
    rank = x.rank - 2
    if window := node.integers("kernel_shape", ()):
        require_shape(b, weights.shape[2:], window, "the kernel of W")
    pads = node.integers("pads", [0] * 2 * rank)
    op = DeformConv(
        strides=node.integers("strides", [1] * rank),
        dilations=node.integers("dilations", [1] * rank),
        before=pads[:rank],
        after=pads[rank:],
        groups=node.integer("group"),
        offset_groups=node.integer("offset_group"),
    )
    batch, moves, *counts = offsets.shape
    mask = node.optional("mask") or b.full([batch, moves // rank, *counts], 1, x.dtype)
    bias = node.optional("B") or b.full(weights.shape[:1], 0, x.dtype)
    return b.emit(op, x, weights, offsets, mask, bias)
