"""Linear models."""

from __future__ import annotations

from ir import Builder, Value
from opsets import Node
from opsets.families.ml.scores import both_classes, label_by_sign, top_label, transformed
from opsets.families.ml.tables import (
    affine,
    floats,
    matrix,
    one_table,
    require_length,
    translates_ml,
)


@translates_ml("LinearRegressor", 1)
def linear_regressor(b: Builder, node: Node) -> Value:
    return transformed(b, node, _scores(b, node, node.integer("targets")))


@translates_ml("LinearClassifier", 1)
def linear_classifier(b: Builder, node: Node) -> tuple[Value, Value]:
    """Two classes may share one row of coefficients."""
    node.ignore("multi_class")  # how the model was trained; post_transform says how to read it
    (x,) = node.inputs
    labels = one_table(node, "classlabels_ints", "classlabels_strings")
    width = x.type.shape[-1] if x.type.shape else None
    one_row = floats(node, "intercepts").size == 1 or floats(node, "coefficients").size == width
    if labels.size > 2 or not one_row:
        scores = _scores(b, node, labels.size)
        return top_label(b, labels, scores), transformed(b, node, scores)
    score = _scores(b, node, 1)
    scores = both_classes(b, node, score, could_be_probability=True) if labels.size == 2 else score
    return label_by_sign(b, labels, score), transformed(b, node, scores)


def _scores(b: Builder, node: Node, count: int) -> Value:
    weights = matrix(node, "coefficients", count)
    intercepts = require_length(floats(node, "intercepts"), "intercepts", 0, count)
    return affine(b, node.inputs[0], weights, intercepts if intercepts.size else 0)
