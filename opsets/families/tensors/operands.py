"""Reading the axes and sizes that these operators take, whether constant, computed or fed."""

from __future__ import annotations

from collections.abc import Sequence

from ir import Builder, Value
from ir.core import dims
from ir.core.axes import normalize_axes
from ir.core.dims import Size
from ir.core.dtypes import INT64, STRING, DType
from ir.ops.rules import require_rank, require_shape
from opsets.common import axes_mask, constant_integers, flat


def as_vector(b: Builder, operand: Value, what: str) -> Value:
    """A list of integers as an int64 vector. Exporters write a scalar for a list of one."""
    if operand.type.shape is not None:
        require_rank(operand, what, 0, 1)
    return b.cast(flat(b, operand), INT64)


def exactly(b: Builder, operand: Value, count: int, what: str) -> tuple[Size, ...]:
    """The elements of a list that must have ``count`` of them."""
    vector = as_vector(b, operand, what)
    require_shape(b, vector.shape, (count,), what)
    return b.sizes(b.reshape(vector, [count]))


def as_scalar(b: Builder, operand: Value, what: str) -> Value:
    if operand.type.shape is not None:
        b.require(dims.equal(dims.product(operand.shape), 1), f"{what} must have one element")
    return b.reshape(operand, [])


def with_known_rank(b: Builder, x: Value, rank: int | None) -> Value:
    """Give an operand of unknown rank the rank that the operator's other operands imply."""
    if x.type.shape is not None or rank is None:
        return x
    return b.reshape(x, exactly(b, b.shape_of(x), rank, "the list of the operand's sizes"))


def of_one_rank(b: Builder, operands: Sequence[Value]) -> list[Value]:
    rank = next((x.rank for x in operands if x.type.shape is not None), None)
    return [with_known_rank(b, x, rank) for x in operands]


def components(b: Builder, tuples: Value, width: int) -> list[Value]:
    """Index tuples, which lie along the last axis, as one tensor for each place in them."""
    return [b.squeeze(part, -1) for part in b.split(tuples, -1, [1] * width)]


def per_axis(
    b: Builder, axes: Value, given: Value, defaults: Sequence[Size], what: str
) -> tuple[Size, ...]:
    """A number for every axis: ``given`` for those that ``axes`` lists, and else the default."""
    rank, known = len(defaults), constant_integers(axes)
    if known is not None:
        numbers = exactly(b, given, len(known), what)
        listed = dict(zip(normalize_axes(known, rank), numbers, strict=True))
        return tuple(listed.get(axis, default) for axis, default in enumerate(defaults))
    axes, given = as_vector(b, axes, "axes"), as_vector(b, given, what)
    require_shape(b, given.shape, axes.shape, what)
    axes_mask(b, axes, rank)  # for its check
    return b.sizes(b.scatter(b.vector(defaults), [axes], given))


def zero(b: Builder, dtype: DType) -> Value:
    """0, false or the empty string."""
    return b.constant("" if dtype == STRING else 0, dtype)
