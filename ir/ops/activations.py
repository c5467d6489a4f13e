"""Activation functions: elementwise composites that runtimes want whole."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from attrs import frozen

from ir.core import dims
from ir.core.dtypes import NUMBERS, Array
from ir.core.emitter import Emitter
from ir.core.graph import Value
from ir.core.op import Composite
from ir.ops.elementwise import Elementwise

# (1 + tanh(u)) / 2 is sigmoid(2u), which does not cancel where u is negative.
_GELU_LINEAR = 2 * math.sqrt(2 / math.pi)
_GELU_CUBIC = 0.044715 * _GELU_LINEAR


class Relu(Elementwise, Composite):
    """``max(x, 0)``."""

    accepts, formula = NUMBERS, lambda x: dims.maximum(x, 0)

    def evaluate(self, x: Array) -> Any:
        return np.maximum(x, 0)

    def decompose(self, b: Emitter, x: Value) -> Value:
        return b.max(x, 0)


class Clip(Elementwise, Composite):
    """``min(max(x, low), high)`` of three operands, so ``high`` wins if the limits cross."""

    accepts, function, formula = NUMBERS, np.clip, dims.clamp

    def decompose(self, b: Emitter, x: Value, low: Value, high: Value) -> Value:
        return b.clamp(x, low, high)


@frozen
class LeakyRelu(Elementwise, Composite):
    """``alpha * x`` where ``x`` is negative, else ``x``."""

    alpha: float

    def evaluate(self, x: Array) -> Any:
        if 0 < self.alpha <= 1:  # several times faster than choosing by a mask
            return np.maximum(x, self.alpha * x)
        return np.where(x < 0, self.alpha * x, x)

    def decompose(self, b: Emitter, x: Value) -> Value:
        return b.select(b.lt(x, 0), b.mul(x, self.alpha), x)


class Prelu(Elementwise, Composite):
    """``slope * x`` where ``x`` is negative, else ``x``. The slope is the second operand."""

    accepts = NUMBERS

    def evaluate(self, x: Array, slope: Array) -> Any:
        return np.where(x < 0, slope * x, x)

    def decompose(self, b: Emitter, x: Value, slope: Value) -> Value:
        return b.select(b.lt(x, 0), b.mul(x, slope), x)


@frozen
class Elu(Elementwise, Composite):
    """``alpha * (exp(x) - 1)`` where ``x`` is negative, else ``x``."""

    alpha: float = 1.0

    def evaluate(self, x: Array) -> Any:
        return np.where(x < 0, self.alpha * np.expm1(x), x)

    def decompose(self, b: Emitter, x: Value) -> Value:
        return b.select(b.lt(x, 0), b.mul(b.expm1(x), self.alpha), x)


class Sigmoid(Elementwise, Composite):
    """``1 / (1 + exp(-x))``."""

    def evaluate(self, x: Array) -> Any:
        return 1 / (1 + np.exp(-x))

    def decompose(self, b: Emitter, x: Value) -> Value:
        return b.div(1, b.add(b.exp(b.neg(x)), 1))


@frozen
class HardSigmoid(Elementwise, Composite):
    """``alpha * x + beta``, clipped to lie between 0 and 1."""

    alpha: float
    beta: float

    def evaluate(self, x: Array) -> Any:
        return np.clip(self.alpha * x + self.beta, 0, 1)

    def decompose(self, b: Emitter, x: Value) -> Value:
        return b.clamp(b.add(b.mul(x, self.alpha), self.beta), 0, 1)


class HardSwish(Elementwise, Composite):
    """``x * clip((x + 3) / 6, 0, 1)``."""

    def evaluate(self, x: Array) -> Any:
        return x * np.clip((x + 3) / 6, 0, 1)

    def decompose(self, b: Emitter, x: Value) -> Value:
        return b.mul(x, b.clamp(b.div(b.add(x, 3), 6), 0, 1))


class Softplus(Elementwise, Composite):
    """``log(1 + exp(x))``, without overflow."""

    def evaluate(self, x: Array) -> Any:
        return np.maximum(x, 0) + np.log1p(np.exp(-np.abs(x)))

    def decompose(self, b: Emitter, x: Value) -> Value:
        return b.add(b.max(x, 0), b.log1p(b.exp(b.neg(b.abs(x)))))


@frozen
class Swish(Elementwise, Composite):
    """``x * sigmoid(alpha * x)``."""

    alpha: float = 1.0

    def evaluate(self, x: Array) -> Any:
        return x / (1 + np.exp(-self.alpha * x))

    def decompose(self, b: Emitter, x: Value) -> Value:
        return b.div(x, b.add(b.exp(b.mul(x, -self.alpha)), 1))


@frozen
class Gelu(Elementwise, Composite):
    """``x`` times the normal distribution function of ``x``, or its approximation by tanh.

    ``approximate`` chooses the latter.
    """

    approximate: bool = False

    def evaluate(self, x: Array) -> Any:
        if self.approximate:
            return x / (1 + np.exp(x * (x * x * -_GELU_CUBIC - _GELU_LINEAR)))
        from scipy import special

        return x * special.ndtr(x)

    def decompose(self, b: Emitter, x: Value) -> Value:
        if self.approximate:
            gain = b.add(b.mul(b.mul(x, x), _GELU_CUBIC), _GELU_LINEAR)
            return b.mul(x, b.emit(Sigmoid(), b.mul(x, gain)))
        return b.mul(b.mul(x, 0.5), b.add(b.erf(b.mul(x, math.sqrt(0.5))), 1))
