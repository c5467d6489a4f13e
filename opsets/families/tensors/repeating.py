"""Operators that fill a shape: with one value, with copies of a tensor or with a progression."""

from __future__ import annotations

import numpy as np

from ir import Builder, Value
from ir.core import dims
from ir.core.dims import Size
from ir.core.dtypes import FLOAT32, FLOAT64, FLOATS, INT64, NARROW_FLOATS
from ir.ops.rules import broadcast_shapes
from opsets import Node, translates
from opsets.errors import InvalidModelError
from opsets.families.tensors.operands import (
    as_scalar,
    as_vector,
    exactly,
    per_axis,
    with_known_rank,
)


@translates("ConstantOfShape", 9, 20, 21, 23, 24, 25)
def constant_of_shape(b: Builder, node: Node) -> Value:
    fill = node.tensor("value", np.zeros((), FLOAT32))
    if fill.size != 1:
        raise InvalidModelError(f"attribute 'value' must have one element, and has {fill.size}")
    return b.broadcast(b.constant(fill.reshape(())), as_vector(b, node.input(0), "the shape"))


@translates("Expand", 8, 13)
def expand(b: Builder, node: Node) -> Value:
    """Broadcasting goes both ways: a 1 in the target keeps the operand's size."""
    x, target = node.input(0), as_vector(b, node.input(1), "the shape")
    if x.type.shape is not None and target.tensor.static_size is not None:
        return b.broadcast(x, broadcast_shapes(b, x.shape, b.sizes(target)) or ())
    sizes = b.shape_of(x)
    rank = dims.maximum(sizes.shape[0], target.shape[0])
    sizes, target = (b.pad(v, [rank - v.shape[0]], [0], 1) for v in (sizes, target))
    return b.broadcast(x, b.select(b.eq(target, 1), sizes, target))


@translates("Tile", 1)
def tile_1(b: Builder, node: Node) -> Value:
    x, tiles, axis = node.inputs
    return _tile(b, x, per_axis(b, b.cast(axis, INT64), tiles, [1] * x.rank, "'tiles'"))


@translates("Tile", 6, 13)
def tile_6(b: Builder, node: Node) -> Value:
    x, repeats = node.inputs
    x = with_known_rank(b, x, repeats.tensor.static_size)
    return _tile(b, x, exactly(b, repeats, x.rank, "'repeats'"))


def _tile(b: Builder, x: Value, repeats: tuple[Size, ...]) -> Value:
    """Put a new axis before each one that repeats, broadcast along it, and merge the two."""
    pairs = list(zip(repeats, x.shape, strict=True))
    spaced = [size for times, old in pairs for size in ((old,) if times == 1 else (1, old))]
    spread = [size for times, old in pairs for size in ((old,) if times == 1 else (times, old))]
    copies = b.broadcast(b.reshape(x, spaced), spread)
    return b.reshape(copies, [times * old for times, old in pairs])


@translates("Range", 11, 27)
def range_(b: Builder, node: Node) -> Value:
    start, limit, delta = (as_scalar(b, x, "each input") for x in node.inputs)
    stash, dtype = node.dtype("stash_type", FLOAT32), start.dtype
    if dtype in NARROW_FLOATS:
        if stash not in FLOATS:
            raise InvalidModelError("stash_type must be a floating-point type")
        wide = FLOAT64 if stash == FLOAT64 else FLOAT32
        start, limit, delta = (b.cast(x, wide) for x in (start, limit, delta))
    steps = b.cast(b.iota(_range_length(b, start, limit, delta)), start.dtype)
    if delta.constant is None or delta.constant != 1:
        steps = b.mul(steps, delta)
    if start.constant is None or start.constant != 0:
        steps = b.add(steps, start)
    return b.cast(steps, dtype)


def _range_length(b: Builder, start: Value, limit: Value, delta: Value) -> Size:
    if delta.constant is None:
        b.check(b.ne(delta, 0), "delta cannot be 0")
    else:
        b.require(dims.at_most(1, int(delta.constant != 0)), "delta cannot be 0")
    if delta.dtype in FLOATS:
        count = b.size(b.cast(b.ceil(b.div(b.sub(limit, start), delta)), INT64))
    else:
        count = dims.ceil_div(b.size(limit) - b.size(start), b.size(delta))
    return dims.maximum(count, 0)
