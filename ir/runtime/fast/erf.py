"""The error function and GELU in float32, from passes that NumPy vectorises, as SciPy's are not.

The coefficients, highest power first, are minimax fits. ``out`` may be ``x``.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ir.core.dtypes import FLOAT32, Array


def _scalars(*numbers: float) -> list[Array]:
    """A ufunc takes an array of rank 0 faster than it takes a number."""
    return [np.array(number, FLOAT32) for number in numbers]


# atanh(erf(x)) / x, in x * x. It only grows where tanh has reached 1, so nothing needs clipping.
*_ERF, _ERF_AT_ZERO = _scalars(
    5.4215734e-09,
    2.7576922e-08,
    -4.794614e-06,
    8.459663e-05,
    -0.0006148383,
    -0.00019528804,
    0.10276987,
    1.1283792,
)

# The normal distribution's tail beyond a, over exp(-a * a / 2), in 1 / (a + _TAIL_SHIFT).
_TAIL = _scalars(
    -55.773712, 113.66863, -84.25664, 21.464727, 0.309698, 2.3495274, 0.98541635, 0.3991724
)
_TAIL_SHIFT, _ZERO, _ONE, _MINUS_HALF = _scalars(2.5, 0, 1, -0.5)


def erf(x: Array, out: Array, square: Array, series: Array) -> None:
    np.square(x, square)
    _power_series(_ERF, square, series)
    np.add(series, _ERF_AT_ZERO, series)
    np.multiply(series, x, out)
    np.tanh(out, out)


def gelu(x: Array, out: Array, t: Array, tail: Array) -> None:
    """Goes by the tail, since ``1 + erf`` cancels where ``x`` is negative."""
    np.abs(x, t)
    np.add(t, _TAIL_SHIFT, t)
    np.divide(_ONE, t, t)
    _power_series(_TAIL, t, tail)
    np.square(x, t)
    np.multiply(t, _MINUS_HALF, t)
    np.multiply(tail, np.exp(t, t), tail)
    np.copyto(t, np.greater(x, _ZERO))
    np.subtract(t, tail, t)
    np.multiply(x, np.abs(t, t), out)


def _power_series(coefficients: Sequence[Array], x: Array, out: Array) -> None:
    """A polynomial with no constant term, by Horner's rule."""
    np.multiply(x, coefficients[0], out)
    for coefficient in coefficients[1:]:
        np.add(out, coefficient, out)
        np.multiply(out, x, out)
