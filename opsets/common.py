"""Pieces that translators of several families share."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from ir import Builder, Value
from ir.core import dims
from ir.core.axes import normalize_axis
from ir.core.combiner import MAX, SUM
from ir.core.dtypes import FLOAT32, FLOAT64, FLOATS
from ir.ops.rules import common_dtype, require_rank, require_shape
from opsets.engine.node import Node
from opsets.errors import InvalidModelError


def in_float32(b: Builder, formula: Callable[..., Value], *operands: Value) -> Value:
    """Apply a formula of several steps so that a narrow float is rounded only once."""
    return b.cast(formula(*map(b.widen, operands)), operands[0].dtype)


def require_same_shapes(b: Builder, *operands: Value) -> None:
    """For an operator that does not broadcast. An operand of unknown rank is taken on trust."""
    shapes = [shape for operand in operands if (shape := operand.tensor.shape) is not None]
    for shape in shapes[1:]:
        require_shape(b, shape, shapes[0], "nothing is broadcast here: an input")


def in_one_float_dtype(b: Builder, operands: Sequence[Value]) -> Sequence[Value]:
    """Floats of mixed dtypes, cast to one that holds them all."""
    found = {common_dtype(operand, among=FLOATS) for operand in operands}
    if len(found) == 1:
        return operands
    return [b.cast(operand, FLOAT64 if FLOAT64 in found else FLOAT32) for operand in operands]


def positive(node: Node, name: str, default: int | None = None) -> int:
    """An integer attribute that counts something."""
    if (count := node.integer(name, default)) < 1:
        raise InvalidModelError(f"attribute {name!r} is {count}, and must be positive")
    return count


def constant_integers(value: Value) -> tuple[int, ...] | None:
    """The elements of an integer operand, if they are known now. An empty one always is."""
    if value.tensor.static_size == 0:
        return ()
    return None if value.constant is None else tuple(map(int, value.constant.ravel()))


def distinct_axes(node: Node, axes: Sequence[int], x: Value) -> tuple[int, ...]:
    """For an operator that takes a set of axes. As in onnxruntime, a repeated one counts once."""
    rank = len(x.type.shape or ())
    distinct = {axis + rank if -rank <= axis < 0 else axis: axis for axis in axes}
    if len(distinct) < len(axes):
        node.tolerate("an axis that is named twice counts once")
    return tuple(distinct.values())


def of_rank(b: Builder, x: Value, rank: int, what: str) -> Value:
    """An operand that must have this rank. That settles its rank, if it was unknown."""
    if x.type.shape is None:
        shape = b.shape_of(x)
        b.check(b.eq(b.count(shape), rank), f"{what} must have rank {rank}")
        x = b.reshape(x, b.reshape(shape, [rank]))
    require_rank(x, what, rank, rank)
    return x


def of_length(b: Builder, vector: Value, length: int, what: str) -> Value:
    """A vector that must have this length. That settles its length, if it was unknown."""
    vector = of_rank(b, vector, 1, what)
    require_shape(b, vector.shape, (length,), what)
    return b.reshape(vector, [length])


def sole(b: Builder, operand: Value) -> dims.Size:
    """The one element of an integer operand, whatever shape is declared for it."""
    return b.size(b.reshape(operand, []) if operand.tensor.static_size is None else operand)


def flat(b: Builder, x: Value) -> Value:
    size = x.tensor.static_size
    return b.reshape(x, b.reshape(b.count(x), [1]) if size is None else [size])


def axes_mask(b: Builder, axes: Value, rank: dims.Size) -> Value:
    """For each of ``rank`` axes, whether an operand that is known only at run time names it."""
    axes = flat(b, axes)
    counted = b.select(b.lt(axes, 0), b.add(axes, rank), axes)
    mask = b.reduce(MAX, b.eq(b.positions(rank, 0, 2), counted), [1])
    named = b.reduce(SUM, b.cast(mask, axes.dtype), [0])
    distinct = b.eq(named, dims.product(axes.shape))
    b.check(distinct, f"the axes must be distinct, and in range for rank {rank}")
    return mask


def along_axis(
    b: Builder, apply: Callable[[Value, int], Value], x: Value, axis: dims.Size, trailing: int = 0
) -> Value:
    """``apply(x, axis)``, although the axis may be known only at run time.

    The axes before it are then merged, and so are those after it, but for ``trailing`` last ones.
    """
    if isinstance(axis, int):
        return apply(x, normalize_axis(axis, x.rank))
    for bound in (dims.at_most(-x.rank, axis), dims.less(axis, x.rank)):
        b.require(bound, f"the axis must be in range for rank {x.rank}")
    chosen, sizes = dims.from_end(axis, x.rank), list(enumerate(x.shape[: x.rank - trailing]))
    before = dims.product(dims.where(dims.less(i, chosen), size, 1) for i, size in sizes)
    length = dims.product(dims.where(dims.equal(i, chosen), size, 1) for i, size in sizes)
    after = dims.product(dims.where(dims.less(chosen, i), size, 1) for i, size in sizes)
    merged = b.reshape(x, [before, length, after, *x.shape[len(sizes) :]])
    y = apply(merged, 1)
    if not b.same_shape(y.shape[1:2], merged.shape[1:2]):
        sizes = [(i, dims.where(dims.equal(i, chosen), y.shape[1], size)) for i, size in sizes]
    return b.reshape(y, [*(size for _, size in sizes), *y.shape[3:]])
