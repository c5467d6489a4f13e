"""Operators that add, drop, merge or reorder axes."""

from __future__ import annotations

from functools import partial

from ir import Builder, TensorType, Type, Value
from ir.core import dims
from ir.core.combiner import PROD, SUM
from ir.core.dtypes import INT64
from ir.core.types import VARYING, RankCase, map_sizes
from ir.ops.joining import cases_of, join
from opsets import Node, translates
from opsets.common import axes_mask, constant_integers, distinct_axes
from opsets.errors import InvalidModelError
from opsets.families.tensors.operands import as_vector, with_known_rank


@translates("Squeeze", 1, 11)
def squeeze_1(b: Builder, node: Node) -> Value:
    x = node.input(0)
    return _squeeze(b, x, b.vector(distinct_axes(node, node.integers("axes", ()), x)))


@translates("Squeeze", 13, 21, 23, 24, 25)
def squeeze_13(b: Builder, node: Node) -> Value:
    x, axes = node.input(0), node.optional("axes") or b.vector([])
    known = constant_integers(axes)
    return _squeeze(b, x, axes if known is None else b.vector(distinct_axes(node, known, x)))


def _squeeze(b: Builder, x: Value, axes: Value) -> Value:
    """With no axes every size of 1 goes, so a symbolic size leaves the rank to the run."""
    known = constant_integers(axes)
    if known is not None and x.type.shape is not None:
        ones = [b.decide(dims.equal(size, 1)) for size in x.shape]
        if known or None not in ones:
            return b.squeeze(x, *(known or [axis for axis, one in enumerate(ones) if one]))
    sizes, axes = b.shape_of(x), as_vector(b, axes, "'axes'")
    (rank,), (count,) = sizes.shape, axes.shape
    is_one, named = b.eq(sizes, 1), axes_mask(b, axes, rank)
    b.check(b.or_(is_one, b.not_(named)), "an axis to be squeezed must have size 1")
    if isinstance(count, int) and count > 0:
        staying = b.slice(b.argsort(named, 0), 0, 0, rank - count)
    else:
        staying = b.nonzero(b.not_(b.select(b.eq(b.scalar(count), 0), is_one, named)))
    squeezed = b.reshape(x, b.gather(sizes, staying))
    if count == 0 and x.type.shape is not None and squeezed.type.shape is None:
        squeezed.type = _without_ones(b, x)
    return squeezed


def _without_ones(b: Builder, x: Value) -> Type:
    """A case for each rank that can be left."""
    type: Type = TensorType(x.dtype, ())
    for size in x.shape:
        cases = tuple(RankCase(case.truth, (*case.shape, size)) for case in cases_of(type))
        longer = TensorType(x.dtype, None, cases)
        if (is_one := b.decide(dims.equal(size, 1))) is None:
            type = join(type, longer, "the result", partial(dims.where, dims.equal(size, 1)))
        elif not is_one:
            type = longer
        type = map_sizes(type, lambda size: VARYING if dims.is_unwieldy(size) else size)
    return type


@translates("Unsqueeze", 1, 11)
def unsqueeze_1(b: Builder, node: Node) -> Value:
    return _unsqueeze(b, node.input(0), b.vector(node.integers("axes")))


@translates("Unsqueeze", 13, 21, 23, 24, 25)
def unsqueeze_13(b: Builder, node: Node) -> Value:
    return _unsqueeze(b, *node.inputs)


def _unsqueeze(b: Builder, x: Value, axes: Value) -> Value:
    known = constant_integers(axes)
    if known is not None and x.type.shape is not None:
        return b.unsqueeze(x, *known)
    sizes, axes = b.shape_of(x), as_vector(b, axes, "'axes'")
    new = axes_mask(b, axes, sizes.shape[0] + axes.shape[0])
    old_axes_so_far = b.cumulate(SUM, b.cast(b.not_(new), INT64), 0)
    choices = b.concat([b.vector([1]), sizes], 0)
    return b.reshape(x, b.gather(choices, b.select(new, 0, old_axes_so_far)))


@translates("Flatten", 1, 9, 11, 13, 21, 23, 24, 25)
def flatten(b: Builder, node: Node) -> Value:
    (x,) = node.inputs
    axis, sizes = node.integer("axis"), b.shape_of(x)
    (rank,) = sizes.shape
    b.require(dims.at_most(abs(axis), rank), f"axis {axis} is out of range for rank {rank}")
    if x.type.shape is not None:
        return b.reshape(x, [dims.product(x.shape[:axis]), dims.product(x.shape[axis:])])
    outer = dims.from_end(axis, rank)
    halves = b.split(sizes, 0, [outer, rank - outer])
    return b.reshape(x, b.stack([b.reduce(PROD, half, None) for half in halves], 0))


@translates("Transpose", 1, 13, 21, 23, 24, 25)
def transpose(b: Builder, node: Node) -> Value:
    (x,) = node.inputs
    order = node.integers("perm", ()) or tuple(reversed(range(x.rank)))
    if sorted(order) != list(range(len(order))):
        raise InvalidModelError(f"perm {list(order)} must have each axis from 0 up exactly once")
    return b.transpose(with_known_rank(b, x, len(order)), order)
