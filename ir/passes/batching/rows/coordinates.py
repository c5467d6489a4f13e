"""The coordinates of a mask's true elements, one of which counts the rows."""

from __future__ import annotations

import math

import numpy as np
from attrs import frozen

from ir import ops
from ir.building.builder import Builder
from ir.core.combiner import SUM
from ir.core.dtypes import INDICES
from ir.core.emitter import Emitter
from ir.core.graph import Node, Value
from ir.ops.rules import replaced
from ir.passes.batching.rows.layout import Layout
from ir.passes.batching.rows.part import Part
from ir.passes.batching.rows.spans import within
from ir.passes.rewriter import rule


@frozen
class Coordinates:
    """NonZero of a tensor: ``rem(div(nonzero(mask), strides), shape)``, with ``mask`` flat."""

    mask: Value
    shape: tuple[int, ...]
    nodes: tuple[Node, ...]
    """In run order."""

    @staticmethod
    def ending_at(node: Node) -> Coordinates | None:
        chain = [node]
        for op in (ops.Rem, ops.Div, ops.Reshape):
            if not isinstance(chain[-1].op, op):
                return None
            chain.append((source := chain[-1].inputs[0]).producer)
            readers = [user for user in source.users if not _only_measures(user)]
            if source.is_output or len(readers) != 1:
                return None
        shape, strides = (link.inputs[1].constant for link in chain[:2])
        if not isinstance(chain[-1].op, ops.Nonzero) or shape is None or strides is None:
            return None
        sizes, mask = tuple(shape.ravel().tolist()), chain[-1].inputs[0]
        fits = chain[2].outputs[0].shape == (1, *source.shape) and mask.shape == (math.prod(sizes),)
        if not fits or shape.shape != (len(sizes), 1) or strides.tolist() != _strides(sizes):
            return None
        return Coordinates(mask, sizes, tuple(chain[::-1]))

    def of_row(self, b: Emitter, mask: Part, count: int) -> Part | None:
        layout = mask.layout and mask.layout.reshaped(self.mask.shape, self.shape, count)
        if not layout or layout.turns(self.shape[layout.axis], count) != 1:
            return None
        length = self.shape[layout.axis] // count
        shape = replaced(self.shape, layout.axis, length)
        found = b.unsqueeze(b.nonzero(mask.value), 0)
        scaled = b.div(found, b.constant(_strides(shape), found.dtype))
        value = b.rem(scaled, b.constant([[size] for size in shape], found.dtype))
        spans = [[within(0, n - 1, length * (i == layout.axis))] for i, n in enumerate(shape)]
        return Part(value, Layout(1, self.mask), np.array(spans, object))


@rule(ops.Reduce)
def count_as_size(b: Builder, node: Node) -> Value | None:
    """The sum of a mask is the length of its NonZero, as ``x[mask] = 0`` is exported."""
    (ones,), (total,) = node.inputs, node.outputs
    is_sum = isinstance(node.op, ops.Reduce) and node.op.combiner is SUM and total.dtype in INDICES
    if not is_sum or not isinstance(ones.producer.op, ops.Cast) or total.tensor.static_size != 1:
        return None
    found = b.emitted(ops.Nonzero(), ones.producer.inputs[0])
    return b.from_sizes(found[0].shape, (1,) * total.rank, total.dtype) if found else None


def _only_measures(node: Node) -> bool:
    return isinstance(node.op, ops.Sizes) and all(source.is_axis for source in node.op.sources)


def _strides(shape: tuple[int, ...]) -> list[list[int]]:
    return [[math.prod(shape[axis + 1 :])] for axis in range(len(shape))]
