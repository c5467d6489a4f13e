"""The error function in float32 with every bit of the definition's, in a fraction of its time.

The definition rounds a float64 result. Ours is looked up at a nearby point and moved by the slope.
That is near enough to round the same way, except beside a tie, where the definition is used.
"""

from __future__ import annotations

import math
from functools import cache

import numpy as np

from ir.core.dtypes import FLOAT32, FLOAT64, Array
from ir.core.op import read_only
from ir.ops.elementwise import Erf

_DROPPED = 13
"""The bits of ``x`` that the table's index lacks. So a point is within 2**-11 of ``x``'s size."""

_DOUBT = 2.0**-31
"""Bounds the relative error: the step is under 2**-11 of the result, and right to 9 * 2**-24."""

_TINY = 2.0**-100
"""Below this, the step would underflow."""


class ExactErf(Erf):
    """``erf``, for a chain that must round as the definition does."""


def exact_erf(x: Array, out: Array, point: Array, step: Array) -> None:
    bits = x.view(np.uint32)
    near = _table().take(bits >> _DROPPED, mode="wrap")  # the quickest mode; none wraps
    _set_points(bits, point)
    np.square(np.add(x, point, step), step)
    np.exp(np.multiply(step, -0.25, step), step)  # the slope halfway
    step *= 2 / math.sqrt(math.pi)
    step *= np.subtract(x, point, point)
    near += step
    np.multiply(near, 1 - _DOUBT, step, casting="same_kind")
    np.multiply(near, 1 + _DOUBT, point, casting="same_kind")
    doubtful = np.flatnonzero(step != point)
    step.put(doubtful, Erf().evaluate(x.take(doubtful)))
    out[...] = step


def _set_points(bits: Array, out: Array) -> None:
    """The middle of the floats that share an index."""
    middle = np.bitwise_and(bits, (1 << 32) - (1 << _DROPPED), out.view(np.uint32))
    middle |= 1 << (_DROPPED - 1)


@cache
def _table() -> Array:
    points = np.empty(1 << (32 - _DROPPED), FLOAT32)
    _set_points(np.arange(len(points), dtype=np.uint32) << _DROPPED, points)
    return read_only(np.where(abs(points) < _TINY, np.nan, Erf().evaluate(points.astype(FLOAT64))))
