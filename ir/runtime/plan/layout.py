"""Tensors that lie channels last in memory.

Their shapes stay ``[batch, channels, *lengths]`` and only their strides differ, so every kernel
reads them as they are, and many pass the layout on.
"""

from __future__ import annotations

from collections.abc import Set

from ir.core.dtypes import Array
from ir.core.graph import Node, Value
from ir.ops.elementwise import Elementwise
from ir.ops.layout import Concat, Slice
from ir.ops.normalization import Normalize
from ir.runtime.plan.steps import Fused


class ChannelsLast(Fused):
    """A fused op whose result lies channels last."""


def gives_channels_last(node: Node, channels_last: Set[Value]) -> bool:
    """Whether the result is expected to, given the values so far that are."""
    op = node.op
    if isinstance(op, ChannelsLast):
        return True
    if channels_last.isdisjoint(node.inputs):
        return False
    if isinstance(op, Concat):
        return all(part in channels_last for part in node.inputs)
    return (
        op.keeps_layout
        if isinstance(op, Fused)
        else isinstance(op, Elementwise | Normalize | Slice)
    )


def to_last(x: Array) -> Array:
    """A view as ``[batch, *lengths, channels]``."""
    return x.transpose(0, *range(2, x.ndim), 1)


def to_first(x: Array) -> Array:
    """The inverse of ``to_last``."""
    return x.transpose(0, -1, *range(1, x.ndim - 1))
