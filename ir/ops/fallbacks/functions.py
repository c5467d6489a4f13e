"""Functions from ``exp``, ``log`` and polynomials, to a few units in the last place."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.polynomial import chebyshev, polynomial

from ir.core.dtypes import FLOAT64, Array
from ir.core.emitter import Emitter
from ir.core.graph import Value
from ir.core.op import Op, built_in
from ir.ops.fallbacks.arithmetic import has_sign_bit

# From here on the function rounds to 1, even in double.
_TANH_IS_ONE = 20
_ERF_IS_ONE = 6


def log1p_by_log(op: Op, b: Emitter, x: Value) -> Value:
    """The ratio of ``x`` to what survives of it in ``1 + x`` undoes that sum's rounding."""
    whole = b.add(x, 1)
    corrected = b.mul(b.log(whole), b.div(x, b.add(whole, -1)))
    return b.select(b.or_(b.eq(whole, 1), b.eq(x, math.inf)), x, corrected)


def expm1_by_exp(op: Op, b: Emitter, x: Value) -> Value:
    """Near 0, the ratio of ``x`` to the logarithm of ``exp(x)`` undoes its rounding."""
    whole = b.exp(x)
    plain = b.add(whole, -1)
    near = b.select(b.eq(whole, 1), x, b.mul(plain, b.div(x, b.log(whole))))
    return b.select(b.lt(b.mul(x, x), 1), near, plain)


def tanh_by_expm1(op: Op, b: Emitter, x: Value) -> Value:
    rise = b.expm1(b.mul(b.min(x, _TANH_IS_ONE), 2))
    return b.div(rise, b.add(rise, 2))


def erf_by_polynomials(op: Op, b: Emitter, x: Value) -> Value:
    """Below 1, ``erf(x) / x`` is smooth in ``x * x``; above, ``erfcx(x)`` is in ``1 / (x + 2)``."""
    from scipy import special

    square = b.mul(x, x)
    near = _fitted(b, lambda u: special.erf(np.sqrt(u)) / np.sqrt(u), square, (0, 1), (6, 11))
    inverse, ends = b.div(1, b.add(b.abs(x), 2)), (1 / (_ERF_IS_ONE + 2), 1 / 3)
    scaled = _fitted(b, lambda t: special.erfcx(1 / t - 2), inverse, ends, (6, 15))
    rest = b.mul(scaled, b.exp(b.neg(square)))
    far = b.select(b.lt(x, 0), b.add(rest, -1), b.sub(1, rest))
    return b.select(b.lt(square, 1), b.mul(x, near), far)


def atan2_by_atan(op: Op, b: Emitter, y: Value, x: Value) -> Value | None:
    if x.constant is not None:  # as when this spells atan itself
        return None
    return _in_quadrant(b, y, x, lambda slope: b.emit(built_in("atan"), slope))


def atan2_by_polynomial(op: Op, b: Emitter, y: Value, x: Value) -> Value:
    def ratio(square: Array) -> Any:
        return np.arctan(np.sqrt(square)) / np.sqrt(square)

    return _in_quadrant(
        b, y, x, lambda s: b.mul(s, _fitted(b, ratio, b.mul(s, s), (0, 1), (9, 20)))
    )


def _in_quadrant(b: Emitter, y: Value, x: Value, atan: Callable[[Value], Value]) -> Value:
    """``atan`` sees slopes from 0 to 1. Two zeros have the slope 0, and two infinities 1."""
    rise, run = b.abs(y), b.abs(x)
    slope = b.div(b.min(rise, run), b.max(rise, run))
    angle = atan(b.select(b.eq(rise, run), b.cast(b.lt(0, run), x.dtype), slope))
    angle = b.select(b.lt(run, rise), b.sub(math.pi / 2, angle), angle)
    angle = b.select(has_sign_bit(b, x), b.sub(math.pi, angle), angle)
    return b.mul(angle, b.select(has_sign_bit(b, y), b.scalar(-1, x.dtype), 1))


def _fitted(
    b: Emitter,
    function: Callable[[Array], Any],
    x: Value,
    ends: tuple[float, float],
    degrees: tuple[int, int],
) -> Value:
    """The polynomial through Chebyshev's points. ``degrees`` are for float and for double."""
    middle, radius = sum(ends) / 2, (ends[1] - ends[0]) / 2
    points = chebyshev.chebpts1(degrees[x.dtype == FLOAT64] + 1)
    powers = polynomial.polyvander(points, len(points) - 1)
    *lower, highest = np.linalg.solve(powers, function(middle + radius * points)).tolist()
    centred = b.mul(b.add(x, -middle), 1 / radius)
    total = b.scalar(highest, x.dtype)
    for coefficient in reversed(lower):
        total = b.add(b.mul(total, centred), coefficient)
    return total
