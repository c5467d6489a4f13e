"""Putting the contents of windows back where they came from."""

from __future__ import annotations

from ir import Builder, Value
from ir.core import dims
from ir.core.dtypes import STRING
from ir.ops.rules import require_shape
from ir.ops.windows import overlap_add, trim, window_count
from opsets import Node, translates
from opsets.common import flat, in_float32, of_length
from opsets.errors import UnsupportedError
from opsets.windows import read_axes, read_kernel_shape, with_spatial_rank


@translates("MaxUnpool", 9, 11, 22)
def max_unpool(b: Builder, node: Node) -> Value:
    """The indices count through the whole result, whichever way its shape is given."""
    axes = read_axes(node, read_kernel_shape(node))
    x, indices = (with_spatial_rank(b, operand, len(axes)) for operand in node.inputs)
    require_shape(b, indices.shape, x.shape, "the indices")
    if (given := node.optional("output_shape")) is None:
        pairs = zip(axes, x.shape[2:], strict=True)
        shape = (*x.shape[:2], *(a.covered_by(count) - a.before - a.after for a, count in pairs))
    else:
        shape = b.sizes(of_length(b, given, x.rank, "output_shape"))
        require_shape(b, shape[:2], x.shape[:2], "the batch and channel part of output_shape")
    zeros, indices = b.full(shape, 0, x.dtype), flat(b, indices)
    b.check(b.le(0, indices), "an index cannot be negative")
    return b.reshape(b.scatter(flat(b, zeros), [indices], flat(b, x)), zeros.shape)


@translates("Col2Im", 18)
def col2im(b: Builder, node: Node) -> Value:
    columns, image_shape, block_shape = node.inputs
    if columns.dtype == STRING:
        raise UnsupportedError("blocks are added together, which is not defined on strings")
    columns = with_spatial_rank(b, columns, 1)
    rank = block_shape.tensor.static_size or len(b.sizes(image_shape))
    lengths = b.sizes(of_length(b, image_shape, rank, "image_shape"))
    sizes = b.sizes(of_length(b, block_shape, rank, "block_shape"))
    axes = read_axes(node, sizes)
    padded = tuple(a.before + length + a.after for a, length in zip(axes, lengths, strict=True))
    strides, dilations = [axis.stride for axis in axes], [axis.dilation for axis in axes]
    counts = tuple(map(window_count, padded, sizes, strides, dilations))

    (batch, depth, count), area = columns.shape, dims.product(sizes)
    for size, fitting in zip(sizes, counts, strict=True):
        b.require(dims.at_most(1, size), "block_shape must be positive")
        b.require(dims.at_most(0, fitting), "a block must fit in the padded image")
    reason = f"{columns.type} must have a column for each block, and whole blocks in a column"
    b.require(dims.equal(count, dims.product(counts)), reason)
    b.require(dims.equal(depth % area, 0), reason)

    def fold(columns: Value) -> Value:
        taps = b.reshape(columns, [batch, depth // area, *sizes, *counts])
        image = overlap_add(b, taps, padded, strides, dilations)
        return trim(b, image, [axis.before for axis in axes], lengths)

    return in_float32(b, fold, columns)
