"""Patterns for what is computed along some axes of a tensor, and then meets it again."""

from __future__ import annotations

import math

import ml_dtypes

from ir import ops
from ir.core import dims
from ir.core.combiner import SUM
from ir.core.graph import Value
from ir.ops.rules import with_rank
from ir.passes.patterns import (
    Any,
    Broadcast,
    Cast,
    Match,
    Mean,
    Number,
    Pattern,
    Reduce,
    Reshape,
    either,
    product,
)


def reduced_axes(found: Match) -> tuple[int, ...] | None:
    """The axes of the match's reductions, if they all have the same."""
    axes = {node.op.axes for node in found.nodes if isinstance(node.op, ops.Reduce | ops.Mean)}
    return axes.pop() if len(axes) == 1 else None


def reshaped(pattern: Pattern) -> Pattern:
    return pattern | Reshape(pattern)


def beside(x: Pattern, statistic: Pattern) -> Pattern:
    """A statistic of ``x``, laid out so that each of its elements meets those it came from."""

    def lines_up(found: Match) -> bool:
        axes, full, shape = reduced_axes(found), found[x].shape, found[kept].shape
        wanted = tuple(1 if axis in (axes or ()) else size for axis, size in enumerate(full))
        return (
            bool(axes) and len(shape) <= len(full) and tuple(with_rank(shape, len(full))) == wanted
        )

    kept = either(statistic, Reshape(statistic), where=lines_up)
    spread = Broadcast(kept)
    return kept | either(spread, where=lambda found: found[spread].shape == found[x].shape)


def mean(x: Pattern) -> Pattern:
    """The mean, or a sum over the count, in any shape."""
    total, share, count = Reduce(x, combiner=SUM), Number(), Any()

    def terms(found: Match) -> dims.Size:
        node = found[total].producer
        axes = node.op.axes if isinstance(node.op, ops.Reduce) else None
        return dims.product(node.inputs[0].shape[axis] for axis in axes or ())

    def is_share(found: Match) -> bool:
        n, rounding = terms(found), float(ml_dtypes.finfo(found[total].dtype).eps)
        return isinstance(n, int) and math.isclose(found.number(share) * n, 1, rel_tol=rounding)

    return reshaped(
        either(
            product(Mean(x), 1),
            either(reshaped(total) * share, where=is_share),
            either(reshaped(total) / Cast(count), where=lambda f: _is_size(f[count], terms(f))),
        )
    )


def _is_size(value: Value, size: dims.Size) -> bool:
    op = value.producer.op
    return isinstance(op, ops.Sizes) and tuple(op.formulas) == (size,)
