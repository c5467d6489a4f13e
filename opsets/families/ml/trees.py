"""TreeEnsemble, and the older classifier and regressor."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TypeVar

import numpy as np

from ir import Builder, Value
from ir.core.combiner import MAX, MIN, SUM
from ir.core.dtypes import FLOATS, INT64, Array
from opsets import Node
from opsets.errors import InvalidModelError
from opsets.families.ml.forest import MODES, Branches, Forest, Votes
from opsets.families.ml.scores import TRANSFORMS, both_classes, top_label, transformed
from opsets.families.ml.tables import (
    floats,
    integers,
    one_table,
    require_indices,
    require_length,
    translates_ml,
)

_T = TypeVar("_T")

_AGGREGATES = {"AVERAGE": None, "SUM": SUM, "MIN": MIN, "MAX": MAX}  # in the order of codes
_CODES = {mode: code for code, mode in enumerate(MODES)}
_MEMBER, _LEAF = len(MODES), -1


@translates_ml("TreeEnsemble", 5)
def tree_ensemble(b: Builder, node: Node) -> Value:
    (x,) = node.inputs
    node.ignore("nodes_hitrates")
    targets = integers(node, "leaf_targetids")
    width = _width(node, targets, "leaf_targetids")
    weights = require_length(_float_tensor(node, "leaf_weights"), "leaf_weights", targets.size)
    leaf_count, count = targets.size, integers(node, "nodes_featureids").size
    roots = leaf_count + require_indices(integers(node, "tree_roots"), "tree_roots", count)
    votes = Votes(np.arange(leaf_count), targets, weights)
    forest = Forest(roots, leaf_count, _branches(node, leaf_count, count), votes)
    scores = forest.scores(b, x, width, _coded(node, "aggregate_function", _AGGREGATES.values()))
    return b.cast(_coded(node, "post_transform", TRANSFORMS.values())(b, scores), x.dtype)


@translates_ml("TreeEnsembleRegressor", 1, 3, 5)
def tree_ensemble_regressor(b: Builder, node: Node) -> Value:
    forest = _listed_forest(node, "target")
    width = _width(node, forest.votes.targets, "target_ids")
    scores = forest.scores(b, node.input(0), width, node.choice("aggregate_function", _AGGREGATES))
    return transformed(b, node, _with_base(b, node, scores, width))


@translates_ml("TreeEnsembleClassifier", 1, 3, 5)
def tree_ensemble_classifier(b: Builder, node: Node) -> tuple[Value, Value]:
    """With two classes, exporters give votes to only one: they are the second class's score."""
    labels = one_table(node, "classlabels_int64s", "classlabels_strings")
    forest = _listed_forest(node, "class")
    voted = np.unique(require_indices(forest.votes.targets, "class_ids", labels.size))
    scores = _with_base(b, node, forest.scores(b, node.input(0), labels.size, SUM), labels.size)
    if labels.size != 2 or voted.size != 1:
        return top_label(b, labels, scores), transformed(b, node, scores)
    score = b.slice(scores, 1, int(voted[0]), 1)
    pair = both_classes(b, node, score, could_be_probability=bool(forest.votes.weights.min() >= 0))
    return top_label(b, labels, pair), transformed(b, node, scores if voted[0] else pair)


def _with_base(b: Builder, node: Node, scores: Value, width: int) -> Value:
    base = require_length(_either_width(node, "base_values"), "base_values", 0, 1, width)
    return b.add(scores, b.constant(base, scores.dtype)) if base.size else scores


def _width(node: Node, targets: Array, name: str) -> int:
    width = node.integer("n_targets", int(targets.max(initial=0)) + 1)
    if width < 1:
        raise InvalidModelError(f"attribute 'n_targets' is {width}, and must be positive")
    require_indices(targets, name, width)
    return width


def _coded(node: Node, name: str, options: Iterable[_T]) -> _T:
    choices, code = list(options), node.integer(name)
    require_indices(np.array([code]), name, len(choices))
    return choices[code]


def _float_tensor(node: Node, name: str) -> Array:
    tensor = node.tensor(name, np.empty(0, np.float32)).ravel()
    if tensor.dtype not in FLOATS:
        raise InvalidModelError(f"attribute {name!r} must hold floats")
    return tensor


def _either_width(node: Node, name: str) -> Array:
    """A list of floats, or its twin that can hold doubles."""
    listed, tensor = floats(node, name), _float_tensor(node, f"{name}_as_tensor")
    if listed.size and tensor.size:
        raise InvalidModelError(f"attributes {name!r} and '{name}_as_tensor' are both given")
    return tensor if tensor.size else listed


def _column(node: Node, name: str, count: int) -> Array:
    return require_length(integers(node, name), name, count)


def _missing_is_true(node: Node, count: int) -> Array:
    name = "nodes_missing_value_tracks_true"
    flags = require_length(integers(node, name), name, 0, count)
    return flags if flags.size else np.zeros(count, INT64)


def _branches(node: Node, leaf_count: int, count: int) -> Branches:
    """TreeEnsemble's encoding: inner nodes and leaves are in tables of their own."""

    def children(side: str) -> Array:
        name = f"nodes_{side}nodeids"
        ids, is_leaf = _column(node, name, count), _column(node, f"nodes_{side}leafs", count) != 0
        require_indices(ids[is_leaf], name, leaf_count)
        require_indices(ids[~is_leaf], name, count)
        return np.where(is_leaf, ids, ids + leaf_count)

    modes = require_length(node.tensor("nodes_modes").ravel(), "nodes_modes", count)
    if modes.dtype.kind not in "iu":
        raise InvalidModelError("attribute 'nodes_modes' must hold integers")
    is_set = require_indices(modes, "nodes_modes", _MEMBER + 1) == _MEMBER
    splits = require_length(_float_tensor(node, "nodes_splits"), "nodes_splits", count)
    branches = Branches.of_tests(
        integers(node, "nodes_featureids"),
        np.where(is_set, _CODES["BRANCH_EQ"], modes),
        np.where(is_set, 0, splits),
        _missing_is_true(node, count),
        children("true"),
        children("false"),
    )
    return branches.with_sets(_sets(node, np.flatnonzero(is_set).tolist()), leaf_count)


def _sets(node: Node, rows: list[int]) -> dict[int, Array]:
    """The members for each of these rows. NaN ends a set, and may be left off after the last."""
    values = _float_tensor(node, "membership_values").astype(float)
    sets = np.split(values, np.flatnonzero(np.isnan(values)) + 1)
    sets = [members[~np.isnan(members)] for members in sets if members.size]
    if len(sets) != len(rows):
        raise InvalidModelError(f"'membership_values' has {len(sets)} sets for {len(rows)} nodes")
    return dict(zip(rows, sets, strict=True))


def _listed_forest(node: Node, voter: str) -> Forest:
    """The older encoding: leaves are among the nodes, and a node is named by a tree and an id."""
    node.ignore("nodes_hitrates", "nodes_hitrates_as_tensor")
    trees = integers(node, "nodes_treeids")
    count = trees.size
    modes = require_length(_listed_modes(node), "nodes_modes", count)
    inner = modes != _LEAF
    leaf_count = count - int(inner.sum())
    numbers = np.argsort(np.argsort(inner, kind="stable"))  # leaves first
    names = zip(trees.tolist(), _column(node, "nodes_nodeids", count).tolist(), strict=True)
    numbering = dict(zip(names, numbers.tolist(), strict=True))
    if len(numbering) != count:
        raise InvalidModelError("two nodes of one tree have the same id")

    def numbered(name: str, trees: Array, wanted: Array | slice) -> Array:
        ids = _column(node, name, trees.size)
        names = zip(trees[wanted].tolist(), ids[wanted].tolist(), strict=True)
        try:
            return np.array([numbering[key] for key in names], INT64)
        except KeyError as error:
            tree, id = error.args[0]
            raise InvalidModelError(f"{name!r} names node {id}, which tree {tree} lacks") from None

    children = [numbered(f"nodes_{side}nodeids", trees, inner) for side in ("true", "false")]
    branches = Branches.of_tests(
        _column(node, "nodes_featureids", count)[inner],
        modes[inner],
        require_length(_either_width(node, "nodes_values"), "nodes_values", count)[inner],
        _missing_is_true(node, count)[inner],
        *children,
    )
    voters = numbered(f"{voter}_nodeids", integers(node, f"{voter}_treeids"), slice(None))
    roots = _roots(trees, numbers, children)
    return Forest(roots, leaf_count, branches, _listed_votes(node, voter, voters, leaf_count))


def _listed_modes(node: Node) -> Array:
    codes, modes = {**_CODES, "LEAF": _LEAF}, node.texts("nodes_modes", ())
    if unknown := set(modes) - codes.keys():
        raise InvalidModelError(f"'nodes_modes' holds {min(unknown)!r}, not one of {list(codes)}")
    return np.array([codes[mode] for mode in modes], INT64)


def _roots(trees: Array, numbers: Array, children: list[Array]) -> Array:
    """Of each tree, the first node that is no other's child."""
    orphan = ~np.isin(numbers, children)
    _, first = np.unique(trees[orphan], return_index=True)
    return np.asarray(numbers[orphan][first])


def _listed_votes(node: Node, voter: str, voters: Array, leaf_count: int) -> Votes:
    name = f"{voter}_weights"
    weights = require_length(_either_width(node, name), name, voters.size)
    counted = voters < leaf_count  # some exporters give inner nodes weights too
    targets = _column(node, f"{voter}_ids", voters.size)
    return Votes(voters[counted], targets[counted], weights[counted])
