"""Padding an image channels last, and seeing its windows."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from ir.core.dtypes import Array
from ir.ops.windows import Sliding, window_count
from ir.runtime.fast.memory import empty, to_last

BAND = 16
"""How many channels are transposed at a time."""

FEW_CHANNELS = 8
"""With fewer, the runs that a channels-last kernel copies or multiplies are too short."""


def padded(x: Array, before: Sequence[int], after: Sequence[int], *limits: Array) -> Array:
    """``[batch, *lengths, channels]``, contiguous. The copy also clips, if it is given limits."""
    x = to_last(x)
    if x.flags.c_contiguous and not (limits or any(before) or any(after)):
        return x
    margins = [*zip(before, x.shape[1:-1], after, strict=True)]
    result = inner = empty((len(x), *map(sum, margins), x.shape[-1]), x.dtype)
    for axis, (start, length, _) in enumerate(margins, 1):
        whole = (slice(None),) * axis
        inner[*whole, :start] = inner[*whole, start + length :] = 0
        inner = inner[*whole, start : start + length]
    if limits:
        low, high = limits
        x.clip(low, high, inner)
        return result
    # NumPy copies in the target's order: three elements a call from an RGB image, and from many
    # planes at once, more cache lines than can be held.
    channels = x.shape[-1]
    band = 1 if channels < FEW_CHANNELS else channels if x.strides[-1] == x.itemsize else BAND
    for start in range(0, channels, band):
        inner[..., start : start + band] = x[..., start : start + band]
    return result


def windows(window: Sliding, x: Array, sizes: Sequence[int], *limits: Array) -> Array:
    """A view as ``[batch, *counts, *sizes, channels]``."""
    x = padded(x, window.before, window.after, *limits)
    counts = map(window_count, x.shape[1:-1], sizes, window.strides, window.dilations)
    shape: tuple[Any, ...] = (len(x), *counts, *sizes, x.shape[-1])
    steps = zip(x.strides[1:-1] * 2, window.strides + window.dilations, shape[1:-1], strict=True)
    strides = [unit * step if length > 1 else 0 for unit, step, length in steps]
    return np.ndarray(shape, x.dtype, x, 0, (x.strides[0], *strides, x.itemsize))


def as_runs(x: Array) -> Array:
    """A view whose elements are the runs along the last axis, which NumPy then copies faster."""
    return x.view((np.void, x.shape[-1] * x.itemsize))
