"""Softmax and its logarithm."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from attrs import evolve, frozen

from ir.core.axes import normalize_axis
from ir.core.combiner import MAX, SUM
from ir.core.dims import Size
from ir.core.dtypes import FLOATS, Array
from ir.core.emitter import Emitter
from ir.core.graph import Value
from ir.core.op import Composite
from ir.core.types import TensorType, Type
from ir.ops.batching import batch_along_axes
from ir.ops.reduce import combine
from ir.ops.rules import common_dtype, element_count


@frozen
class _Exponential(Composite):
    """Works on the operand less its greatest element, so that ``exp`` cannot overflow."""

    widens = True

    axis: int

    def infer(self, b: Emitter, x: Value) -> Type:
        if x.type.shape is not None:
            normalize_axis(self.axis, x.rank)
        return TensorType(common_dtype(x, among=FLOATS), x.tensor.shape)

    def simplify(self, b: Emitter, x: Value) -> Value | None:
        """A pass may have found the rank since."""
        if self.axis >= 0 or x.type.shape is None:
            return None
        return b.emit(evolve(self, axis=self.axis + x.rank), x)

    def flops(self, operands: Sequence[Value], results: Sequence[Value]) -> Size:
        return 5 * element_count(operands[0])

    def _shifted_array(self, x: Array) -> Any:
        return x - combine(MAX, x, (self.axis,), True)

    def _shifted(self, b: Emitter, x: Value) -> Value:
        return b.sub(x, b.reduce(MAX, x, [self.axis], True))

    batch = batch_along_axes


class Softmax(_Exponential):
    """``exp(x) / sum(exp(x))`` along ``axis``, which is negative only if the rank is unknown."""

    def evaluate(self, x: Array) -> Any:
        terms = self._shifted_array(x)
        np.exp(terms, out=terms)
        terms /= combine(SUM, terms, (self.axis,), True)
        return terms

    def decompose(self, b: Emitter, x: Value) -> Value:
        terms = b.exp(self._shifted(b, x))
        return b.div(terms, b.reduce(SUM, terms, [self.axis], True))


class LogSoftmax(_Exponential):
    """The logarithm of ``softmax``, accurate even for a probability that rounds to 1."""

    # The greatest term of the sum is exactly 1, and would swamp the rest: log1p takes them alone.

    def evaluate(self, x: Array) -> Any:
        shifted = self._shifted_array(x)
        is_peak = shifted == 0
        ties = is_peak.sum(self.axis, x.dtype, keepdims=True) - 1
        below = combine(SUM, np.exp(shifted) - is_peak, (self.axis,), True)
        shifted -= np.log1p(below + ties)
        return shifted

    def decompose(self, b: Emitter, x: Value) -> Value:
        shifted = self._shifted(b, x)
        is_peak = b.cast(b.eq(shifted, 0), x.dtype)
        ties = b.sub(b.reduce(SUM, is_peak, [self.axis], True), 1)
        below = b.reduce(SUM, b.sub(b.exp(shifted), is_peak), [self.axis], True)
        return b.sub(shifted, b.log1p(b.add(below, ties)))
