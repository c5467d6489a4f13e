"""Ensembles of decision trees."""

from __future__ import annotations

from collections import defaultdict
from typing import Any

import numpy as np

from frontend.export.emitter import ML
from frontend.export.table import need, spells
from frontend.export.writer import Writer
from ir import Value
from ir.core.combiner import SUM
from ir.core.dtypes import FLOAT32
from ir.ops import TreeEnsemble
from ir.ops.trees import EQUAL, GREATER, LESS

_MODES = {
    (True, True, True): "BRANCH_LEQ",
    (True, True, False): "BRANCH_LEQ",
    (True, False, False): "BRANCH_LT",
    (False, True, False): "BRANCH_EQ",
}
"""By whether less, equal and greater pass. All three pass a threshold of infinity."""


@spells(TreeEnsemble)
def tree_ensemble(w: Writer, op: TreeEnsemble, x: Value, *tables: Value) -> Value:
    """ONNX's nodes have two children and one parent; other forests are decomposed."""
    need(op.combiner is SUM and x.dtype == tables[-1].dtype == FLOAT32)
    need(all(table.constant is not None for table in tables))
    roots, features, thresholds, children, targets, weights = (
        np.asarray(table.constant).tolist() for table in tables
    )
    lists: defaultdict[str, list[Any]] = defaultdict(list)

    def add(prefix: str, **entries: Any) -> None:
        for key, entry in entries.items():
            lists[f"{prefix}_{key}"].append(entry)

    seen = set()
    for tree, root in enumerate(roots):
        queue = [root]
        for number, node in enumerate(queue):
            add("nodes", treeids=tree, nodeids=number, featureids=features[node])
            if node < len(targets):
                add("nodes", modes="LEAF", values=0.0, missing_value_tracks_true=0)
                add("nodes", truenodeids=0, falsenodeids=0)
                for target, weight in zip(targets[node], weights[node], strict=True):
                    if target < op.width:
                        add("target", treeids=tree, nodeids=number, ids=target, weights=weight)
                continue
            ways = children[node]
            need(node not in seen and len(set(ways)) <= 2)
            seen.add(node)
            yes = ways[EQUAL] if ways[LESS] == ways[GREATER] else ways[LESS]
            less, equal, greater, missing = (way == yes for way in ways)
            add("nodes", modes=_MODES[less, equal, greater], missing_value_tracks_true=int(missing))
            add("nodes", values=np.inf if greater else thresholds[node])
            add("nodes", truenodeids=len(queue), falsenodeids=len(queue) + 1)
            queue += [yes, next((way for way in ways if way != yes), yes)]
    need("target_ids" in lists)
    return w.step("TreeEnsembleRegressor", [x], [FLOAT32], {"n_targets": op.width, **lists}, ML)[0]
