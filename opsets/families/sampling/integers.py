"""Interpolating integers, which takes fractions on the way."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from ir import Builder, Value
from ir.core import dtypes
from ir.core.dtypes import BOOL, FLOAT32, FLOATS, INTEGERS
from opsets.errors import UnsupportedError

_NOISE = 2.0**-21  # the relative error of a weighted sum of a few float32 terms


def in_floats(b: Builder, x: Value, interpolate: Callable[[Value], Value], rounds: bool) -> Value:
    """Interpolate any numbers. Integers are rounded or else truncated, and they saturate."""
    if x.dtype in FLOATS:
        return interpolate(x)
    if x.dtype not in INTEGERS and x.dtype != BOOL:
        raise UnsupportedError(f"{dtypes.onnx_name(x.dtype)} can be sampled only in nearest mode")
    y = interpolate(b.cast(x, FLOAT32))
    whole = b.round(y)
    if not rounds:
        # Otherwise a flat patch of 255 could come out as 254.
        whole = b.select(b.le(b.abs(b.sub(y, whole)), b.mul(b.abs(y), _NOISE)), whole, y)
    least, greatest = dtypes.finite_range(x.dtype)
    ceiling = np.float32(greatest)
    if int(ceiling) > greatest:
        ceiling = np.nextafter(ceiling, np.float32(0))
    return b.cast(b.clamp(whole, least, float(ceiling)), x.dtype)
