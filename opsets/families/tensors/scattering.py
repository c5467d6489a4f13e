"""Operators that write at computed positions."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import partial
from typing import Literal, TypeAlias

from attrs import frozen

from ir import Builder, Value
from ir.core import dims
from ir.core.combiner import MAX, MIN, PROD, SUM, Combiner
from ir.core.dtypes import BOOL, FLOATS, INT64, NUMBERS, STRING
from ir.ops.index import PutAlong, TakeAlong
from ir.ops.rules import replaced, require_rank, require_shape
from opsets import Node, translates
from opsets.common import in_float32
from opsets.errors import InvalidModelError, UnsupportedError
from opsets.families.tensors.operands import components, of_one_rank

Reduction: TypeAlias = Combiner | Literal["mean"] | None

_REDUCTIONS_11: dict[str, Reduction] = {"none": None}
_REDUCTIONS_16: dict[str, Reduction] = dict(_REDUCTIONS_11, add=SUM, mul=PROD, max=MAX, min=MIN)
_REDUCTIONS_29: dict[str, Reduction] = {**_REDUCTIONS_16, "mean": "mean"}


@frozen
class _Places:
    """The places that the indices name, in any tensor shaped like the data."""

    read: Callable[[Value], Value]
    write: Callable[[Value, Value, Combiner | None], Value]


def _reduction(node: Node, reductions: Mapping[str, Reduction]) -> Reduction:
    return node.choice("reduction", reductions, "none", standard_from={"max": 18, "min": 18})


def _scatter_elements(reductions: Mapping[str, Reduction], b: Builder, node: Node) -> Value:
    x, indices, updates = of_one_rank(b, node.inputs)
    axis = node.axis(x.rank)
    places = _Places(
        lambda x: b.emit(TakeAlong(axis), x, indices),
        lambda x, updates, combiner: b.emit(PutAlong(axis, combiner), x, updates, indices),
    )
    return _scatter(b, x, updates, places, _reduction(node, reductions))


def _scatter_nd(reductions: Mapping[str, Reduction], b: Builder, node: Node) -> Value:
    x, indices, updates = node.inputs
    reduction = _reduction(node, reductions)
    require_rank(indices, "the tensor of indices", 1)
    width = x.rank + indices.rank - 1 - updates.rank
    reason = f"indices {indices.type} and updates {updates.type} do not fit {x.type}"
    b.require(dims.equal(indices.shape[-1], width), reason)
    if width > 0:
        return _scatter(b, x, updates, _at(b, components(b, indices, width)), reduction)
    whole = _at(b, [b.full(indices.shape[:-1], 0, INT64)])  # an empty tuple names everything
    return b.squeeze(_scatter(b, b.unsqueeze(x, 0), updates, whole, reduction), 0)


def _at(b: Builder, indices: list[Value]) -> _Places:
    return _Places(
        lambda x: b.gather(x, *indices),
        lambda x, updates, combiner: b.scatter(x, indices, updates, combiner),
    )


def _scatter(b: Builder, x: Value, updates: Value, places: _Places, reduction: Reduction) -> Value:
    if reduction == "mean":
        return _mean(b, x, updates, places)
    if reduction and x.dtype == STRING:
        raise UnsupportedError("strings can be scattered only with reduction 'none'")
    if reduction and x.dtype == BOOL:
        reduction = MAX if reduction in (SUM, MAX) else MIN
    return places.write(x, updates, reduction)


def _mean(b: Builder, x: Value, updates: Value, places: _Places) -> Value:
    if x.dtype not in NUMBERS:
        raise InvalidModelError(f"reduction 'mean' is not defined on {x.type}")
    counts = places.write(b.full(x.shape, 1, INT64), b.full(updates.shape, 1, INT64), SUM)
    if x.dtype in FLOATS:
        return in_float32(b, partial(_float_mean, b, places, counts), x, updates)
    wide = x.dtype if x.dtype.itemsize == INT64.itemsize else INT64
    mean = _integer_mean(b, places, *(b.cast(value, wide) for value in (counts, x, updates)))
    return b.cast(mean, x.dtype)


def _float_mean(b: Builder, places: _Places, counts: Value, x: Value, updates: Value) -> Value:
    """Where the sum overflows, the terms are divided first."""
    counts = b.cast(counts, x.dtype)
    mean = b.div(places.write(x, updates, SUM), counts)
    shares = places.write(b.div(x, counts), b.div(updates, places.read(counts)), SUM)
    return b.select(b.lt(b.abs(mean), float("inf")), mean, shares)


def _integer_mean(b: Builder, places: _Places, counts: Value, x: Value, updates: Value) -> Value:
    """Quotients and remainders are summed apart, so that nothing overflows. It rounds down."""
    whole, rest = (
        places.write(part(x, counts), part(updates, places.read(counts)), SUM)
        for part in (b.div, b.rem)
    )
    borrow = b.cast(b.lt(b.rem(rest, counts), 0), x.dtype)
    return b.sub(b.add(whole, b.div(rest, counts)), borrow)


translates("Scatter", 9, 11)(partial(_scatter_elements, _REDUCTIONS_11))
for _versions, _reductions in (
    ([11, 13], _REDUCTIONS_11),
    ([16, 18], _REDUCTIONS_16),
    ([29], _REDUCTIONS_29),
):
    translates("ScatterElements", *_versions)(partial(_scatter_elements, _reductions))
    translates("ScatterND", *_versions)(partial(_scatter_nd, _reductions))


@translates("TensorScatter", 24)
def tensor_scatter(b: Builder, node: Node) -> Value:
    cache, update = of_one_rank(b, node.inputs)
    axis, starts = node.axis(cache.rank), node.optional("write_indices")
    circular = node.choice("mode", {"linear": False, "circular": True})
    if axis == 0:
        raise InvalidModelError("the sequence axis cannot be 0, which is the batch axis")
    require_rank(update, "the update", cache.rank, cache.rank)
    batch, room, length = cache.shape[0], cache.shape[axis], update.shape[axis]
    require_shape(b, update.shape, replaced(cache.shape, axis, length), "the update")
    b.require(dims.at_most(length, room), "the update cannot be longer than the cache")
    slots = b.positions(length, axis, axis + 1)
    if starts is not None:
        require_shape(b, starts.shape, (batch,), "'write_indices'")
        if circular:  # a negative remainder counts from the end, as modulo would
            starts = b.rem(starts, dims.maximum(room, 1))
        else:
            b.check(b.ge(starts, 0), "a write index cannot be negative")
        slots = b.add(slots, b.reshape(starts, [batch, *[1] * axis]))
    if circular:
        slots = b.rem(slots, dims.maximum(room, 1))
    leading = [b.positions(size, i, axis + 1) for i, size in enumerate(cache.shape[:axis])]
    return b.scatter(cache, [*leading, slots], update)
