"""Primitives that change the dtype."""

from __future__ import annotations

import numpy as np
from attrs import field, frozen

from ir.core import dims, dtypes
from ir.core.dtypes import BOOL, NARROW_FLOATS, SUB_BYTE_INTEGERS, Array, DType
from ir.core.emitter import Emitter
from ir.core.errors import TypingError
from ir.core.graph import Value
from ir.core.op import Op
from ir.core.types import TensorType, Type
from ir.ops.batching import batch_elementwise
from ir.ops.fallbacks.bits import reinterpreted


@frozen
class Cast(Op):
    """Convert numbers or bools to ``dtype``.

    A number that becomes a float rounds once, to even. Nothing saturates: past the range it is
    infinite, or NaN if the dtype has no infinity, or the greatest value if it has neither. A float
    that becomes an integer rounds towards zero, and is unspecified if it is NaN or out of range,
    though ONNX's tests expect 0 of the 2-bit and 4-bit types. Integers wrap around. As a bool
    anything but 0 is true, NaN included, and true is 1.
    """

    dtype: DType = field(converter=dtypes.as_dtype)

    def infer(self, b: Emitter, x: Value) -> Type:
        if x.dtype != self.dtype and dtypes.STRING in (x.dtype, self.dtype):
            raise TypingError("cast does not convert strings")
        return TensorType(self.dtype, x.tensor.shape)

    def evaluate(self, x: Array) -> Array:
        # The narrow types convert reliably only to and from NumPy's own.
        if x.dtype in NARROW_FLOATS:
            x = x.astype(np.float32)
        elif x.dtype in SUB_BYTE_INTEGERS:
            x = x.astype(np.int8)
        if self.dtype in SUB_BYTE_INTEGERS and x.dtype.kind != "f":
            x = x.astype(np.int64).astype(np.int8)
        elif self.dtype in NARROW_FLOATS and x.dtype != np.float32:
            x = _odd_float32(x)
        return x.astype(self.dtype, copy=False)

    def simplify(self, b: Emitter, x: Value) -> Value | None:
        return x if x.dtype == self.dtype else None

    def evaluate_symbolic(self, x: Array) -> Array | None:
        if self.dtype == BOOL:
            truths = [dims.where(dims.equal(size, 0), 0, 1) for size in x.ravel()]
            return np.array(truths, object).reshape(x.shape)
        return x

    batch = batch_elementwise


def _odd_float32(x: Array) -> Array:
    """An inexact result gets an odd last bit, so that narrowing it does not round twice."""
    if x.dtype.kind in "iu" and x.dtype.itemsize == 8:
        # Double cannot hold these: one sticky bit stands for the lowest twelve.
        sticky = (x >> 12 << 12) | ((x & 4095) != 0).astype(x.dtype) << 11
        x = np.where(np.abs(x.astype(np.float64)) < 2.0**53, x, sticky)
    exact = x.astype(np.float64, copy=False)
    near = exact.astype(np.float32)
    other = np.nextafter(near, np.where(exact > near, np.inf, -np.inf).astype(np.float32))
    return np.where((near == exact) | (near.view(np.uint32) & 1 == 1), near, other)


@frozen
class Bitcast(Op):
    """Read the bits of each element as ``dtype``, which has the same width. The shape stays."""

    dtype: DType = field(converter=dtypes.as_dtype)

    def infer(self, b: Emitter, x: Value) -> Type:
        if x.dtype.itemsize != self.dtype.itemsize or dtypes.STRING in (x.dtype, self.dtype):
            source, target = dtypes.onnx_name(x.dtype), dtypes.onnx_name(self.dtype)
            raise TypingError(f"the bits of {source} cannot be read as {target}")
        return TensorType(self.dtype, x.tensor.shape)

    def evaluate(self, x: Array) -> Array:
        return x.view(self.dtype)

    def simplify(self, b: Emitter, x: Value) -> Value | None:
        return x if x.dtype == self.dtype else None

    batch = batch_elementwise

    def by_arithmetic(self, b: Emitter, x: Value) -> Value:
        return reinterpreted(b, x, self.dtype)

    fallbacks = (by_arithmetic,)
