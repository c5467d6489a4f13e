"""The convolution of quantized tensors."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from ir.core.dims import Size
from ir.core.dtypes import FLOAT32, FLOAT64, INT32, INT64, Array, DType
from ir.core.emitter import Emitter
from ir.core.graph import Value
from ir.core.op import Composite
from ir.core.types import TensorType, Type
from ir.ops.batching import Batched, all_shared, batch_elementwise, batch_first_operand
from ir.ops.conv import Conv
from ir.ops.elementwise import Mul, Sub
from ir.ops.quantization import BYTES, centred
from ir.ops.rules import common_dtype, require_shape
from ir.ops.windows import Grouped


class IntegerConv(Grouped, Composite):
    """The int32 ``conv`` of ``x - x_zero`` and ``w - w_zero``, on int8 or uint8 operands.

    ``x_zero`` is a scalar, and the padding stands for it. ``w_zero`` is a scalar, or has an entry
    for each filter. There is no bias, and the attributes are as in ``conv``.
    """

    @property
    def _conv(self) -> Conv:
        return Conv(groups=self.groups, **self.geometry)

    def infer(self, b: Emitter, x: Value, w: Value, x_zero: Value, w_zero: Value) -> Type:
        for factor, zero in ((x, x_zero), (w, w_zero)):
            common_dtype(factor, zero, among=BYTES)
        shape = self._conv.result_shape(b, x, w)
        require_shape(b, x_zero.shape, (), "the input's zero point")
        require_shape(b, w_zero.shape, w.shape[: min(w_zero.rank, 1)], "the weights' zero point")
        return TensorType(INT32, shape)

    def evaluate(self, x: Array, w: Array, x_zero: Array, w_zero: Array) -> Any:
        """Exact, though it runs on BLAS: no sum outgrows the mantissa of the float chosen."""
        bound = _farthest(x, x_zero) * _farthest(w, w_zero) * math.prod(w.shape[1:])
        dtype = FLOAT32 if bound <= 2**24 else FLOAT64
        x, w = _centred(x, x_zero, dtype), _centred(w, w_zero, dtype)
        sums = self._conv.evaluate(x, w, np.zeros(len(w), dtype))
        return (sums if bound < 2**31 else sums.astype(INT64)).astype(INT32)

    def decompose(self, b: Emitter, x: Value, w: Value, x_zero: Value, w_zero: Value) -> Value:
        w_zero = b.unsqueeze(w_zero, *range(1, w.rank)) if w_zero.rank else w_zero
        bias = b.full(w.shape[:1], 0, INT32)
        return b.emit(self._conv, centred(b, x, x_zero), centred(b, w, w_zero), bias)

    def flops(self, operands: Sequence[Value], results: Sequence[Value]) -> Size:
        return self._conv.flops(operands, results)

    def batch(self, b: Emitter, *operands: Batched) -> Any:
        x, w, x_zero, w_zero = operands
        if x_zero.shared or not all_shared(w, w_zero):
            return batch_first_operand(self, b, *operands)
        # Each sample's zero point is taken out of the sums: conv(x) - zero * conv(ones).
        zero = Batched(b.scalar(0, x.value.dtype), x.count)
        ones = b.full([1, *x.shape[1:]], 1, x.value.dtype)
        totals = zero.like(b.emit(self, ones, w.value, zero.value, w_zero.value))
        (sums,) = batch_first_operand(self, b, x, w, zero, w_zero)
        offset = batch_elementwise(Mul(), b, x_zero.like(b.cast(x_zero.value, INT32)), totals)
        return batch_elementwise(Sub(), b, sums, offset)


def _farthest(x: Array, zero: Array) -> int:
    """A bound on the distance of an element from its zero point."""
    return max(int(x.max()) - int(zero.min()), int(zero.max()) - int(x.min())) if x.size else 0


def _centred(x: Array, zero: Array, dtype: DType) -> Array:
    result = x.astype(dtype)
    if zero.any():
        result -= zero.astype(dtype).reshape(-1, *[1] * (x.ndim - 1))
    return result
