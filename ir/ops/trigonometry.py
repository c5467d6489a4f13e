"""Circular and hyperbolic composites. Their decompositions neither cancel nor overflow early."""

from __future__ import annotations

import math

import numpy as np

from ir.core.emitter import Emitter
from ir.core.graph import Value
from ir.core.op import Composite
from ir.ops.elementwise import Elementwise

_LARGE = 2.0**28
"""Past this, 1 is lost beside a square, even in double."""


class Tan(Elementwise, Composite):
    """The tangent."""

    function = np.tan

    def decompose(self, b: Emitter, x: Value) -> Value:
        return b.div(b.sin(x), b.cos(x))


class Asin(Elementwise, Composite):
    """The inverse sine."""

    function = np.arcsin

    def decompose(self, b: Emitter, x: Value) -> Value:
        return b.atan2(x, _other_leg(b, x))


class Acos(Elementwise, Composite):
    """The inverse cosine."""

    function = np.arccos

    def decompose(self, b: Emitter, x: Value) -> Value:
        return b.atan2(_other_leg(b, x), x)


class Atan(Elementwise, Composite):
    """The inverse tangent."""

    function = np.arctan

    def decompose(self, b: Emitter, x: Value) -> Value:
        return b.atan2(x, 1)


class Sinh(Elementwise, Composite):
    """The hyperbolic sine."""

    function = np.sinh

    def decompose(self, b: Emitter, x: Value) -> Value:
        return b.mul(b.tanh(x), b.emit(Cosh(), x))


class Cosh(Elementwise, Composite):
    """The hyperbolic cosine."""

    function = np.cosh

    def decompose(self, b: Emitter, x: Value) -> Value:
        root = b.exp(b.mul(b.abs(x), 0.5))  # exp(x) overflows before half of it does
        half = b.mul(b.mul(root, 0.5), root)
        return b.add(half, b.div(0.25, half))


class Asinh(Elementwise, Composite):
    """The inverse hyperbolic sine."""

    function = np.arcsinh

    def decompose(self, b: Emitter, x: Value) -> Value:
        size, square = b.abs(x), b.mul(x, x)
        excess = b.add(size, b.div(square, b.add(b.sqrt(b.add(square, 1)), 1)))
        angle = _hyperbolic_angle(b, size, excess)
        return b.select(b.lt(x, 0), b.neg(angle), b.select(b.eq(x, 0), x, angle))


class Acosh(Elementwise, Composite):
    """The inverse hyperbolic cosine."""

    function = np.arccosh

    def decompose(self, b: Emitter, x: Value) -> Value:
        above = b.sub(x, 1)
        return _hyperbolic_angle(b, x, b.add(above, b.mul(b.sqrt(above), b.sqrt(b.add(x, 1)))))


class Atanh(Elementwise, Composite):
    """The inverse hyperbolic tangent."""

    function = np.arctanh

    def decompose(self, b: Emitter, x: Value) -> Value:
        return b.mul(b.sub(b.log1p(x), b.log1p(b.neg(x))), 0.5)


def _other_leg(b: Emitter, x: Value) -> Value:
    """``sqrt(1 - x*x)``, accurate near 1."""
    return b.sqrt(b.mul(b.sub(1, x), b.add(1, x)))


def _hyperbolic_angle(b: Emitter, x: Value, excess: Value) -> Value:
    """``log(1 + excess)``, where the sum tends to ``2x`` and may have overflowed."""
    return b.select(b.gt(x, _LARGE), b.add(b.log(x), math.log(2)), b.log1p(excess))
