"""Layer, group and instance normalization, and RMS normalization."""

from __future__ import annotations

from collections.abc import Callable

from ir import ops
from ir.building.builder import Builder
from ir.core.graph import Node, Value
from ir.passes.patterns import Abs, Any, Match, Max, Number, Pattern, Pow, Relu, Sqrt, either
from ir.passes.recognize.affine import absorb
from ir.passes.recognize.casts import find, operand
from ir.passes.recognize.nearby import follows
from ir.passes.recognize.statistics import beside, mean, reduced_axes, reshaped
from ir.passes.rewriter import rule

x, scale, bias, epsilon = Any(), Any(), Any(), Number()


def _square(value: Pattern) -> Pattern:
    return value**2 | Abs(value) ** 2


def _centred() -> Pattern:
    return either(x - beside(x, mean(x)))


def _variance() -> Pattern:
    by_moments = either(mean(_square(x)) - mean(x) ** 2)
    return either(mean(_square(_centred())), by_moments, Max(by_moments, 0), Relu(by_moments))


def _over_root(square: Pattern) -> Callable[[Pattern | float], Pattern]:
    """Writes ``value / sqrt(square + epsilon)``, with or without a scale among the factors."""
    padded = reshaped(reshaped(square) + epsilon)
    root = Sqrt(padded) | Pow(padded, 0.5)
    deviation = beside(x, root)
    inverse = beside(x, either(Pow(padded, -0.5), Sqrt(1 / padded), 1 / root))
    return lambda value: either(
        value / deviation, value * inverse, value * scale / deviation, value * scale * inverse
    )


_standardised = _over_root(_variance())
_gain = _standardised(1)
_offset = beside(x, mean(x)) * _gain
_LAYER_NORM = _standardised(_centred())
_FOLDED_LAYER_NORM = either(x * _gain - _offset, x * _gain - _offset + bias)  # TensorFlow's
_RMS_NORM = _over_root(mean(_square(x)))(x)


def _raising(
    kind: type[ops.Normalize | ops.RmsNorm], pattern: Pattern
) -> Callable[[Builder, Node], Value | None]:
    """A norm is raised even if its statistics have other readers: two norms often share them."""

    def function(b: Builder, node: Node) -> Value | None:
        found = follows(node, ops.Sqrt, ops.Pow) and find(node, pattern, reduced_axes)
        if not found:
            return None
        y = _plain(b, kind, operand(b, node, found[x]), found)
        for combine, parameter in ((b.mul, scale), (b.add, bias)):
            if parameter in found:
                y = combine(y, operand(b, node, found[parameter]))
                y = absorbed if isinstance(absorbed := absorb(b, y.producer), Value) else y
        return y

    return function


def _plain(
    b: Builder, kind: type[ops.Normalize | ops.RmsNorm], value: Value, found: Match
) -> Value:
    """The norm with no scale or bias. Its axes are moved last, and back again."""
    axes = sorted(reduced_axes(found) or ())
    order = [*(axis for axis in range(value.rank) if axis not in axes), *axes]
    neutral = [b.scalar(n, value.dtype) for n in ((1, 0) if kind is ops.Normalize else (1,))]
    op = kind(value.rank - len(axes), found.number(epsilon))
    y = b.emit(op, b.transpose(value, order), *neutral)
    return b.transpose(y, map(order.index, range(value.rank)))


RULES = (
    rule(ops.Mul, ops.Div)(_raising(ops.Normalize, _LAYER_NORM)),
    rule(ops.Add, ops.Sub)(_raising(ops.Normalize, _FOLDED_LAYER_NORM)),
    rule(ops.Mul, ops.Div)(_raising(ops.RmsNorm, _RMS_NORM)),
)
