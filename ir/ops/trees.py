"""Ensembles of decision trees, as flat tables."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from attrs import frozen

from ir.core.combiner import SUM, Combiner
from ir.core.dims import Size
from ir.core.dtypes import FLOATS, INDICES, NUMBERS, Array
from ir.core.emitter import Emitter
from ir.core.graph import Value
from ir.core.op import Composite
from ir.core.types import TensorType, Type
from ir.ops.batching import batch_first_operand
from ir.ops.control import scan
from ir.ops.rules import common_dtype, require_rank, require_shape

LESS, EQUAL, GREATER, MISSING = OUTCOMES = range(4)
"""How a feature compares with a threshold: the columns of the table of children."""

_CURSORS_AT_ONCE = 1 << 14  # few enough to stay in the cache
_STEPS_BETWEEN_SWEEPS = 4


@frozen
class TreeEnsemble(Composite):
    """Walk each row of ``x`` down each tree, and combine the leaves' votes into ``[rows, width]``.

    The operands are ``x``, the ``roots`` of the trees, three tables with a row for each node,
    and two with a row for each leaf. Leaves are the first nodes, and are their own children.

    A node compares the column that ``features`` names with its entry in ``thresholds``, and goes
    on to one of its four ``children``: for less, equal, greater and NaN. No walk has more than
    ``depth`` steps. A leaf gives its ``weights`` to the columns that its ``targets`` name; the
    target ``width`` discards a weight. A column without votes holds the combiner's identity.
    """

    widens = True

    combiner: Combiner
    depth: int
    width: int

    def infer(self, b: Emitter, x: Value, *tables: Value) -> Type:
        roots, features, thresholds, children, targets, weights = tables
        for table, rank in [(x, 2), (roots, 1), (features, 1), (targets, 2)]:
            require_rank(table, "an operand", rank, rank)
        require_shape(b, thresholds.shape, features.shape, "the table of thresholds")
        require_shape(b, children.shape, (*features.shape, len(OUTCOMES)), "the table of children")
        require_shape(b, weights.shape, targets.shape, "the table of weights")
        common_dtype(x, thresholds, among=NUMBERS)
        common_dtype(roots, features, children, targets, among=INDICES)
        return TensorType(common_dtype(weights, among=FLOATS), (x.shape[0], self.width))

    def evaluate(self, x: Array, *tables: Array) -> Array:
        roots, features, thresholds, children, targets, weights = tables
        scores = np.empty((len(x), self.width), weights.dtype)
        step = max(1, _CURSORS_AT_ONCE // max(1, roots.size))
        for start in range(0, len(x), step):
            rows = slice(start, start + step)
            leaves = self._walk(x[rows], roots, features, thresholds, children, len(targets))
            scores[rows] = self._tally(targets.take(leaves, 0), weights.take(leaves, 0))
        return scores

    def _walk(
        self, x: Array, roots: Array, features: Array, limits: Array, children: Array, leaves: int
    ) -> Array:
        """The leaf that each row reaches in each tree."""
        reached = at = np.tile(roots, len(x))
        walking = np.arange(at.size)
        row_starts = np.repeat(np.arange(len(x)) * x.shape[1], roots.size)
        cells = x.ravel()
        any_missing = (cells != cells).any()
        for step in range(1, self.depth + 1):
            value, limit = cells.take(row_starts + features.take(at)), limits.take(at)
            outcome = (value >= limit).view(np.int8) + (value > limit).view(np.int8)
            if any_missing:
                outcome[value != value] = MISSING
            at = children.take(at * len(OUTCOMES) + outcome)
            if step % _STEPS_BETWEEN_SWEEPS == 0:  # most leaves are far above the deepest
                reached[walking] = at
                unfinished = np.flatnonzero(at >= leaves)
                at, walking, row_starts = (a.take(unfinished) for a in (at, walking, row_starts))
        reached[walking] = at
        return reached.reshape(len(x), roots.size)

    def _tally(self, targets: Array, weights: Array) -> Array:
        rows, columns = len(targets), self.width + 1
        cells = (targets + columns * np.arange(rows)[:, None, None]).ravel()
        if self.combiner is SUM:
            scores: Array = np.bincount(cells, weights.ravel(), rows * columns)
        else:
            scores = np.full(rows * columns, self.combiner.identity(weights.dtype), weights.dtype)
            self.combiner.ufunc.at(scores, cells, weights.ravel())
        return scores.reshape(rows, columns)[:, :-1]

    def decompose(self, b: Emitter, x: Value, *tables: Value) -> Value:
        roots, features, thresholds, children, targets, weights = tables
        rows = x.shape[0]

        def step(b: Emitter, at: Value, _: Value) -> list[Value]:
            value = b.gather(x, b.positions(rows, 0, 2), b.gather(features, at))
            limit = b.gather(thresholds, at)
            outcome = b.select(b.eq(value, limit), EQUAL, MISSING)
            outcome = b.select(b.gt(value, limit), GREATER, outcome)
            return [b.gather(children, at, b.select(b.lt(value, limit), LESS, outcome))]

        (leaves,) = scan(b, step, [b.broadcast(roots, [rows, *roots.shape])], [b.iota(self.depth)])
        blank = b.full([rows, self.width + 1], self.combiner.identity(weights.dtype), weights.dtype)
        cells = [b.positions(rows, 0, 3), b.gather(targets, leaves)]
        scores = b.scatter(blank, cells, b.gather(weights, leaves), self.combiner)
        return b.slice(scores, 1, 0, self.width)

    def flops(self, operands: Sequence[Value], results: Sequence[Value]) -> Size:
        x, roots, *_, weights = operands
        return x.shape[0] * roots.shape[0] * (self.depth + weights.shape[1])

    batch = batch_first_operand
