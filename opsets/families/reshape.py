"""Reshape. Its 0 and -1 are resolved here, so that the IR sees only real sizes."""

from __future__ import annotations

from collections.abc import Sequence

from ir import Builder, Value
from ir.building.symbols import require_few_axes
from ir.core import dims
from ir.core.combiner import PROD, SUM
from ir.core.dims import Size
from ir.ops.rules import replaced, require_rank
from opsets import Node, translates
from opsets.common import flat

_ONE_WILDCARD = "the target shape may have only one -1"
_AS_WRITTEN = "a computed size in the target shape is taken as written"


@translates("Reshape", 1)
def reshape_1(b: Builder, node: Node) -> Value:
    (x,) = node.inputs
    return _reshape(b, x, b.vector(node.integers("shape")), allow_zero=False)


@translates("Reshape", 5, 13, 14, 19, 21, 23, 24, 25)
def reshape_5(b: Builder, node: Node) -> Value:
    x, target = node.inputs
    return _reshape(b, x, target, node.flag("allowzero"))


def _reshape(b: Builder, x: Value, target: Value, allow_zero: bool) -> Value:
    if target.type.shape is None:
        target = flat(b, target)
    require_rank(target, "the target shape", 1, 1)
    if target.tensor.static_size is None:
        return b.reshape(x, _resolve_at_run_time(b, x, target, allow_zero))
    require_few_axes(target.tensor.static_size)
    sizes = list(b.sizes(target))
    if allow_zero and 0 in sizes:
        reason = "with allowzero, the target shape cannot have both 0 and -1"
        b.require(dims.equal(sizes.count(-1), 0), reason)
    elif not allow_zero:
        sizes = [
            _copy_if_zero(b, x, sizes, i) if size == 0 else size for i, size in enumerate(sizes)
        ]
    if (deduced := _deduced(b, x, sizes, allow_zero)) is not None:
        return b.reshape(x, deduced)
    for size in sizes:
        if isinstance(size, dims.Dim) and not _is_chosen_at_run_time(size):
            b.require(dims.at_most(0, size), f"{_AS_WRITTEN}, so {size} cannot be negative")
    if not allow_zero:
        sizes = [_copy_if_zero(b, x, sizes, axis) for axis in range(len(sizes))]
    return b.reshape(x, _fill_wildcard(b, x, sizes))


def _deduced(b: Builder, x: Value, sizes: Sequence[Size], allow_zero: bool) -> list[Size] | None:
    """If only one size is in doubt, the element count gives it, however it is written."""
    doubtful = [axis for axis, size in enumerate(sizes) if not b.decide(dims.at_most(1, size))]
    if len(doubtful) != 1 or x.type.shape is None:
        return None
    (axis,) = doubtful
    if b.decide(dims.equal(sizes[axis], -1)) is not None:
        return None
    rest = _what_is_left(b, x, dims.product(replaced(sizes, axis)))
    size = sizes[axis]
    meant = dims.where(dims.equal(size, -1), rest, size)
    if not allow_zero:
        meant = dims.where(dims.equal(size, 0), x.shape[axis] if axis < x.rank else -1, meant)
    b.require(dims.equal(meant, rest), f"axis {axis} of the target shape must be -1 or {rest}")
    return list(replaced(sizes, axis, rest))


def _what_is_left(b: Builder, x: Value, others: Size) -> Size:
    count, others = dims.in_lowest_terms(b.size(b.count(x)), others)
    if not dims.reads_data(others):
        reason = f"the elements of {x.type} must divide evenly among the other sizes"
        b.require(dims.equal(count % others, 0), reason)
    return count // others


def _is_chosen_at_run_time(size: Size) -> bool:
    """Whether 0 and -1 are taken as codes. Plain arithmetic on sizes is taken as written."""
    atom = dims.as_atom(size)
    chooses = atom is not None and atom.kind in (dims.Kind.IF_EQUAL, dims.Kind.IF_AT_MOST)
    return chooses or dims.reads_data(size)


def _copy_if_zero(b: Builder, x: Value, sizes: Sequence[Size], axis: int) -> Size:
    size = sizes[axis]
    if b.decide(dims.equal(size, 0)) is False:
        return size
    if x.type.shape is None:
        old = b.size(_sizes_at(b, x, b.scalar(axis)))
    elif axis < x.rank:
        old = x.shape[axis]
    else:
        if not _is_chosen_at_run_time(size):
            b.require(dims.at_most(1, size), f"a 0 cannot copy axis {axis} of {x.type}")
        return size
    copied = b.simplify(dims.where(dims.equal(size, 0), old, size))
    if size in (0, copied) or _is_chosen_at_run_time(size) or dims.reads_data(old):
        return copied
    harmless = dims.at_most(dims.minimum(old, 1), size)
    if b.decide(dims.at_most(old, size)) or b.decide(harmless):
        return size
    is_symbol = (atom := dims.as_atom(size)) is not None and not atom.args
    if not is_symbol and dims.product(replaced(sizes, axis, old)) == dims.product(x.shape):
        return copied  # a copy always fits, so it may well be meant
    b.require(harmless, f"{_AS_WRITTEN}, but a 0 would copy axis {axis} of {x.type}")
    return size


def _fill_wildcard(b: Builder, x: Value, sizes: Sequence[Size]) -> list[Size]:
    wild = [
        dims.indicator(dims.equal(size, -1)) if _is_chosen_at_run_time(size) else int(size == -1)
        for size in sizes
    ]
    if all(flag == 0 for flag in wild):
        return list(sizes)
    b.require(dims.at_most(dims.total(wild), 1), _ONE_WILDCARD)
    pairs = [(dims.equal(flag, 1), size) for flag, size in zip(wild, sizes, strict=True)]
    others = dims.product(dims.where(is_wild, 1, size) for is_wild, size in pairs)
    if others == 0:  # a demand and not an error, since a branch that has it may never run
        b.require(dims.equal(dims.total(wild), 0), "-1 is ambiguous beside a size of 0")
        return [dims.maximum(size, 0) for size in sizes]
    rest = _what_is_left(b, x, others) if 1 in wild else b.size(b.count(x)) // others
    return [dims.where(is_wild, rest, size) for is_wild, size in pairs]


def _resolve_at_run_time(b: Builder, x: Value, target: Value, allow_zero: bool) -> Value:
    if not allow_zero:
        target = b.select(b.eq(target, 0), _sizes_at(b, x, b.iota(target.shape[0])), target)
    wild = b.eq(target, -1)
    b.check(b.le(b.reduce(SUM, b.cast(wild, target.dtype), None), 1), _ONE_WILDCARD)
    others = b.reduce(PROD, b.select(wild, 1, target), None)
    return b.select(wild, b.div(b.count(x), b.max(others, 1)), target)


def _sizes_at(b: Builder, x: Value, axes: Value) -> Value:
    """The sizes of these axes of ``x``; 0 past its last."""
    sizes = b.shape_of(x)
    return b.gather(b.concat([sizes, b.vector([0])], 0), b.min(axes, sizes.shape[0]))
