"""Getting arrays that are quick to write to, and knowing how they lie in memory.

A tensor that lies channels last keeps the shape ``[batch, channels, *lengths]``. Only its strides
differ, so every kernel reads it as it is, and many pass the layout on.
"""

from __future__ import annotations

import math
from collections.abc import Sequence, Set
from ctypes import addressof, c_char
from functools import cache
from typing import ClassVar

import numpy as np

from ir.core.dtypes import UINT8, Array, DType
from ir.core.graph import Node, Value
from ir.core.op import Op
from ir.ops import Concat, Normalize, Slice
from ir.ops.elementwise import Elementwise

_CACHE_LINE = 64
_LARGEST_RECYCLED = 31 << 20


def empty(shape: Sequence[int], dtype: DType) -> Array:
    """``np.empty``, on a cache line. A vector that straddles two lines takes a third longer."""
    room = np.empty(math.prod(shape) * dtype.itemsize + _CACHE_LINE, UINT8)
    address = addressof(c_char.from_buffer(room.data))
    return np.ndarray(shape, dtype, room, -address % _CACHE_LINE)


@cache
def recycle_large_arrays() -> Array:
    """Spare runs the page faults of fresh memory, which can double a small network's time.

    glibc hands freed blocks back to the system until it has seen one larger than them freed, up
    to 32 MiB. Even then it trims the top of its heap, so the last of a few such blocks is kept, and
    runs reuse the room below it. The blocks are never touched, and so cost nothing.
    """
    np.empty(_LARGEST_RECYCLED, UINT8)
    *_, last = [np.empty(_LARGEST_RECYCLED, UINT8) for _ in range(4)]
    return last


class Fused(Op):
    """An op that only plans hold. Its result is a new array, which shares no memory."""

    keeps_layout: ClassVar[bool] = False
    """Whether the result's axes lie in memory in the same order as the first operand's."""

    def __attrs_post_init__(self) -> None:
        """No user writes its attributes, so none needs converting."""


class ChannelsLast(Fused):
    """A fused op whose result lies channels last."""


def gives_channels_last(node: Node, channels_last: Set[Value]) -> bool:
    """Whether the result is expected to, given the values so far that are."""
    op = node.op
    if isinstance(op, ChannelsLast):
        return True
    if channels_last.isdisjoint(node.inputs):
        return False
    if isinstance(op, Concat):
        return all(part in channels_last for part in node.inputs)
    return (
        op.keeps_layout
        if isinstance(op, Fused)
        else isinstance(op, Elementwise | Normalize | Slice)
    )


def to_last(x: Array) -> Array:
    """A view as ``[batch, *lengths, channels]``."""
    return x.transpose(0, *range(2, x.ndim), 1)


def to_first(x: Array) -> Array:
    """The inverse of ``to_last``."""
    return x.transpose(0, -1, *range(1, x.ndim - 1))
