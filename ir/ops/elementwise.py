"""Elementwise primitives. Operands broadcast as in NumPy, and are never promoted."""

from __future__ import annotations

import operator
from collections.abc import Callable, Collection, Sequence
from typing import Any, ClassVar

import numpy as np

from ir.core import dims
from ir.core.dims import Size
from ir.core.dtypes import BOOL, FLOATS, INTEGERS, NUMBERS, Array, DType
from ir.core.emitter import Emitter
from ir.core.errors import EvaluationError
from ir.core.graph import Value
from ir.core.op import Op, from_types
from ir.core.types import TensorType, Type
from ir.ops.batching import batch_elementwise
from ir.ops.fallbacks import arithmetic, bits, functions
from ir.ops.joining import broadcast_cases
from ir.ops.rules import broadcast_shapes, common_dtype, element_count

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

    @from_types
    def infer(self, b: Emitter, *operands: Any, **_: Any) -> Type:
        shape = broadcast_shapes(b, *[operand.tensor.shape for operand in operands])
        dtype = self.result_dtype(*operands)
        first: TensorType = operands[0].tensor
        if shape is not None and shape is first.shape and dtype == first.dtype:
            return first
        cases = broadcast_cases([x.type for x in operands]) if shape is None else ()
        return TensorType(dtype, shape, cases)

    def evaluate(self, *operands: Any, **_: Any) -> Any:
        return type(self).function(*operands)

    def evaluate_symbolic(self, *operands: Array) -> Array | None:
        formula = type(self).formula
        if formula is None:
            return None
        result = np.asarray(np.frompyfunc(formula, len(operands), 1)(*operands), object)
        return None if any(size is None for size in result.ravel()) else result

    def flops(self, operands: Sequence[Value], results: Sequence[Value]) -> Size:
        return element_count(results[0])

    batch = batch_elementwise


class Neg(Elementwise):
    """``-x``, of floats or integers. Unsigned integers wrap around."""

    accepts, function, formula = NUMBERS, np.negative, operator.neg
    fallbacks = (arithmetic.neg_by_product, arithmetic.neg_by_difference)


class Abs(Elementwise):
    """``|x|``, of floats or integers. The least signed integer stays as it is."""

    accepts, function, formula = NUMBERS, np.abs, lambda x: dims.maximum(x, -x)
    fallbacks = (arithmetic.abs_by_selection,)


class Floor(Elementwise):
    """Round floats down. The result is a float."""

    function = np.floor
    fallbacks = (arithmetic.floor_by_round,)


class Round(Elementwise):
    """Round floats to the nearest whole float; a tie goes to the even one."""

    function = np.rint
    fallbacks = (arithmetic.round_by_floor,)


class Sqrt(Elementwise):
    """The square root of floats; NaN below 0."""

    function = np.sqrt


class Exp(Elementwise):
    """``e ** x``, of floats."""

    function = np.exp


class Expm1(Elementwise):
    """``e ** x - 1``, of floats, accurate near 0."""

    function = np.expm1
    fallbacks = (functions.expm1_by_exp,)


class Log(Elementwise):
    """The natural logarithm of floats; ``-inf`` at 0, and NaN below."""

    function = np.log


class Log1p(Elementwise):
    """``log(1 + x)``, of floats, accurate near 0."""

    function = np.log1p
    fallbacks = (functions.log1p_by_log,)


class Sin(Elementwise):
    """The sine of floats, in radians."""

    function = np.sin


class Cos(Elementwise):
    """The cosine of floats, in radians."""

    function = np.cos


class Tanh(Elementwise):
    """The hyperbolic tangent of floats."""

    function = np.tanh
    fallbacks = (functions.tanh_by_expm1,)


class Erf(Elementwise):
    """The error function of floats."""

    fallbacks = (functions.erf_by_polynomials,)

    def evaluate(self, x: Array) -> Any:
        from scipy import special

        return special.erf(x)


class _Bitwise(Elementwise):
    """Logic on bools and on the bits of integers; the formula is for bools alone."""

    accepts = _BITS

    def evaluate_symbolic(self, *operands: Array) -> Array | None:
        truths = all(_is_truth(size) for operand in operands for size in operand.ravel())
        return super().evaluate_symbolic(*operands) if truths else None


def _is_truth(size: Size) -> bool:
    return bool(dims.at_most(0, size).decide() and dims.at_most(size, 1).decide())


class Not(_Bitwise):
    """Negate bools, or flip every bit of integers."""

    function = np.invert
    fallbacks = (bits.not_by_arithmetic, bits.not_by_xor)

    def simplify(self, b: Emitter, x: Value) -> Value | None:
        # The builder can follow an equality, but not the bits of an integer.
        return b.eq(x, False) if x.dtype == BOOL and b.is_symbolic(x) else None


class And(_Bitwise):
    """Logical and of bools, or bitwise and of integers."""

    function, formula = np.bitwise_and, dims.minimum
    fallbacks = (bits.and_by_arithmetic, bits.and_by_or)


class Or(_Bitwise):
    """Logical or of bools, or bitwise or of integers."""

    function, formula = np.bitwise_or, dims.maximum
    fallbacks = (bits.or_by_arithmetic, bits.or_by_and)


class Xor(_Bitwise):
    """Exclusive or of bools, or of the bits of integers."""

    function, formula = np.bitwise_xor, lambda x, y: 1 - dims.indicator(dims.equal(x, y))
    fallbacks = (bits.xor_by_and,)


class Shl(Elementwise):
    """Shift the integers ``x`` left by ``y`` bits.

    A count that is negative, or the dtype's width or more, gives 0.
    """

    accepts, function = INTEGERS, np.left_shift
    fallbacks = (bits.shl_by_product,)


class Shr(Elementwise):
    """Shift the integers ``x`` right by ``y`` bits, copying the sign if the dtype has one.

    A count that is negative, or the dtype's width or more, gives -1 for a negative ``x``, else 0.
    """

    accepts, function = INTEGERS, np.right_shift
    fallbacks = (bits.shr_by_quotient,)


class Add(Elementwise):
    """``x + y``, of floats or integers. Integers wrap around, here and in all arithmetic."""

    accepts, function, formula = NUMBERS, np.add, operator.add
    fallbacks = (arithmetic.add_by_negation,)


class Sub(Elementwise):
    """``x - y``, of floats or integers."""

    accepts, function, formula = NUMBERS, np.subtract, operator.sub
    fallbacks = (arithmetic.sub_by_negation,)


class Mul(Elementwise):
    """``x * y``, of floats or integers."""

    accepts, function, formula = NUMBERS, np.multiply, operator.mul


class Division(Elementwise):
    """A formula has a value where its divisor is 0, so the kernel's refusal becomes a demand."""

    def infer(self, b: Emitter, x: Value, y: Value) -> Type:
        if b.is_symbolic(y) and x.tensor.static_size:
            for size in b.formulas(y):
                b.require(dims.at_most(1, dims.maximum(size, -size)), "a divisor cannot be 0")
        return super().infer(b, x, y)


class Div(Division):
    """``x / y``, of floats or integers.

    Integers round towards zero, and dividing one by 0 is an error. The least signed integer divided
    by -1 wraps around to itself.
    """

    accepts, formula = NUMBERS, lambda x, y: None if y == 0 else dims.trunc_div(x, y)

    def evaluate(self, x: Array, y: Array) -> Any:
        return x / y if x.dtype in FLOATS else (x - _remainder(x, y)) // y


def _remainder(x: Array, y: Array) -> Any:
    if x.dtype in INTEGERS and x.size and not y.all():
        raise EvaluationError("an integer is divided by zero")
    return np.fmod(x, y)


class Rem(Division):
    """The remainder of ``x / y`` rounded towards zero, as C's ``fmod``: it has the sign of ``x``.

    Where ``y`` is 0, floats give NaN and integers are an error.
    """

    accepts, function = NUMBERS, _remainder
    fallbacks = (arithmetic.rem_by_quotient,)

    @staticmethod
    def formula(x: Size, y: Size) -> Size | None:
        return None if y == 0 else x - y * dims.trunc_div(x, y)


class Pow(Elementwise):
    """``x ** y``, which on floats is C's ``pow``. ``0 ** 0`` is 1.

    On integers it is exact, and wraps around. A negative integer power gives 0, unless ``x`` is 1
    or -1.
    """

    accepts = NUMBERS
    fallbacks = (
        arithmetic.pow_by_products,
        arithmetic.pow_by_squaring,
        arithmetic.pow_by_logarithm,
    )

    def evaluate(self, x: Array, y: Array) -> Any:
        if x.dtype in FLOATS:
            return np.power(x, y)
        power = np.power(x, np.where(y < 0, y & 1, y))
        return np.where((y < 0) & (np.abs(x) != 1), x.dtype.type(0), power)

    @staticmethod
    def formula(x: Size, y: Size) -> Size | None:
        return dims.product([x] * y) if isinstance(y, int) and 0 <= y <= 4 else None


class Atan2(Elementwise):
    """C's ``atan2(x, y)``, of floats: the angle of the point ``(y, x)``, from -pi to pi."""

    function = np.arctan2
    fallbacks = (functions.atan2_by_atan, functions.atan2_by_polynomial)


class Max(Elementwise):
    """The greater of two floats, integers or bools; NaN if either is."""

    accepts, function, formula = _ORDERED, np.maximum, dims.maximum
    fallbacks = (arithmetic.max_by_selection, arithmetic.max_by_min)


class Min(Elementwise):
    """The lesser of two floats, integers or bools; NaN if either is."""

    accepts, function, formula = _ORDERED, np.minimum, dims.minimum
    fallbacks = (arithmetic.min_by_selection, arithmetic.min_by_max)


class Comparison(Elementwise):
    """Gives bools, which are false where an operand is NaN."""

    accepts: ClassVar[Collection[DType] | None] = _ORDERED

    def result_dtype(self, *operands: Value) -> DType:
        super().result_dtype(*operands)
        return BOOL


class Eq(Comparison):
    """``x == y`` as bools, on any dtype, strings included. NaN equals nothing, and -0 equals 0."""

    accepts, function, formula = None, np.equal, lambda x, y: dims.indicator(dims.equal(x, y))
    fallbacks = (arithmetic.eq_by_le,)


class Lt(Comparison):
    """``x < y`` as bools, on floats, integers or bools. False if either is NaN."""

    function, formula = np.less, lambda x, y: dims.indicator(dims.less(x, y))
    fallbacks = (arithmetic.lt_by_le,)


class Le(Comparison):
    """``x <= y`` as bools, on floats, integers or bools. False if either is NaN."""

    function, formula = np.less_equal, lambda x, y: dims.indicator(dims.at_most(x, y))
    fallbacks = (arithmetic.le_by_lt,)


class Select(Elementwise):
    """``then`` where the bool ``truth`` is true, else ``otherwise``. All three broadcast."""

    widens = False

    @staticmethod
    def function(truth: Array, then: Array, otherwise: Array) -> Array:
        return np.where(truth, then, otherwise)

    def result_dtype(self, *operands: Value) -> DType:
        common_dtype(operands[0], among=[BOOL])
        return common_dtype(*operands[1:])

    @staticmethod
    def formula(truth: Size, then: Size, otherwise: Size) -> Size:
        return dims.where(dims.equal(truth, 0), otherwise, then)
