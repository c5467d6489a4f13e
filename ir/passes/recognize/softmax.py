"""Softmax and its logarithm."""

from __future__ import annotations

import math

from ir import ops
from ir.building.builder import Builder
from ir.core.combiner import MAX, SUM
from ir.core.graph import Node, Value
from ir.passes.patterns import Any, Exp, Log, Match, Max, Pattern, Reduce, either, op
from ir.passes.recognize.casts import find, operand
from ir.passes.recognize.nearby import follows
from ir.passes.recognize.statistics import beside, reduced_axes, reshaped
from ir.passes.rewriter import rule

logits = Any()


def _less_peak() -> Pattern:
    peak = Reduce(logits, combiner=MAX)
    return logits - beside(logits, peak | Max(peak, -math.inf))


def _along_one_axis(found: Match) -> bool:
    return len(reduced_axes(found) or ()) == 1


_shifted = _less_peak() | logits
_terms = Exp(_shifted)
_total = Reduce(_terms, combiner=SUM)

SPELLED = either(
    _terms / beside(logits, _total), _terms * beside(logits, 1 / _total), where=_along_one_axis
)
_LOG_SPELLED = either(_shifted - beside(logits, Log(reshaped(_total))), where=_along_one_axis)
_SHIFTED = op((ops.Softmax, ops.LogSoftmax), _less_peak())


def _raised(
    b: Builder, node: Node, pattern: Pattern, kind: type[ops.Softmax | ops.LogSoftmax]
) -> Value | None:
    if found := find(node, pattern, exclusive=True):
        return b.emit(kind(*reduced_axes(found) or ()), operand(b, node, found[logits]))
    return None


@rule(ops.Div, ops.Mul)
def softmax(b: Builder, node: Node) -> Value | None:
    return _raised(b, node, SPELLED, ops.Softmax) if follows(node, ops.Exp) else None


@rule(ops.Sub, ops.Add)
def log_softmax(b: Builder, node: Node) -> Value | None:
    return _raised(b, node, _LOG_SPELLED, ops.LogSoftmax) if follows(node, ops.Log) else None


@rule(ops.Softmax, ops.LogSoftmax)
def unshift(b: Builder, node: Node) -> Value | None:
    """The composites subtract the greatest element themselves."""
    assert isinstance(node.op, ops.Softmax | ops.LogSoftmax)
    axes = (node.op.axis,)
    found = find(node, _SHIFTED, lambda found: reduced_axes(found) == axes)
    return b.emit(node.op, operand(b, node, found[logits])) if found else None


RULES = (softmax, log_softmax, unshift)
