"""Which experts each token goes to, and how much each of them counts."""

from __future__ import annotations

import math
from typing import NamedTuple

from ir import Builder, Value
from ir.core import dims
from ir.core.combiner import SUM
from ir.ops.index import TakeAlong
from ir.ops.rules import require_shape
from ir.ops.softmax import Softmax
from ir.ops.top_k import TopK
from opsets import Node
from opsets.common import positive
from opsets.errors import InvalidModelError

_JITTER = 0.01


class Routes(NamedTuple):
    """Both are ``[tokens, k]``."""

    experts: Value
    shares: Value


def route(
    b: Builder, node: Node, logits: Value, *, normalizes: bool, last_wins: bool = True
) -> Routes:
    """Shares are a softmax over all the experts or, if it ``normalizes``, over those chosen."""
    k, count, logits = positive(node, "k", 1), logits.shape[1], b.widen(logits)
    b.require(dims.at_most(k, count), f"k is {k}, and cannot exceed the {count} experts")
    best, experts = b.apply(
        TopK(1, True), b.reverse(logits, 1) if last_wins else logits, b.scalar(k)
    )
    experts = b.sub(count - 1, experts) if last_wins else experts
    if node.flag("use_sparse_mixer"):
        if k != 2:
            raise InvalidModelError(f"k is {k}, and the sparse mixer needs 2")
        return Routes(experts, _sparse_shares(b, logits, best, experts))
    if normalizes:
        return Routes(experts, b.emit(Softmax(1), best))
    return Routes(experts, b.emit(TakeAlong(1), b.emit(Softmax(1), logits), experts))


def _sparse_shares(b: Builder, logits: Value, best: Value, experts: Value) -> Value:
    """Phi-3.5's: a softmax over the near rivals of each choice, of which the first is not one."""
    logits, best = b.unsqueeze(logits, 1), b.unsqueeze(best, 2)
    margin = b.mul(b.max(b.abs(logits), best), 2 * _JITTER)
    first = b.eq(b.iota(logits.shape[2]), b.unsqueeze(b.slice(experts, 1, 0, 1), 2))
    out = b.or_(b.gt(b.sub(best, logits), margin), b.and_(first, b.eq(b.positions(2, 0, 2), 1)))
    return b.div(1, b.reduce(SUM, b.exp(b.select(out, -math.inf, b.sub(logits, best))), [2]))


def given_shares(b: Builder, weights: Value, logits: Value, experts: Value) -> Value:
    require_shape(b, weights.shape, logits.shape, "router_weights")
    return b.emit(TakeAlong(1), b.widen(weights), experts)


def positive_shares(b: Builder, shares: Value, normalizes: bool) -> Value:
    """What onnxruntime's integer kernel makes of given shares."""
    if normalizes:
        total = b.reduce(SUM, shares, [1], keepdims=True)
        shares = b.select(b.eq(total, 0), 0, b.div(shares, total))
    return b.max(shares, 0)
