import operator

import numpy as np
import pytest
from onnx.numpy_helper import from_array

import frontend
import ir
from tests.support import Fed, check, every_version, node_model, run

ML = "ai.onnx.ml"
TESTS = {
    "BRANCH_LEQ": operator.le,
    "BRANCH_LT": operator.lt,
    "BRANCH_GTE": operator.ge,
    "BRANCH_GT": operator.gt,
    "BRANCH_EQ": operator.eq,
    "BRANCH_NEQ": operator.ne,
}
X = np.float32([[0], [1], [2], [np.nan]])


def stump(voter, ids=(0, 0), weights=(10.0, 20.0), **changes):
    """One test, against 1, in the older encoding. The root is not listed first."""
    return {
        "domain": ML,
        "nodes_treeids": [4, 4, 4],
        "nodes_nodeids": [1, 0, 2],
        "nodes_featureids": [0, 0, 0],
        "nodes_modes": ["LEAF", "BRANCH_LEQ", "LEAF"],
        "nodes_values": [0.0, 1.0, 0.0],
        "nodes_truenodeids": [0, 1, 0],
        "nodes_falsenodeids": [0, 2, 0],
        f"{voter}_treeids": [4, 4],
        f"{voter}_nodeids": [1, 2],
        f"{voter}_ids": ids,
        f"{voter}_weights": weights,
    } | changes


def stumps(modes, splits, weights, targets=None, dtype=np.float32, **changes):
    """Trees of one test each, in TreeEnsemble's encoding."""
    count = len(modes)
    return {
        "domain": ML,
        "tree_roots": range(count),
        "nodes_featureids": [0] * count,
        "nodes_modes": from_array(np.uint8(modes)),
        "nodes_splits": from_array(np.array(splits, dtype)),
        "nodes_truenodeids": range(0, 2 * count, 2),
        "nodes_falsenodeids": range(1, 2 * count, 2),
        "nodes_trueleafs": [1] * count,
        "nodes_falseleafs": [1] * count,
        "leaf_targetids": targets or [0] * 2 * count,
        "leaf_weights": from_array(np.array(weights, dtype)),
    } | changes


@pytest.mark.parametrize("mode", TESTS)
@pytest.mark.parametrize("missing", [0, 1])
def test_modes_and_missing_values(mode, missing):
    expected = np.where(np.where(np.isnan(X), missing, TESTS[mode](X, 1)), 10, 20).astype("f")
    older = stump("target", nodes_modes=["LEAF", mode, "LEAF"])
    check(
        "TreeEnsembleRegressor",
        3,
        [X],
        expected,
        nodes_missing_value_tracks_true=[0, missing, 0],
        **older,
    )
    newer = stumps([list(TESTS).index(mode)], [1], [10, 20])
    check("TreeEnsemble", 5, [X], expected, nodes_missing_value_tracks_true=[missing], **newer)


@every_version("TreeEnsembleRegressor", domain=ML)
def test_regressor(version):
    attributes = stump("target", ids=[0, 2], n_targets=3, base_values=[1.0, 2.0, 3.0])
    expected = np.float32([[11, 2, 3], [1, 2, 23]])
    for x, rows in [(X[1:3], expected), (X[:0], expected[:0])]:
        check("TreeEnsembleRegressor", version, [Fed(x, ("N", 1))], rows, **attributes)
    check("TreeEnsembleRegressor", version, [X[2]], expected[1:], **attributes)


@pytest.mark.parametrize(
    ("x", "threshold"),
    [
        (np.float32([0.099999994, 0.1]), 0.1),
        (np.float32([0.7, 0.70000005]), 0.7),
        (np.float32([3e38, np.inf]), 1e300),
        (np.float64([0.1, 0.1 + 1e-16]), 0.1),
        (np.int64([2**60, 2**60 + 1]), 2.0**60),
        (np.int32([-2, -1]), -1.5),
        (np.int32([1, 2]), 1.5),
    ],
)
def test_thresholds_are_compared_exactly(x, threshold):
    values = from_array(np.float64([0, threshold, 0]))
    attributes = stump("target", nodes_values=None, nodes_values_as_tensor=values)
    graph = check("TreeEnsembleRegressor", 3, [x[:, None]], np.float32([[10], [20]]), **attributes)
    assert x.dtype == float or "double" not in str(graph)


@pytest.mark.parametrize(("threshold", "score"), [(1e30, 10), (-1e30, 20), (np.nan, 20)])
def test_thresholds_beyond_the_integers(threshold, score):
    attributes = stump("target", nodes_values=[0.0, threshold, 0.0])
    x = np.int64([[-(2**63)], [2**63 - 1]])
    check("TreeEnsembleRegressor", 3, [x], np.float32([[score], [score]]), **attributes)


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        (0, [[-2, 0], [2, 1]]),
        (1, [[-4, 0], [4, 2]]),
        (2, [[-3, 0], [4, 2]]),
        (3, [[-1, 0], [4, 2]]),
    ],
)
@pytest.mark.parametrize("dtype", [np.float16, np.float64])
def test_aggregates(code, expected, dtype):
    attributes = stumps([0, 0], [0, 0], [-1, 2, -3, 4], [0, 1, 0, 0], dtype, n_targets=2)
    x = X[:2].astype(dtype)
    check("TreeEnsemble", 5, [x], np.array(expected, dtype), aggregate_function=code, **attributes)


def test_membership():
    sets = from_array(np.float32([9, 1, 5, 3, 7, np.nan, np.nan, 2, np.nan]))
    attributes = stumps([6, 6, 6], [np.nan] * 3, [1, 0, 10, 0, 100, 0], membership_values=sets)
    x = np.float32([*range(11), np.nan])[:, None]
    expected = np.float32([0, 1, 100, 1, 0, 1, 0, 1, 0, 1, 0, 10])[:, None]
    check("TreeEnsemble", 5, [x], expected, nodes_missing_value_tracks_true=[0, 1, 0], **attributes)


def test_a_deep_tree_decomposes_into_a_loop():
    def chain(depth):
        return stumps([0] * depth, range(depth), range(2 * depth)) | {
            "tree_roots": [0],
            "nodes_falsenodeids": [*range(1, depth), 2 * depth - 1],
            "nodes_falseleafs": [0] * (depth - 1) + [1],
        }

    x = np.tile(np.float32([[0], [4], [9], [99]]), (5000, 1))
    expected = np.tile(np.float32([[0], [8], [18], [21]]), (5000, 1))
    small = check("TreeEnsemble", 5, [x], expected, **chain(11))
    large = frontend.convert(node_model("TreeEnsemble", 5, [x], **chain(300))[0])
    assert len(list(ir.decompose(large).walk())) <= len(list(ir.decompose(small).walk())) + 2


@every_version("TreeEnsembleClassifier", domain=ML)
@pytest.mark.parametrize(
    ("changes", "scores"),
    [
        ({"weights": [0.5, 0.7]}, [[0.5, 0.5], [0.3, 0.7]]),
        ({"weights": [-0.2, 0.3], "base_values": [0.1]}, [[0.1, -0.1], [-0.4, 0.4]]),
        ({"weights": [0.0, np.log(1.5)], "post_transform": "LOGISTIC"}, [[0.5, 0.5], [0.4, 0.6]]),
        ({"weights": [0.2, 0.7], "ids": [1, 1]}, [[0, 0.2], [0, 0.7]]),
        ({"weights": [0.2, 0.3], "ids": [0, 1]}, [[0.2, 0], [0, 0.3]]),
    ],
)
def test_two_classes(version, changes, scores):
    attributes = stump("class", classlabels_int64s=[5, 7], **changes)
    expected = np.int64([5, 7]), np.float32(scores)
    check("TreeEnsembleClassifier", version, [X[1:3]], expected, **attributes)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"nodes_truenodeids": [0, 0, 0]}, "cycle"),
        ({"nodes_truenodeids": [0, 9, 0]}, "node 9, which tree 4 lacks"),
        ({"nodes_nodeids": [1, 0, 1]}, "same id"),
        ({"nodes_featureids": [0, 1, 0]}, "at least 2 features"),
        ({"nodes_featureids": [0, -1, 0]}, "negative"),
        ({"nodes_values": [1.0]}, "'nodes_values' has 1 items, not 3"),
        ({"nodes_modes": ["LEAF", "BRANCH", "LEAF"]}, "'BRANCH'"),
        ({"ids": [0, 1], "n_targets": 1}, "'target_ids' holds 1"),
        ({"base_values": [1.0, 2.0]}, "'base_values' has 2 items"),
    ],
)
def test_invalid_trees(changes, message):
    with pytest.raises(frontend.InvalidModelError, match=message):
        run("TreeEnsembleRegressor", 3, [X], **stump("target", **changes))
