"""The discrete Fourier transform."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from attrs import frozen

from ir.core import dims
from ir.core.axes import check_axes
from ir.core.dims import Size
from ir.core.dtypes import FLOATS, Array, DType
from ir.core.emitter import Emitter
from ir.core.graph import Value
from ir.core.op import Composite
from ir.core.types import TensorType, Type
from ir.ops.batching import Batched, batch_along_axes
from ir.ops.rules import common_dtype, element_count, replaced, require_rank


@frozen
class Dft(Composite):
    """The Fourier transform along ``axis``, which is cut or padded with zeros to fit ``length``.

    The last axis holds a real part and, if its size is 2, an imaginary part. With ``onesided`` the
    signal is real, and the spectrum is only its first ``length // 2 + 1`` bins. ``inverse`` goes
    from the spectrum to the signal.
    """

    size_operands = (1,)
    widens = True

    axis: int
    inverse: bool = False
    onesided: bool = False

    def infer(self, b: Emitter, x: Value, length: Value) -> Type:
        require_rank(x, "the signal", 2)
        check_axes([self.axis], x.rank - 1)
        parts, n = x.shape[-1], b.size(length)
        for bound in (dims.at_most(1, parts), dims.at_most(parts, 2)):
            b.require(bound, f"the last axis of {x.type} must have size 1 (real) or 2 (complex)")
        if self.onesided:
            kind, wanted = ("complex", 2) if self.inverse else ("real", 1)
            b.require(dims.equal(parts, wanted), f"this one-sided transform needs {kind} input")
        b.require(dims.at_most(1, n), "the length of a transform must be positive")
        shape = replaced(x.shape[:-1], self.axis, self._lengths(n)[1])
        real = self.onesided and self.inverse
        return TensorType(common_dtype(x, among=FLOATS), (*shape, 1 if real else 2))

    def _lengths(self, n: Size) -> tuple[Size, Size]:
        """How many elements are read, and how many are written."""
        bins = n // 2 + 1 if self.onesided else n
        return (bins, n) if self.inverse else (n, bins)

    def evaluate(self, x: Array, length: Array) -> Array:
        if x.shape[-1] == 2:
            x = np.ascontiguousarray(x).view(np.result_type(x, np.complex64))
        if x.shape[self.axis] == 0:
            x = np.zeros(replaced(x.shape, self.axis, 1), x.dtype)
        if self.inverse:
            y = (np.fft.irfft if self.onesided else np.fft.ifft)(x, length.item(), self.axis)
        else:
            y = (np.fft.rfft if self.onesided else np.fft.fft)(x, length.item(), self.axis)
        return np.concatenate([y.real, y.imag], -1) if np.iscomplexobj(y) else y

    def decompose(self, b: Emitter, x: Value, length: Value) -> Value:
        """A product with tables of cosines and sines, which is quadratic in the length."""
        n = b.size(length)
        needed, made = self._lengths(n)
        used = dims.minimum(needed, x.shape[self.axis])
        rows = b.move_axis(b.slice(x, self.axis, 0, used), self.axis, -2)
        stack = rows.shape[:-2]
        rows = b.reshape(rows, [dims.product(stack), used, x.shape[-1]])
        turns = b.rem(b.mul(b.positions(used, 0, 2), b.iota(made)), n)
        cos, sin = (b.gather(table, turns) for table in _unit_circle(b, n, x.dtype))
        parts = self._product(b, rows, cos, sin if self.inverse else b.neg(sin), n)
        y = b.reshape(b.stack(parts, -1), [*stack, made, len(parts)])
        return b.move_axis(b.div(y, n) if self.inverse else y, -2, self.axis)

    def _product(self, b: Emitter, rows: Value, cos: Value, sin: Value, n: Size) -> list[Value]:
        """The parts of ``rows`` times ``cos + i sin``."""
        if b.decide(dims.equal(rows.shape[-1], 1)):
            return [b.matmul(b.squeeze(rows, -1), table) for table in (cos, sin)]
        rows = b.pad(rows, [0, 0, 0], [0, 0, 2 - rows.shape[-1]])
        if self.onesided:
            # Each bin but the first and the middle one stands for its mirror image too.
            single = b.eq(b.rem(b.mul(b.positions(rows.shape[1], 0, 2), 2), n), 0)
            rows = b.select(single, rows, b.mul(rows, 2))
        re, im = (b.take(rows, part, -1) for part in (0, 1))
        real = b.sub(b.matmul(re, cos), b.matmul(im, sin))
        return [real] if self.onesided else [real, b.add(b.matmul(re, sin), b.matmul(im, cos))]

    def flops(self, operands: Sequence[Value], results: Sequence[Value]) -> Size:
        """Those of a fast transform. A symbolic length counts as 1024 in the logarithm."""
        length = results[0].shape[self.axis]
        return (
            3 * element_count(results[0]) * (length.bit_length() if isinstance(length, int) else 11)
        )

    def batch(self, b: Emitter, x: Batched, length: Batched) -> Any:
        return batch_along_axes(self, b, x.before_last(b, 1), length) if length.shared else None


def _unit_circle(b: Emitter, n: Size, dtype: DType) -> tuple[Value, Value]:
    """The cosines and sines of ``n`` equal steps. Folding in integers keeps them symmetric."""
    quarters = b.mul(b.iota(n), 4)

    def sine(quarters: Value) -> Value:
        wave = b.sub(b.abs(b.sub(b.rem(b.add(quarters, 3 * n), 4 * n), 2 * n)), n)
        return b.sin(b.mul(b.div(b.cast(wave, dtype), n), math.pi / 2))

    return sine(b.add(quarters, n)), sine(quarters)
