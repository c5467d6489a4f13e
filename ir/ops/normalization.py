"""Ops that standardise a tensor and then scale it."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from attrs import evolve, frozen

from ir.core.axes import check_axes
from ir.core.combiner import SUM
from ir.core.dims import Size
from ir.core.dtypes import FLOATS, Array
from ir.core.emitter import Emitter
from ir.core.graph import Value
from ir.core.op import Composite
from ir.core.types import TensorType, Type
from ir.ops.batching import Batched, aligned, batch_first_operand
from ir.ops.reduce import combine
from ir.ops.rules import common_dtype, element_count, require_broadcast, require_rank, require_shape
from ir.ops.windows import per_channel


def moments(b: Emitter, x: Value, axes: Iterable[int] | None) -> tuple[Value, Value]:
    """The mean and the population variance. The axes stay, with size 1."""
    axes = None if axes is None else tuple(axes)
    mean = b.mean(x, axes, True)
    return mean, mean_square(b, b.sub(x, mean), axes)


def mean_square(b: Emitter, x: Value, axes: Iterable[int] | None) -> Value:
    return b.mean(b.mul(x, x), axes, True)


@frozen
class _OverTrailingAxes(Composite):
    widens = True

    axis: int
    epsilon: float

    def infer(self, b: Emitter, x: Value, *affine: Value) -> Type:
        check_axes([self.axis], x.rank + 1)
        for operand, what in zip(affine, ("the scale", "the bias"), strict=False):
            require_broadcast(b, operand.shape, x.shape, what)
        return TensorType(common_dtype(x, *affine, among=FLOATS), x.shape)

    def _mean(self, x: Array) -> Any:
        sums = combine(SUM, x, tuple(range(self.axis, x.ndim)), True)
        return sums / math.prod(x.shape[self.axis :])

    def _inverse_rms(self, x: Array) -> Any:
        return 1 / np.sqrt(self._mean(x * x) + self.epsilon)

    def batch(self, b: Emitter, x: Batched, *affine: Batched) -> Batched:
        core = x.rank - self.axis
        layout, values = aligned(b, [x.apart(b, 0) if x.shared else x, *affine], core)
        return layout.like(b.emit(evolve(self, axis=values[0].rank - core), *values))


class Normalize(_OverTrailingAxes):
    """``(x - mean) / sqrt(variance + epsilon) * scale + bias``, over the axes from ``axis`` on.

    ``scale`` and ``bias`` broadcast to ``x``. This is layer, group and instance normalization.
    """

    def evaluate(self, x: Array, scale: Array, bias: Array) -> Any:
        y = x - self._mean(x)
        y *= self._inverse_rms(y)
        y *= scale
        y += bias
        return y

    def decompose(self, b: Emitter, x: Value, scale: Value, bias: Value) -> Value:
        centred = b.sub(x, b.mean(x, range(self.axis, x.rank), True))
        return b.add(RmsNorm(self.axis, self.epsilon).decompose(b, centred, scale), bias)

    def flops(self, operands: Sequence[Value], results: Sequence[Value]) -> Size:
        return 7 * element_count(operands[0])


class RmsNorm(_OverTrailingAxes):
    """``x / sqrt(mean(x * x) + epsilon) * scale``, over the axes from ``axis`` on.

    ``scale`` broadcasts to ``x``.
    """

    def evaluate(self, x: Array, scale: Array) -> Any:
        y = x * self._inverse_rms(x)
        y *= scale
        return y

    def decompose(self, b: Emitter, x: Value, scale: Value) -> Value:
        square = mean_square(b, x, range(self.axis, x.rank))
        return b.mul(b.div(x, b.sqrt(b.add(square, self.epsilon))), scale)

    def flops(self, operands: Sequence[Value], results: Sequence[Value]) -> Size:
        return 4 * element_count(operands[0])


@frozen
class BatchNorm(Composite):
    """``(x - mean) / sqrt(variance + epsilon) * scale + bias``, with given statistics.

    The operands are ``x``, of shape ``[n, c, ...]``, then ``scale``, ``bias``, ``mean`` and
    ``variance``, each of shape ``[c]``.
    """

    widens = True

    epsilon: float

    def infer(self, b: Emitter, x: Value, *vectors: Value) -> Type:
        require_rank(x, "the input", 2)
        for vector, what in zip(vectors, ("scale", "bias", "mean", "variance"), strict=True):
            require_shape(b, vector.shape, x.shape[1:2], f"the {what}")
        return TensorType(common_dtype(x, *vectors, among=FLOATS), x.shape)

    def evaluate(self, x: Array, *vectors: Array) -> Any:
        scale, bias, mean, variance = (v.reshape(v.shape + (1,) * (x.ndim - 2)) for v in vectors)
        y = x - mean
        y *= scale / np.sqrt(variance + self.epsilon)
        y += bias
        return y

    def decompose(self, b: Emitter, x: Value, *vectors: Value) -> Value:
        scale, bias, mean, variance = (per_channel(b, vector, x.rank) for vector in vectors)
        factor = b.div(scale, b.sqrt(b.add(variance, self.epsilon)))
        return b.add(b.mul(b.sub(x, mean), factor), bias)

    def flops(self, operands: Sequence[Value], results: Sequence[Value]) -> Size:
        return 3 * element_count(operands[0])

    batch = batch_first_operand
