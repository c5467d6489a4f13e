"""Pieces that many ops' rules share."""

from __future__ import annotations

import itertools
from collections.abc import Collection, Sequence
from typing import Any, TypeVar

import numpy as np

from ir.core import dims, dtypes
from ir.core.dims import Size
from ir.core.dtypes import Array, DType
from ir.core.emitter import Emitter
from ir.core.errors import TypingError
from ir.core.graph import Value
from ir.core.types import Shape, format_shape

T = TypeVar("T")

FEW_AXES = 32
"""NumPy holds 64 axes, but sorts, iterates and scatters only this many."""


def common_dtype(*operands: Value, among: Collection[DType] | None = None) -> DType:
    """The one dtype that the operands share: nothing is promoted."""
    dtype = operands[0].tensor.dtype
    for operand in operands[1:]:
        if operand.tensor.dtype != dtype:
            raise TypingError(f"{operands[0].type} and {operand.type} must have the same dtype")
    if among is not None and dtype not in among:
        raise TypingError(f"the operation is not defined on {dtypes.onnx_name(dtype)}")
    return dtype


def broadcast_shapes(b: Emitter, *shapes: Shape | None) -> Shape | None:
    """NumPy's broadcasting rule. An unknown rank gives an unknown rank."""
    known = [shape for shape in shapes if shape is not None]
    result: Shape = ()
    for shape in known:
        if not result or shape == result:
            result = shape
        elif shape:
            rank = max(len(result), len(shape))
            pairs = zip(with_rank(result, rank), with_rank(shape, rank), strict=True)
            result = tuple([_broadcast_sizes(b, *pair, (result, shape)) for pair in pairs])
    return result if len(known) == len(shapes) else None


def _broadcast_sizes(b: Emitter, one: Size, other: Size, shapes: Sequence[Shape]) -> Size:
    if other == 1 or one == other:
        return one
    if one == 1:
        return other
    reason = f"shapes {' and '.join(map(format_shape, shapes))} must broadcast"
    b.require(dims.broadcasts(one, other), reason)
    return b.simplify(dims.broadcast(one, other))


def require_shape(b: Emitter, found: Shape, expected: Shape, what: str) -> None:
    if found == expected:
        return
    reason = f"{what} has shape {format_shape(found)}, and must have {format_shape(expected)}"
    if len(found) != len(expected):
        raise TypingError(reason)
    for one, other in zip(found, expected, strict=True):
        b.require(dims.equal(one, other), reason)


def require_broadcast(b: Emitter, found: Shape, target: Shape, what: str) -> None:
    """Broadcasting in one direction: ``found`` may be repeated, and ``target`` may not."""
    reason = f"{what} has shape {format_shape(found)}, and must broadcast to {format_shape(target)}"
    if len(found) > len(target):
        raise TypingError(reason)
    for size, wanted in zip(reversed(found), reversed(target), strict=False):
        if size not in (1, wanted):
            b.require(dims.equal(dims.where(dims.equal(size, 1), wanted, size), wanted), reason)


def require_rank(value: Value, what: str, least: int, most: int | None = None) -> None:
    """``most`` is None where there is no upper limit."""
    if value.rank < least or (most is not None and value.rank > most):
        allowed = (
            f"{least} or more" if most is None else " to ".join(map(str, sorted({least, most})))
        )
        raise TypingError(f"{what} is {value.type}, and must have rank {allowed}")


def with_rank(shape: Shape, rank: int) -> Shape:
    """Pad with leading ones."""
    return (1,) * (rank - len(shape)) + shape


def replaced(items: Sequence[T], index: int, *new: T) -> tuple[T, ...]:
    """``items`` with any number of new ones in the place of one."""
    return (*items[:index], *new, *items[index + 1 :])


def inserted(items: Sequence[T], index: int, new: T) -> tuple[T, ...]:
    return (*items[:index], new, *items[index:])


def at(*indices: object) -> tuple[Any, ...]:
    """An index for the leading axes that gives an array even where it names one element."""
    return (*indices, ...)


def element_count(value: Value) -> Size:
    return dims.product(value.shape)


def common_shape(*shapes: tuple[int, ...]) -> tuple[int, ...]:
    """``np.broadcast_shapes`` at any rank, of shapes that are known to broadcast."""
    axes = itertools.zip_longest(*map(reversed, shapes), fillvalue=1)
    return tuple(0 if 0 in sizes else max(sizes) for sizes in axes)[::-1]


def as_numbers(formulas: Array) -> Array | None:
    """An object array of sizes as int64, if none is symbolic."""
    return formulas.astype(np.int64) if all(isinstance(f, int) for f in formulas.ravel()) else None
