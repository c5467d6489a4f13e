"""The rule that computes in float16, once it is settled what must not."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from enum import Enum

import numpy as np

from ir import ops
from ir.building.builder import Builder
from ir.core.dtypes import FLOAT16, FLOAT32, Array, finite_range
from ir.core.graph import Graph, Node, Value
from ir.passes.rewriter import Rewriter
from ir.precision.flow import Flow, floats

LARGEST = finite_range(FLOAT16)[1]
LEAST_NORMAL = float(np.finfo(FLOAT16).smallest_normal)

LAYOUT = (ops.Reshape, ops.Transpose, ops.Broadcast, ops.Slice, ops.Concat, ops.Reverse)
MOVES = (*LAYOUT, ops.Pad, ops.PadMode, ops.Select, ops.Take, ops.TakeAlong, ops.Gather)

_LEAST_WEIGHT = 257
"""A smaller constant is not worth a cast: each of its readers gets it in its own dtype."""


class Reason(Enum):
    """Why a node stays in float."""

    UNFIT = "it has no float16 form"
    QUANTIZED = "it is quantized, or computes a scale"
    INTEGER = "it computes with sizes, positions or integers"
    CHOICE = "it decides a choice"
    PRECISION = "it loses too much in float16, as do its weights"
    ROUNDING = "it loses too much in float16"
    DRAW = "it shapes a random draw"
    EPSILON = "it needs a number too small for float16"
    MASK = "it meets a mask or a number too large for float16"
    OVERFLOW = "it overflows, or nearly"
    UNDERFLOW = "it underflows"
    GROWTH = "it meets a count, or a sum over an open axis"
    UNREACHED = "the feeds do not reach it"
    ENCLOSED = "it lies between such nodes"

    @property
    def spares_weights(self) -> bool:
        """Whether the node needs float's digits, and not just its range."""
        return self.name in ("UNFIT", "QUANTIZED", "INTEGER", "CHOICE", "PRECISION")


def is_weight(value: Value) -> bool:
    return value.constant is not None and value.constant.size >= _LEAST_WEIGHT


def peak(array: Array) -> float:
    """The largest finite magnitude."""
    largest = max(array.max(initial=0), -array.min(initial=0))
    return float(largest if np.isfinite(largest) else peak(array[np.isfinite(array)]))


class Narrower:
    """Each result is widened again, so types are kept; a float16 reader looks through that cast."""

    def __init__(self, graph: Graph, flow: Flow) -> None:
        self._graph, self._flow = graph, flow
        self._halves: dict[ops.Constant, ops.Constant] = {}

    def apply(self, kept: Mapping[Node, Reason]) -> Graph:
        narrow = set(self._flow.nodes) - kept.keys()
        exact = {node for node, reason in kept.items() if reason.spares_weights}
        spared = {
            x.producer.op
            for x in self._flow.constants
            if self._flow.is_returned(x) or not exact.isdisjoint(self._flow.readers(x))
        }

        def rule(b: Builder, node: Node, operands: Sequence[Value]) -> Sequence[Value] | None:
            if isinstance(node.op, ops.Constant):
                return None if node.op in spared else self._weight(b, node.op, node.outputs[0])
            if isinstance(node.op, ops.Sizes | ops.ShapeOf):
                return b.apply(node.op, *(_half_of(x) or x for x in operands))
            is_narrow = node in narrow
            if isinstance(node.op, (*MOVES, ops.Cast)) and (wide := floats(operands)):
                # These lose nothing of a float16 operand, and gain nothing by rounding a float.
                is_narrow = (any if is_narrow else all)(map(_half_of, wide))
            return _in_float16(b, node, operands) if is_narrow else None

        return Rewriter([rule]).apply(self._graph)

    def _weight(self, b: Builder, op: ops.Constant, value: Value) -> list[Value] | None:
        if op not in self._halves:  # subgraphs share the op, and so will share its new array
            if value.dtype != FLOAT32 or not is_weight(value) or peak(op.array) > LARGEST:
                return None
            self._halves[op] = ops.Constant(op.array.astype(FLOAT16))
        return [_widened(b, b.emit(self._halves[op]), value)]


def _in_float16(b: Builder, node: Node, operands: Sequence[Value]) -> list[Value]:
    op, wide = node.op, floats(operands[:1] if isinstance(node.op, ops.Resize) else operands)
    if isinstance(op, ops.Cast) and op.dtype == FLOAT32:
        op = ops.Cast(FLOAT16)
    results = b.apply(op, *(_narrowed(b, x) if x in wide else x for x in operands))
    return [_widened(b, new, old) for new, old in zip(results, node.outputs, strict=True)]


def _half_of(value: Value) -> Value | None:
    node = value.producer
    is_widened = node.op == ops.Cast(FLOAT32) and node.inputs[0].dtype == FLOAT16
    return node.inputs[0] if is_widened else None


def _narrowed(b: Builder, value: Value) -> Value:
    return _half_of(value) or b.cast(value, FLOAT16)


def _widened(b: Builder, new: Value, old: Value) -> Value:
    if new.name is None and not old.is_output:
        new.name = old.name
    return b.cast(new, old.dtype)
