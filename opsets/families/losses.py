"""The two classification losses."""

from __future__ import annotations

from ir import Builder, Value
from ir.core.combiner import SUM
from ir.core.dtypes import BOOL, INT64
from ir.ops.rules import replaced, require_rank, require_shape
from ir.ops.softmax import LogSoftmax
from opsets import Node, translates

_REDUCTIONS = {name: name for name in ("none", "sum", "mean")}


@translates("NegativeLogLikelihoodLoss", 12, 13, 22)
def negative_log_likelihood_loss(b: Builder, node: Node) -> Value:
    x, labels = node.inputs
    return b.cast(_loss(b, node, b.widen(x), labels), x.dtype)


@translates("SoftmaxCrossEntropyLoss", 12, 13)
def softmax_cross_entropy_loss(b: Builder, node: Node) -> list[Value]:
    x, labels = node.inputs
    require_rank(x, "the scores", 2)
    logs = b.emit(LogSoftmax(1), b.widen(x))
    return [b.cast(_loss(b, node, logs, labels), x.dtype), b.cast(logs, x.dtype)]


def _loss(b: Builder, node: Node, logs: Value, labels: Value) -> Value:
    require_rank(logs, "the input", 2)
    require_shape(b, labels.shape, replaced(logs.shape, 1), "the target")
    labels = b.cast(labels, INT64)
    if node.has("ignore_index"):
        counts = b.ne(labels, node.integer("ignore_index"))
    else:
        counts = b.full(labels.shape, True, BOOL)
    classes = b.select(counts, labels, 0)
    b.check(b.ge(classes, 0), "a label cannot be negative, unless it is the ignore_index")
    first, *rest = (b.positions(size, i, labels.rank) for i, size in enumerate(labels.shape))
    losses, weights = b.neg(b.gather(logs, first, classes, *rest)), b.cast(counts, logs.dtype)
    if (by_class := node.optional(2)) is not None:
        require_shape(b, by_class.shape, logs.shape[1:2], "the weight")
        weights = b.select(counts, b.gather(b.widen(by_class), classes), 0)
        losses = b.mul(losses, weights)
    losses = b.select(counts, losses, 0)
    reduction = node.choice("reduction", _REDUCTIONS)
    if reduction == "none":
        return losses
    total = b.reduce(SUM, losses, None)
    return total if reduction == "sum" else b.div(total, b.reduce(SUM, weights, None))
