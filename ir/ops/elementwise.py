"""Elementwise primitives. Operands broadcast as in NumPy, and are never promoted."""

from __future__ import annotations

import operator
from collections.abc import Callable, Collection, Sequence
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from ir import dims
from ir.dims import Size
from ir.dtypes import BOOL, FLOATS, INTEGERS, NUMBERS, Array, DType
from ir.errors import EvaluationError
from ir.ops.base import Op
from ir.ops.rules import broadcast_shapes, common_dtype, element_count
from ir.types import TensorType, Type

if TYPE_CHECKING:
    from ir.building.emitter import Emitter
    from ir.graph import Value

_BITS = INTEGERS | {BOOL}
_ORDERED = NUMBERS | {BOOL}


class Elementwise(Op):
    """Applies ``function`` to operands of one dtype; ``formula`` does the same to sizes."""

    widens = True
    accepts: ClassVar[Collection[DType] | None] = FLOATS
    function: ClassVar[Any]
    formula: ClassVar[Callable[..., Size | None] | None] = None

    def result_dtype(self, *operands: Value) -> DType:
        return common_dtype(*operands, among=self.accepts)

    def infer(self, b: Emitter, *operands: Any, **_: Any) -> Type:
        shape = broadcast_shapes(b, *(operand.tensor.shape for operand in operands))
        return TensorType(self.result_dtype(*operands), shape)

    def evaluate(self, *operands: Any, **_: Any) -> Any:
        return type(self).function(*operands)

    def follow(self, *operands: Array) -> Array | None:
        formula = type(self).formula
        if formula is None:
            return None
        result = np.asarray(np.frompyfunc(formula, len(operands), 1)(*operands), object)
        return None if any(size is None for size in result.flat) else result

    def flops(self, operands: Sequence[Value], results: Sequence[Value]) -> Size:
        return element_count(results[0])


class Neg(Elementwise):
    """``-x``."""

    accepts, function, formula = NUMBERS, np.negative, operator.neg


class Abs(Elementwise):
    """``|x|``."""

    accepts, function, formula = NUMBERS, np.abs, lambda x: dims.maximum(x, -x)


class Floor(Elementwise):
    """Round down."""

    function = np.floor


class Round(Elementwise):
    """Round to the nearest integer; a tie goes to the even one."""

    function = np.rint


class Sqrt(Elementwise):
    """The square root."""

    function = np.sqrt


class Exp(Elementwise):
    """``e ** x``."""

    function = np.exp


class Expm1(Elementwise):
    """``e ** x - 1``, accurate near 0."""

    function = np.expm1


class Log(Elementwise):
    """The natural logarithm."""

    function = np.log


class Log1p(Elementwise):
    """``log(1 + x)``, accurate near 0."""

    function = np.log1p


class Sin(Elementwise):
    """The sine."""

    function = np.sin


class Cos(Elementwise):
    """The cosine."""

    function = np.cos


class Tanh(Elementwise):
    """The hyperbolic tangent."""

    function = np.tanh


class Erf(Elementwise):
    """The error function."""

    def evaluate(self, x: Array) -> Any:
        from scipy import special

        return special.erf(x)


class _Bitwise(Elementwise):
    """Logic on bools and on the bits of integers; the formula is for bools alone."""

    accepts = _BITS

    def follow(self, *operands: Array) -> Array | None:
        truths = all(_is_truth(size) for operand in operands for size in operand.flat)
        return super().follow(*operands) if truths else None


def _is_truth(size: Size) -> bool:
    return bool(dims.at_most(0, size).decide() and dims.at_most(size, 1).decide())


class Not(_Bitwise):
    """Logical or bitwise negation."""

    function = np.invert

    def simplify(self, b: Emitter, x: Value) -> Value | None:
        # The builder can follow an equality, but not the bits of an integer.
        return b.eq(x, False) if x.dtype == BOOL and b.is_symbolic(x) else None


class And(_Bitwise):
    """Logical or bitwise and."""

    function, formula = np.bitwise_and, dims.minimum


class Or(_Bitwise):
    """Logical or bitwise or."""

    function, formula = np.bitwise_or, dims.maximum


class Xor(_Bitwise):
    """Logical or bitwise exclusive or."""

    function, formula = np.bitwise_xor, lambda x, y: 1 - dims.indicator(dims.equal(x, y))


class Shl(Elementwise):
    """Shift left. A count that is negative, or the dtype's width or more, gives 0."""

    accepts, function = INTEGERS, np.left_shift


class Shr(Elementwise):
    """Shift right, copying the sign. A count that is negative or too large leaves only the sign."""

    accepts, function = INTEGERS, np.right_shift


class Add(Elementwise):
    """``x + y``. Integers wrap around, here and in all arithmetic."""

    accepts, function, formula = NUMBERS, np.add, operator.add


class Sub(Elementwise):
    """``x - y``."""

    accepts, function, formula = NUMBERS, np.subtract, operator.sub


class Mul(Elementwise):
    """``x * y``."""

    accepts, function, formula = NUMBERS, np.multiply, operator.mul


class Div(Elementwise):
    """``x / y``. Integers round towards zero, and dividing one by 0 is an error."""

    accepts, formula = NUMBERS, lambda x, y: None if y == 0 else dims.trunc_div(x, y)

    def evaluate(self, x: Array, y: Array) -> Any:
        return x / y if x.dtype in FLOATS else (x - _remainder(x, y)) // y


def _remainder(x: Array, y: Array) -> Any:
    if x.dtype in INTEGERS and x.size and not y.all():
        raise EvaluationError("an integer is divided by zero")
    return np.fmod(x, y)


class Rem(Elementwise):
    """The remainder of a division that rounds towards zero: it has the sign of ``x``."""

    accepts, function = NUMBERS, _remainder

    @staticmethod
    def formula(x: Size, y: Size) -> Size | None:
        return None if y == 0 else x - y * dims.trunc_div(x, y)


class Pow(Elementwise):
    """``x ** y``. On integers it is exact, and a negative power rounds towards zero."""

    accepts = NUMBERS

    def evaluate(self, x: Array, y: Array) -> Any:
        if x.dtype in FLOATS:
            return np.power(x, y)
        power = np.power(x, np.where(y < 0, y & 1, y))
        return np.where((y < 0) & (np.abs(x) != 1), x.dtype.type(0), power)

    @staticmethod
    def formula(x: Size, y: Size) -> Size | None:
        return dims.product([x] * y) if isinstance(y, int) and 0 <= y <= 4 else None


class Atan2(Elementwise):
    """The angle of the point whose ordinate is the first operand and abscissa the second."""

    function = np.arctan2


class Max(Elementwise):
    """The greater operand; NaN if either is."""

    accepts, function, formula = _ORDERED, np.maximum, dims.maximum


class Min(Elementwise):
    """The lesser operand; NaN if either is."""

    accepts, function, formula = _ORDERED, np.minimum, dims.minimum


class Comparison(Elementwise):
    """Gives bools, which are false where an operand is NaN."""

    accepts: ClassVar[Collection[DType] | None] = _ORDERED

    def result_dtype(self, *operands: Value) -> DType:
        super().result_dtype(*operands)
        return BOOL


class Eq(Comparison):
    """``x == y``, on any dtype."""

    accepts, function, formula = None, np.equal, lambda x, y: dims.indicator(dims.equal(x, y))


class Lt(Comparison):
    """``x < y``."""

    function, formula = np.less, lambda x, y: dims.indicator(dims.less(x, y))


class Le(Comparison):
    """``x <= y``."""

    function, formula = np.less_equal, lambda x, y: dims.indicator(dims.at_most(x, y))


class Select(Elementwise):
    """The second operand where the first is true, else the third."""

    widens, function = False, np.where

    def result_dtype(self, *operands: Value) -> DType:
        common_dtype(operands[0], among=[BOOL])
        return common_dtype(*operands[1:])

    @staticmethod
    def formula(truth: Size, then: Size, otherwise: Size) -> Size:
        return dims.where(dims.equal(truth, 0), otherwise, then)
