"""Composites on linearly quantized numbers, where ``q`` stands for ``(q - zero) * scale``."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from attrs import evolve, frozen

from ir.core import dims, dtypes
from ir.core.axes import check_axes
from ir.core.dims import Size
from ir.core.dtypes import FLOAT32, FLOATS, INT32, INT64, INTEGERS, NUMBERS, UINT8, Array, DType
from ir.core.emitter import Emitter
from ir.core.errors import TypingError
from ir.core.graph import Value
from ir.core.op import Composite, from_types
from ir.core.types import Shape, TensorType, Type
from ir.ops.batching import (
    Batched,
    all_shared,
    batch_along_axes,
    batch_elementwise,
    batch_side_by_side,
)
from ir.ops.convert import Cast
from ir.ops.elementwise import Mul, Sub
from ir.ops.matmul import Matmul, product_shape
from ir.ops.rules import (
    at,
    common_dtype,
    common_shape,
    element_count,
    replaced,
    require_shape,
    with_rank,
)

BYTES = (np.dtype(np.int8), UINT8)

_EXACT_TERMS = 256
"""float32 holds any sum of this many products of centred bytes: 256 * 255 * 255 < 2 ** 24."""


@frozen
class _Scaled(Composite):
    """An op on ``x``, a scale and a zero point, of which the last two have one shape."""

    axis: int | None = None
    block: int | None = None

    def _require_fit(self, b: Emitter, x: Value, scale: Value, zero: Value) -> None:
        shape: Shape = ()
        if self.axis is not None:
            check_axes([self.axis], x.rank)
            length = x.shape[self.axis]
            if self.block is None:
                shape = (length,)
            elif self.block > 0:
                shape = replaced(x.shape, self.axis, dims.ceil_div(length, self.block))
            else:
                raise TypingError(f"the block size is {self.block}, and must be positive")
        require_shape(b, scale.shape, shape, "the scale")
        require_shape(b, zero.shape, shape, "the zero point")

    def _spread(self, b: Emitter, x: Value, parameter: Value) -> Value:
        """A scale or zero point, laid out to broadcast against ``x``."""
        if self.axis is None:
            return parameter
        if self.block is None:
            return b.unsqueeze(parameter, *range(1, x.rank - self.axis))
        return b.take(parameter, b.div(b.iota(x.shape[self.axis]), self.block), self.axis)

    def _spread_array(self, x: Array, parameter: Array) -> Any:
        if self.axis is None:
            return parameter
        if self.block is None:
            return np.expand_dims(parameter, tuple(range(1, x.ndim - self.axis)))
        blocks = np.arange(x.shape[self.axis]) // self.block
        return parameter[at(*[slice(None)] * self.axis, blocks)]

    def flops(self, operands: Sequence[Value], results: Sequence[Value]) -> Size:
        return 2 * element_count(results[0])

    def batch(self, b: Emitter, x: Batched, scale: Batched, zero: Batched) -> Any:
        if self.axis is not None:
            rule = batch_along_axes if self.block is None else batch_side_by_side
            return rule(self, b, x, scale, zero)
        if all_shared(scale, zero):
            return x.like(b.emit(self, x.value, scale.value, zero.value))
        # A scale for each sample, as in dynamic quantization, is a scale along the batch's axis.
        x = x if x.length == 1 else x.apart(b, x.axis or 0)
        along = evolve(self, axis=x.position)
        return x.like(b.emit(along, x.value, scale.stacked(b), zero.stacked(b)))


@frozen
class Quantize(_Scaled):
    """``x / scale + zero``, in the dtype of ``zero``. ``x`` and ``scale`` share the division's.

    ``scale`` and ``zero`` are scalars if ``axis`` is None, and vectors along ``axis`` if ``block``
    is. Otherwise they have the rank of ``x``, and an entry per ``block`` elements of ``axis``.

    For an integer result the quotient is rounded to even, the sum is clamped, and NaN gives the
    least value. A float result is clamped to its finite range if ``saturate`` is set.
    """

    saturate: bool = True

    @from_types
    def infer(self, b: Emitter, x: Value, scale: Value, zero: Value) -> Type:
        self._require_fit(b, x, scale, zero)
        common_dtype(x, scale, among=FLOATS | {INT32} if zero.dtype in INTEGERS else FLOATS)
        if zero.dtype not in NUMBERS or zero.dtype.itemsize > 2:
            raise TypingError(f"nothing can be quantized to {dtypes.onnx_name(zero.dtype)}")
        return TensorType(zero.dtype, x.tensor.shape)

    def evaluate(self, x: Array, scale: Array, zero: Array) -> Array:
        scale, offset = self._spread_array(x, scale), self._spread_array(x, _as_float32(zero))
        low, high = dtypes.finite_range(zero.dtype)
        quotient = _divide_to_even(x, scale) if x.dtype == INT32 else x / scale
        result = np.asarray(quotient, np.float64 if x.dtype == np.float64 else FLOAT32)
        if zero.dtype in INTEGERS:
            np.add(np.rint(result, out=result), offset, out=result)
            np.fmin(np.fmax(result, low, out=result), high, out=result)
        else:
            result += offset
            if self.saturate:
                np.clip(result, low, high, out=result)
        return Cast(zero.dtype).evaluate(result)

    def decompose(self, b: Emitter, x: Value, scale: Value, zero: Value) -> Value:
        scale = self._spread(b, x, scale)
        low, high = dtypes.finite_range(zero.dtype)
        if x.dtype == INT32:
            quotient = _emit_divide_to_even(b, b.cast(x, INT64), b.cast(scale, INT64))
        else:
            quotient = b.widen(b.div(x, scale))
            quotient = b.round(quotient) if zero.dtype in INTEGERS else quotient
        result = b.add(quotient, self._spread(b, x, b.cast(zero, quotient.dtype)))
        if zero.dtype in INTEGERS:
            result = b.select(b.ge(result, low), b.min(result, high), low)
        elif self.saturate:
            result = b.clamp(result, low, high)
        return b.cast(result, zero.dtype)


def _as_float32(x: Array) -> Array:
    return Cast(FLOAT32).evaluate(x)


def _divide_to_even(x: Array, y: Array) -> Any:
    """A double's 53 bits are enough to tell a tie between int32s from a near miss."""
    if x.size and not y.all():
        raise ZeroDivisionError("an integer is divided by zero")
    return np.rint(x / y)


def _emit_divide_to_even(b: Emitter, x: Value, y: Value) -> Value:
    truncated = b.div(x, y)
    twice_rest = b.mul(b.abs(b.rem(x, y)), 2)
    rounds_away = b.gt(b.add(twice_rest, b.and_(truncated, 1)), b.abs(y))
    away = b.select(b.lt(b.xor(x, y), 0), -1, 1)
    return b.add(truncated, b.select(rounds_away, away, 0))


@frozen
class Dequantize(_Scaled):
    """``(x - zero) * scale``, computed in float32 and rounded once to ``dtype``.

    ``zero`` has the dtype of ``x``. ``axis`` and ``block`` are as in ``quantize``.
    """

    expands = True

    dtype: DType = FLOAT32

    @from_types
    def infer(self, b: Emitter, x: Value, scale: Value, zero: Value) -> Type:
        self._require_fit(b, x, scale, zero)
        common_dtype(x, zero, among=NUMBERS)
        common_dtype(scale, among=FLOATS)
        if self.dtype not in FLOATS:
            raise TypingError(f"nothing can be dequantized to {dtypes.onnx_name(self.dtype)}")
        return TensorType(self.dtype, x.tensor.shape)

    def evaluate(self, x: Array, scale: Array, zero: Array) -> Any:
        exact = Cast(_difference_dtype(x.dtype)).evaluate
        result = np.asarray(exact(x) - self._spread_array(x, exact(zero)), FLOAT32)
        result *= self._spread_array(x, _as_float32(scale))
        return result

    def decompose(self, b: Emitter, x: Value, scale: Value, zero: Value) -> Value:
        exact = _difference_dtype(x.dtype)
        centred = b.sub(b.cast(x, exact), self._spread(b, x, b.cast(zero, exact)))
        result = b.mul(b.cast(centred, FLOAT32), self._spread(b, x, b.cast(scale, FLOAT32)))
        return b.cast(result, self.dtype)


def _difference_dtype(dtype: DType) -> DType:
    """A dtype in which a zero point is subtracted without loss."""
    return INT64 if dtype in INTEGERS and dtype.itemsize > 2 else FLOAT32


class IntegerMatmul(Composite):
    """The int32 ``matmul`` of ``x - x_zero`` and ``y - y_zero``, on int8 or uint8 operands.

    A zero point broadcasts to its factor, and is the same all along the axis that is summed.
    """

    @from_types
    def infer(self, b: Emitter, x: Value, y: Value, x_zero: Value, y_zero: Value) -> Type:
        for factor, zero in ((x, x_zero), (y, y_zero)):
            common_dtype(factor, zero, among=BYTES)
        shape = product_shape(b, x, y)
        require_uniform(b, x_zero, x, -1, "the zero point")
        require_uniform(b, y_zero, y, -2, "the zero point")
        return TensorType(INT32, shape)

    def evaluate(self, x: Array, y: Array, x_zero: Array, y_zero: Array) -> Array:
        """Exact, though it runs on BLAS: only short sums are made in float32."""
        x, y = np.subtract(x, x_zero, dtype=FLOAT32), np.subtract(y, y_zero, dtype=FLOAT32)
        shape = (*common_shape(x.shape[:-2], y.shape[:-2]), x.shape[-2], y.shape[-1])
        if y.ndim == 2:
            x = x.reshape(math.prod(x.shape[:-1]), x.shape[-1])
        total = np.zeros(shape, INT32)
        for start in range(0, x.shape[-1], _EXACT_TERMS):
            terms = slice(start, start + _EXACT_TERMS)
            total += (x[..., terms] @ y[..., terms, :]).astype(INT32).reshape(shape)
        return total

    def decompose(self, b: Emitter, x: Value, y: Value, x_zero: Value, y_zero: Value) -> Value:
        return b.matmul(centred(b, x, x_zero), centred(b, y, y_zero))

    def flops(self, operands: Sequence[Value], results: Sequence[Value]) -> Size:
        return Matmul().flops(operands, results)

    def batch(self, b: Emitter, *operands: Batched) -> Batched | None:
        x, y, x_zero, y_zero = operands
        if y.shared and not y_zero.shared:
            return None
        if x_zero.shared:
            return batch_elementwise(self, b, *operands, core=2)
        # Runtimes are fast only with one zero point for x, so each sample's is taken out of the
        # product: (x - zero) @ y is x @ y - zero * (ones @ y).
        zero = Batched(b.scalar(0, x.value.dtype), x.count)
        ones = Batched(b.full([1, x.shape[-1]], 1, x.value.dtype), x.count)
        product, sums = (
            batch_elementwise(self, b, rows, y, zero, y_zero, core=2) for rows in (x, ones)
        )
        offset = batch_elementwise(Mul(), b, x_zero.like(b.cast(x_zero.value, INT32)), sums)
        return batch_elementwise(Sub(), b, product, offset)


def centred(b: Emitter, x: Value, zero: Value) -> Value:
    """``x - zero``: in int32 for integers, and in float32 for floats."""
    wide = INT32 if x.dtype in INTEGERS else FLOAT32
    return b.sub(b.cast(x, wide), b.cast(zero, wide))


def require_uniform(b: Emitter, parameter: Value, factor: Value, summed: int, what: str) -> None:
    """A scale or zero point must broadcast to its factor, and not vary along the summed axis."""
    reason = f"{what} is {parameter.type}, which does not fit the factor {factor.type}"
    if parameter.rank > factor.rank:
        raise TypingError(reason)
    allowed = replaced(factor.shape, summed % factor.rank, 1)
    for size, full in zip(with_rank(parameter.shape, factor.rank), allowed, strict=True):
        if size != 1:
            b.require(dims.equal(size, full), reason)
