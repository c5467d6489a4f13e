"""Padding with the tensor's own elements."""

from __future__ import annotations

from enum import StrEnum

from attrs import frozen

from ir.core import dims
from ir.core.dims import Size
from ir.core.emitter import Emitter
from ir.core.graph import Value
from ir.core.op import Composite
from ir.core.types import TensorType, Type
from ir.ops.batching import Batched, all_shared
from ir.ops.layout import adds_nothing, batch_padding, padded_shape


class Border(StrEnum):
    """How ``a b c`` goes on past its end."""

    EDGE = "edge"  # c c c
    REFLECT = "reflect"  # b a b
    WRAP = "wrap"  # a b c


@frozen
class PadMode(Composite):
    """Extend each axis by ``before`` and ``after`` of its own elements; no count is negative.

    ``a b c`` goes on as ``c c c`` if ``border`` is ``edge``, ``b a b`` if ``reflect``, and
    ``a b c`` if ``wrap``.
    """

    size_operands = (1, 2)

    border: Border

    def infer(self, b: Emitter, x: Value, before: Value, after: Value) -> Type:
        shape = padded_shape(b, x, before, after)
        for axis, (old, new) in enumerate(zip(x.shape, shape, strict=True)):
            if old == 0:
                b.require(dims.equal(new, 0), f"axis {axis} is empty, and has nothing to pad with")
        return TensorType(x.dtype, shape)

    def simplify(self, b: Emitter, x: Value, before: Value, after: Value) -> Value | None:
        return x if adds_nothing(b, before, after) else None

    def decompose(self, b: Emitter, x: Value, before: Value, after: Value) -> Value:
        axes = zip(b.sizes(before), x.shape, b.sizes(after), strict=True)
        for axis, (front, size, back) in enumerate(axes):
            if (front, back) != (0, 0):
                positions = b.sub(b.iota(front + size + back), front)
                x = b.take(x, self._sources(b, positions, size), axis)
        return x

    def _sources(self, b: Emitter, positions: Value, size: Size) -> Value:
        if self.border is Border.EDGE:
            return b.clamp(positions, 0, size - 1)
        if self.border is Border.WRAP:
            return b.rem(positions, dims.maximum(size, 1))  # negative ones count from the end
        period = dims.maximum(2 * size - 2, 1)
        phase = b.rem(b.abs(positions), period)
        return b.min(phase, b.sub(period, phase))

    def batch(self, b: Emitter, x: Batched, *margins: Batched) -> Batched | None:
        return batch_padding(self, b, x, margins) if all_shared(*margins) else None
