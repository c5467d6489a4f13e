"""Decision trees as ONNX describes them, and their lowering to the IR's three-way tables."""

from __future__ import annotations

import numpy as np
from attrs import evolve, frozen

from ir import Builder, Value
from ir.core import dims, dtypes
from ir.core.combiner import SUM, Combiner
from ir.core.dtypes import FLOAT64, INT64, Array, DType
from ir.ops.trees import EQUAL, GREATER, LESS, MISSING, OUTCOMES, TreeEnsemble
from opsets.errors import InvalidModelError
from opsets.families.ml.tables import as_rows, float_type

MODES = {
    "BRANCH_LEQ": (True, True, False),
    "BRANCH_LT": (True, False, False),
    "BRANCH_GTE": (False, True, True),
    "BRANCH_GT": (False, False, True),
    "BRANCH_EQ": (False, True, False),
    "BRANCH_NEQ": (True, False, True),
}
"""Whether each test holds of a value below, at and above the threshold; in the order of codes."""

_NEQ = list(MODES).index("BRANCH_NEQ")


@frozen(eq=False)
class Branches:
    """A row for each inner node. In ``children``, leaves are numbered first, then these rows."""

    features: Array
    thresholds: Array
    children: Array

    @staticmethod
    def of_tests(
        features: Array, modes: Array, thresholds: Array, missing: Array, yes: Array, no: Array
    ) -> Branches:
        """From nodes with two children. ``missing`` says whether NaN passes the test."""
        holds = np.array(list(MODES.values()))[modes]
        unordered = np.isnan(thresholds)
        holds[unordered] = (modes[unordered] == _NEQ)[:, None]
        children = np.where(np.column_stack([holds, missing != 0]), yes[:, None], no[:, None])
        return Branches(features, np.where(unordered, 0, thresholds).astype(FLOAT64), children)

    def for_dtype(self, dtype: DType) -> Branches:
        """The same decisions from thresholds of the input's dtype, however those must round."""
        if dtype in dtypes.INTEGERS:
            least, greatest = dtypes.finite_range(dtype)
            too_large = self.thresholds >= float(greatest + 1)
            rounded = np.where(too_large, 0, np.maximum(self.thresholds, least)).astype(dtype)
            too_low, too_high = too_large | (rounded < self.thresholds), rounded > self.thresholds
            rounded[too_large], too_high[too_large] = greatest, False
        else:
            with np.errstate(over="ignore"):
                rounded = self.thresholds.astype(dtype)
            too_low, too_high = rounded < self.thresholds, rounded > self.thresholds
        children = self.children.copy()
        children[too_low, EQUAL] = children[too_low, LESS]
        children[too_high, EQUAL] = children[too_high, GREATER]
        return Branches(self.features, rounded, children)

    def with_sets(self, sets: dict[int, Array], leaf_count: int) -> Branches:
        """Turn these rows, which test for equality, into binary searches of a set's members."""
        added: list[tuple[int, float, list[int]]] = []

        def search(row: int, members: Array) -> int:
            if members.size == 0:
                return int(self.children[row, LESS])
            middle = members.size // 2
            below, above = search(row, members[:middle]), search(row, members[middle + 1 :])
            children = [below, self.children[row, EQUAL], above, self.children[row, MISSING]]
            added.append((self.features[row], members[middle], children))
            return leaf_count + len(self.features) + len(added) - 1

        children = self.children.copy()
        for row, members in sets.items():
            children[row, :MISSING] = search(row, np.unique(members))
        if not added:
            return evolve(self, children=children)
        columns = zip(
            (self.features, self.thresholds, children), zip(*added, strict=True), strict=True
        )
        return Branches(*(np.concatenate([old, new]) for old, new in columns))


@frozen(eq=False)
class Votes:
    """Each vote is a leaf's weight for a target."""

    leaves: Array
    targets: Array
    weights: Array

    def by_leaf(self, leaf_count: int, no_target: int) -> tuple[Array, Array]:
        """The targets and the weights, with a row for each leaf."""
        order = np.argsort(self.leaves, kind="stable")
        leaves = self.leaves[order]
        slots = np.arange(leaves.size) - np.searchsorted(leaves, leaves)
        shape = leaf_count, slots.max(initial=0) + 1
        targets, weights = np.full(shape, no_target, INT64), np.zeros(shape, self.weights.dtype)
        targets[leaves, slots], weights[leaves, slots] = self.targets[order], self.weights[order]
        return targets, weights


@frozen(eq=False)
class Forest:
    roots: Array
    leaf_count: int
    branches: Branches
    votes: Votes

    def scores(self, b: Builder, x: Value, width: int, combiner: Combiner | None) -> Value:
        """``[N, width]``, with 0 where no leaf votes. Without a combiner, the mean of the trees."""
        x, dtype = as_rows(b, b.widen(x)), float_type(x)
        branches = self.branches.for_dtype(x.dtype)
        if (branches.features < 0).any():
            raise InvalidModelError("attribute 'nodes_featureids' holds a negative index")
        used = int(branches.features.max(initial=-1)) + 1
        b.require(dims.at_most(used, x.shape[1]), f"{x.type} must have at least {used} features")
        loops = np.repeat(np.arange(self.leaf_count), len(OUTCOMES)).reshape(-1, len(OUTCOMES))
        targets, weights = self.votes.by_leaf(self.leaf_count, width)
        tables = [
            b.constant(self.roots, INT64),
            b.constant(np.pad(branches.features, (self.leaf_count, 0))),
            b.constant(np.pad(branches.thresholds, (self.leaf_count, 0))),
            b.constant(np.concatenate([loops, branches.children]), INT64),
            b.constant(targets),
            b.constant(weights, dtype),
        ]
        scores = b.emit(TreeEnsemble(combiner or SUM, self._depth(), width), x, *tables)
        if combiner is None:
            return b.div(scores, max(1, self.roots.size))
        if combiner is SUM:
            return scores
        return b.select(b.eq(scores, combiner.identity(dtype)), 0, scores)

    def _depth(self) -> int:
        """The longest path. Each round keeps the inner nodes that are one step further down."""
        children = self.branches.children
        deep, depth = np.arange(len(children)), 0
        while deep.size:
            reached = np.bincount(children[deep].ravel())
            deeper = np.flatnonzero(reached[self.leaf_count :])
            if deeper.size == deep.size:
                raise InvalidModelError("the nodes do not form trees: there is a cycle")
            deep, depth = deeper, depth + 1
        return depth
