"""Getting arrays that are quick to write to."""

from __future__ import annotations

import math
from collections.abc import Sequence
from ctypes import addressof, c_char
from functools import cache

import numpy as np

from ir.core.dtypes import UINT8, Array, DType

_CACHE_LINE = 64
_LARGEST_RECYCLED = 31 << 20


def empty(shape: Sequence[int], dtype: DType) -> Array:
    """``np.empty``, on a cache line. A vector that straddles two lines takes a third longer."""
    room = np.empty(math.prod(shape) * dtype.itemsize + _CACHE_LINE, UINT8)
    address = addressof(c_char.from_buffer(room.data))
    return np.ndarray(shape, dtype, room, -address % _CACHE_LINE)


@cache
def recycle_large_arrays() -> None:
    """Spare runs the page faults of fresh memory, which can double a small network's time.

    glibc hands freed blocks back to the system until it has seen one larger than them freed, up
    to 32 MiB. This one is never touched, and so costs nothing.
    """
    np.empty(_LARGEST_RECYCLED, UINT8)
