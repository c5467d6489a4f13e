"""Following sizes that are computed in floats and cast back to integers.

Each element is a fraction of formulas. It is followed only as far as rounding provably cannot
change the integer that comes out, and the limits that the proof needs become requirements.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from fractions import Fraction
from typing import Any

import numpy as np
from attrs import evolve, frozen

from ir.building.symbolic_values import MOST_ELEMENTS
from ir.core import dims
from ir.core.dims import Condition, Size
from ir.core.dtypes import FLOAT32, FLOAT64, Array, DType
from ir.core.errors import EvaluationError
from ir.core.graph import Value
from ir.core.types import TensorType
from ir.ops import elementwise
from ir.ops.convert import Cast
from ir.ops.rules import as_numbers

_WHOLE_UP_TO: dict[DType, int] = {FLOAT32: 2**24, FLOAT64: 2**53}
_LARGEST_DENOMINATOR = 1024  # a constant beyond this is not a fraction that someone wrote
_LOOK_BACK = 16
_ROOM = 2**19


class _LostError(Exception):
    """No formula is sure to be what the float arithmetic gives."""


@frozen
class _Ratio:
    """What the float would be without rounding. The denominator is positive."""

    top: Size
    bottom: Size = 1
    error: Size = 0
    """The float is within ``error / bottom`` rounding units of the ratio; 0 if it is the ratio."""
    drift: int = 0
    """Where the ratio is whole, the float is too (0), or may be above (1) or below (-1) it."""
    fraction: Fraction | None = None
    """The true value of a constant that only comes close to the ratio, as 0.1 does."""

    @property
    def is_exact(self) -> bool:
        return self.error == 0

    @property
    def excess(self) -> Fraction:
        """The proportion by which such a constant is above its ratio."""
        if self.fraction is None or self.top == 0:
            raise _LostError
        return self.fraction / self.fraction.limit_denominator(_LARGEST_DENOMINATOR) - 1


def truncated(
    value: Value, integers: Callable[[Value], Array], original: Callable[[Value], Value]
) -> tuple[Array, list[Condition]] | None:
    """The formulas of a float tensor once it is cast to integers, and the limits they need.

    ``integers`` gives an integer tensor's formulas, and ``original`` sees through captures.
    """
    follower = _Follower(integers, original)
    try:
        ratios = follower.ratios(value, _LOOK_BACK)
        formulas = _each(lambda x: follower.arithmetic(value.dtype).truncate(x), ratios)
    except (_LostError, EvaluationError, LookupError, ValueError):
        return None
    return formulas, follower.limits


def is_roomy(limit: Condition) -> bool:
    """Whether a limit lets any one symbol be very large. A formula is not worth a tighter one."""
    small = dict.fromkeys(limit.symbols, 1)
    return all(limit.holds(small | {name: _ROOM}) for name in small)


def _each(function: Callable[..., Any], *operands: Array) -> Array:
    return np.asarray(np.frompyfunc(function, len(operands), 1)(*operands), object)


class _Follower:
    def __init__(
        self, integers: Callable[[Value], Array], original: Callable[[Value], Value]
    ) -> None:
        self.limits: list[Condition] = []
        self._integers = integers
        self._original = original
        self._found: dict[Value, Array] = {}

    def arithmetic(self, dtype: DType) -> _Arithmetic:
        return _Arithmetic(_WHOLE_UP_TO[dtype], self.limits)

    def ratios(self, value: Value, look_back: int) -> Array:
        value = self._original(value)
        count = value.type.static_size if isinstance(value.type, TensorType) else None
        if not look_back or value.dtype not in _WHOLE_UP_TO or (count or math.inf) > MOST_ELEMENTS:
            raise _LostError
        if value not in self._found:
            self._found[value] = self._compute(value, look_back - 1)
        return self._found[value]

    def _compute(self, value: Value, look_back: int) -> Array:
        op, operands = value.producer.op, value.producer.inputs
        arithmetic = self.arithmetic(value.dtype)
        if value.constant is not None:
            return _each(_constant, value.constant)
        if isinstance(op, Cast):
            (x,) = operands
            if x.dtype in _WHOLE_UP_TO:
                return _each(arithmetic.convert, self.ratios(x, look_back))
            return _each(arithmetic.convert, _each(_Ratio, self._sizes(x)))
        if rule := _RULES.get(type(op)):
            ratios = [self.ratios(x, look_back) for x in operands]
            return _each(lambda *xs: rule(arithmetic, *xs), *ratios)
        if not op.only_moves:
            raise _LostError
        moved = op.evaluate_symbolic(
            *(
                self.ratios(x, look_back) if x.dtype == value.dtype else self._sizes(x)
                for x in operands
            )
        )
        if moved is None:
            raise _LostError
        return np.asarray(moved, object)

    def _sizes(self, value: Value) -> Array:
        count = value.tensor.static_size
        if value.dtype.kind not in "ib" or count is None or count > MOST_ELEMENTS:
            raise _LostError
        formulas = self._integers(value)
        if as_numbers(formulas) is None and any(map(dims.reads_data, formulas.ravel())):
            raise _LostError  # data has no reason to stay within any limit
        return formulas


def _constant(number: float) -> _Ratio:
    if not math.isfinite(number):
        raise _LostError
    true = Fraction(float(number))
    near = true.limit_denominator(_LARGEST_DENOMINATOR)
    if near == true:
        return _Ratio(near.numerator, near.denominator)
    return _Ratio(near.numerator, near.denominator, error=1, fraction=true)


def _magnitude(size: Size) -> Size:
    return dims.maximum(size, -size)


@frozen
class _Arithmetic:
    """The ops of one float type, which holds every integer up to ``whole``."""

    whole: int
    limits: list[Condition]

    def convert(self, x: _Ratio) -> _Ratio:
        _demand(x.is_exact)
        return self._exact(x.top, x.bottom)

    def neg(self, x: _Ratio) -> _Ratio:
        _demand(x.fraction is None)
        return evolve(x, top=-x.top, drift=-x.drift)

    def add(self, x: _Ratio, y: _Ratio) -> _Ratio:
        top, bottom = x.top * y.bottom + y.top * x.bottom, x.bottom * y.bottom
        if x.is_exact and y.is_exact:
            return self._exact(top, bottom)
        rounded, other = (y, x) if x.is_exact else (x, y)
        _demand(rounded.fraction is None and other.is_exact and other.bottom == 1)
        return _Ratio(top, bottom, rounded.error + 2 * _magnitude(top), rounded.drift)

    def sub(self, x: _Ratio, y: _Ratio) -> _Ratio:
        return self.add(x, self.neg(y))

    def mul(self, x: _Ratio, y: _Ratio) -> _Ratio:
        top, bottom = x.top * y.top, x.bottom * y.bottom
        if x.is_exact and y.is_exact:
            return self._exact(top, bottom)
        constant, other = (y, x) if x.is_exact else (x, y)
        _demand(other.is_exact)
        return self._scaled(top, bottom, constant.excess)

    def div(self, x: _Ratio, y: _Ratio) -> _Ratio:
        _demand(x.is_exact and y.top != 0 and (isinstance(y.top, int) or _is_natural(y.top)))
        if isinstance(y.top, int) and y.top < 0 and y.is_exact:
            return self.neg(self.div(x, self.neg(y)))
        self.limits.append(dims.at_most(1, y.top))  # else there is no integer to cast to
        top, bottom = x.top * y.bottom, x.bottom * y.top
        if y.fraction is not None:
            return self._scaled(top, bottom, 1 / (1 + y.excess) - 1)
        _demand(y.is_exact)
        if _is_power_of_two(bottom):
            return self._exact(top, bottom)
        return _Ratio(top, bottom, _magnitude(top))

    def floor(self, x: _Ratio) -> _Ratio:
        """A ratio that is not whole is at least ``1 / bottom`` from every whole number."""
        _demand(x.fraction is None and x.drift >= 0)
        self.limits.append(dims.less(x.error, self.whole))
        return _Ratio(x.top // x.bottom)

    def truncate(self, x: _Ratio) -> Size:
        if x.fraction is not None:
            return int(x.fraction)
        if _is_natural(x.top):
            return self.floor(x).top
        return dims.where(dims.at_most(0, x.top), self.floor(x).top, -self.floor(self.neg(x)).top)

    def max(self, x: _Ratio, y: _Ratio) -> _Ratio:
        _demand(x.is_exact and y.is_exact)
        return _Ratio(dims.maximum(x.top * y.bottom, y.top * x.bottom), x.bottom * y.bottom)

    def min(self, x: _Ratio, y: _Ratio) -> _Ratio:
        return self.neg(self.max(self.neg(x), self.neg(y)))

    def _exact(self, top: Size, bottom: Size) -> _Ratio:
        """The denominator is a power of two, so the float is exact if the numerator fits."""
        _demand(isinstance(bottom, int) and bottom <= self.whole)
        number = dims.content(top)
        twos = number & -number or 1
        _demand(twos <= self.whole)
        self.limits.append(dims.at_most(_magnitude(top // twos), self.whole))
        return _Ratio(*dims.in_lowest_terms(top, bottom))

    def _scaled(self, top: Size, bottom: Size, excess: Fraction) -> _Ratio:
        """A product with a constant that is too large by the proportion ``excess``."""
        _demand(abs(excess) * self.whole <= 1)
        drift = 0
        if abs(excess) * self.whole * 2 > 1:  # more than rounding is sure to absorb
            _demand(_is_natural(top))
            drift = 1 if excess > 0 else -1
        return _Ratio(top, bottom, 3 * _magnitude(top), drift)


def _is_natural(size: Size) -> bool:
    return bool(dims.at_most(0, size).decide())


def _is_power_of_two(size: Size) -> bool:
    return isinstance(size, int) and size.bit_count() == 1


def _demand(holds: bool) -> None:
    if not holds:
        raise _LostError


_RULES: dict[type, Callable[..., _Ratio]] = {
    elementwise.Neg: _Arithmetic.neg,
    elementwise.Floor: _Arithmetic.floor,
    elementwise.Add: _Arithmetic.add,
    elementwise.Sub: _Arithmetic.sub,
    elementwise.Mul: _Arithmetic.mul,
    elementwise.Div: _Arithmetic.div,
    elementwise.Max: _Arithmetic.max,
    elementwise.Min: _Arithmetic.min,
}
