"""Softmax and its logarithm."""

from __future__ import annotations

import math

from ir import ops
from ir.building.builder import Builder
from ir.core.combiner import MAX, SUM
from ir.core.graph import Node, Value
from ir.passes.patterns import Any, Exp, Log, Match, Max, Pattern, Reduce, either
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


shifted = _less_peak() | logits
_terms = Exp(shifted)
_total = Reduce(_terms, combiner=SUM)

SPELLED = either(
    _terms / beside(logits, _total), _terms * beside(logits, 1 / _total), where=_along_one_axis
)
_LOG_SPELLED = either(shifted - beside(logits, Log(reshaped(_total))), where=_along_one_axis)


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


RULES = (softmax, log_softmax)
