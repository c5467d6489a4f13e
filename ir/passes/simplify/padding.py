"""Merging a pad into the windows that read it, and dropping windows of one element."""

from __future__ import annotations

import math
from operator import add

from attrs import evolve

from ir import ops
from ir.building.builder import Builder
from ir.core import dims
from ir.core.graph import Node, Value
from ir.passes.recognize.constants import is_all
from ir.passes.rewriter import rule


@rule(ops.Conv, ops.AvgPool, ops.MaxPool)
def into_windows(b: Builder, node: Node) -> Value | None:
    op, pad = node.op, node.inputs[0].producer
    assert isinstance(op, ops.Conv | ops.AvgPool | ops.MaxPool)
    if not isinstance(pad.op, ops.Pad):
        return None
    x, fill, *sides = pad.inputs
    before, after = (side.constant for side in sides)
    if before is None or after is None or before[:2].any() or after[:2].any():
        return None
    if not _is_own_padding(op, x, fill):
        return None
    op = evolve(
        op,
        before=tuple(map(add, op.before, before[2:].tolist())),
        after=tuple(map(add, op.after, after[2:].tolist())),
    )
    if isinstance(op, ops.AvgPool):
        op = evolve(op, counts_padding=True)
    if not isinstance(op, ops.Conv) and not _always_meets_an_element(b, op, x):
        return None
    return b.emit(op, x, *node.inputs[1:])


def _is_own_padding(op: ops.Conv | ops.AvgPool | ops.MaxPool, x: Value, fill: Value) -> bool:
    if isinstance(op, ops.MaxPool):
        return is_all(fill, -math.inf) or (is_all(fill, 0) and isinstance(x.producer.op, ops.Relu))
    if isinstance(op, ops.AvgPool) and not op.counts_padding and any((*op.before, *op.after)):
        return False
    return is_all(fill, 0)


def _always_meets_an_element(b: Builder, op: ops.AvgPool | ops.MaxPool, x: Value) -> bool:
    if not all(b.decide(dims.at_most(1, length)) for length in x.shape[2:]):
        return False
    axes = zip(op.before, op.after, op.sizes, strict=True)
    return max(op.dilations) == 1 and all(max(margins) < size for *margins, size in axes)


@rule(ops.AvgPool, ops.MaxPool)
def unit_windows(b: Builder, node: Node) -> Value | None:
    op = node.op
    assert isinstance(op, ops.AvgPool | ops.MaxPool)
    copies = {*op.sizes, *op.strides} == {1} and not any((*op.before, *op.after))
    return node.inputs[0] if copies else None


@rule(ops.Pad)
def pad_of_pad(b: Builder, node: Node) -> Value | None:
    x, fill, *outer = node.inputs
    if not isinstance(x.producer.op, ops.Pad) or x.producer.inputs[1] is not fill:
        return None
    source, _, *inner = x.producer.inputs
    if any(side.constant is None for side in (*inner, *outer)):
        return None
    return b.emit(node.op, source, fill, *map(b.add, inner, outer))


RULES = (into_windows, unit_windows, pad_of_pad)
