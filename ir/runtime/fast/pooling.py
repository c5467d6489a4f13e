"""Pooling and padding that leave a tensor channels last, for the next convolution."""

from __future__ import annotations

from attrs import evolve, frozen

from ir.core.dtypes import Array
from ir.core.graph import Node, Value
from ir.ops.layout import Pad
from ir.ops.pool import AvgPool, MaxPool
from ir.runtime.fast.builder import PlanBuilder
from ir.runtime.fast.memory import ChannelsLast, to_first, to_last


@frozen
class ChannelsLastPool(ChannelsLast):
    """``plain`` takes the channels for one more spatial axis, along which its window is 1."""

    widens = True

    plain: AvgPool | MaxPool

    def evaluate(self, x: Array) -> Array:
        return to_first(self.plain.evaluate(to_last(x)[:, None])[:, 0])


def pool(b: PlanBuilder, node: Node) -> Value | None:
    (x,), op = node.inputs, node.op
    assert isinstance(op, AvgPool | MaxPool)
    if x not in b.channels_last:
        return None
    plain = evolve(
        op,
        sizes=(*op.sizes, 1),
        strides=(*op.strides, 1),
        dilations=(*op.dilations, 1),
        before=(*op.before, 0),
        after=(*op.after, 0),
    )
    return b.place(ChannelsLastPool(plain), x, type=node.outputs[0].type)


class ChannelsLastPad(ChannelsLast):
    def evaluate(self, x: Array, fill: Array, before: Array, after: Array) -> Array:
        order = [0, *range(2, x.ndim), 1]
        return to_first(Pad().evaluate(to_last(x), fill, before[order], after[order]))


def pad(b: PlanBuilder, node: Node) -> Value | None:
    if node.inputs[0] not in b.channels_last:
        return None
    return b.place(ChannelsLastPad(), *node.inputs, type=node.outputs[0].type)
