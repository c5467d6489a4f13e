"""Support vector machines."""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from ir import Builder, Value
from ir.core.combiner import SUM
from ir.core.dtypes import INT64, Array
from ir.ops.activations import Sigmoid
from ir.ops.distances import SquaredDistances
from opsets import Node
from opsets.errors import InvalidModelError
from opsets.families.ml.coupling import couple
from opsets.families.ml.scores import both_classes, top_label, transformed
from opsets.families.ml.tables import (
    affine,
    as_rows,
    float_type,
    floats,
    integers,
    matrix,
    one_table,
    require_length,
    translates_ml,
)

_LEAST_PROBABILITY = 1e-7

Kernel: TypeAlias = Callable[[Builder, Value, Value, float, float, float], Value]
"""Of the rows, the support vectors, gamma, coef0 and the degree."""


def _dot(b: Builder, x: Value, vectors: Value, *_: float) -> Value:
    return b.matmul(x, b.transpose(vectors, [1, 0]))


def _poly(b: Builder, x: Value, vectors: Value, gamma: float, coef0: float, degree: float) -> Value:
    return b.pow(b.add(b.mul(_dot(b, x, vectors), gamma), coef0), degree)


def _sigmoid(b: Builder, x: Value, vectors: Value, gamma: float, coef0: float, _: float) -> Value:
    return b.tanh(b.add(b.mul(_dot(b, x, vectors), gamma), coef0))


def _rbf(b: Builder, x: Value, vectors: Value, gamma: float, *_: float) -> Value:
    return b.exp(b.mul(b.emit(SquaredDistances(), x, vectors), -gamma))


_KERNELS: dict[str, Kernel] = {"LINEAR": _dot, "POLY": _poly, "SIGMOID": _sigmoid, "RBF": _rbf}


def _features(b: Builder, node: Node, vector_count: int) -> Value:
    """Each row's likeness to each support vector. With none, the model is linear in the input."""
    (x,) = node.inputs
    if vector_count == 0:
        node.ignore("kernel_type", "kernel_params", "support_vectors")
        return x
    vectors = matrix(node, "support_vectors", vector_count)
    parameters = require_length(floats(node, "kernel_params"), "kernel_params", 0, 3).tolist()
    x = as_rows(b, b.cast(x, float_type(x)), vectors.shape[1])
    kernel = node.choice("kernel_type", _KERNELS)
    return kernel(b, x, b.constant(vectors, x.dtype), *(parameters or [0.0] * 3))


@translates_ml("SVMRegressor", 1)
def svm_regressor(b: Builder, node: Node) -> Value:
    count, weights = node.integer("n_supports"), matrix(node, "coefficients", 1)
    features = _features(b, node, count)
    require_length(weights, "coefficients", count or weights.size)
    score = affine(b, features, weights, require_length(floats(node, "rho"), "rho", 1))
    if node.flag("one_class"):
        score = b.select(b.gt(score, 0), b.scalar(1, score.dtype), -1)
    return transformed(b, node, score)


@translates_ml("SVMClassifier", 1)
def svm_classifier(b: Builder, node: Node) -> tuple[Value, Value]:
    """Each pair of classes has a score, and a vote. The votes choose, not the probabilities."""
    labels = one_table(node, "classlabels_ints", "classlabels_strings")
    counts = integers(node, "vectors_per_class")
    if not counts.any():
        return _linear_classifier(b, node, labels)
    if labels.size < 2 or (counts < 0).any():
        raise InvalidModelError("it needs two classes or more, and no negative 'vectors_per_class'")
    require_length(counts, "vectors_per_class", labels.size)
    first, second = np.triu_indices(labels.size, 1)
    features = _features(b, node, sum(counts.tolist()))
    rho = require_length(floats(node, "rho"), "rho", first.size)
    scores = affine(b, features, _pair_weights(node, counts), rho)
    winners = b.select(b.gt(scores, 0), b.constant(first, INT64), b.constant(second, INT64))
    votes = b.reduce(SUM, b.cast(b.eq(b.unsqueeze(winners, 2), b.iota(labels.size)), INT64), [1])
    slopes = require_length(floats(node, "prob_a"), "prob_a", 0, first.size)
    offsets = require_length(floats(node, "prob_b"), "prob_b", slopes.size)
    if slopes.size:
        scores = couple(b, _pair_probabilities(b, scores, slopes, offsets), labels.size)
    elif labels.size == 2:
        scores = both_classes(b, node, scores, could_be_probability=False)
    return top_label(b, labels, votes), transformed(b, node, scores)


def _linear_classifier(b: Builder, node: Node, labels: Array) -> tuple[Value, Value]:
    node.ignore("prob_a", "prob_b")  # they belong to pairs of classes
    rho = require_length(floats(node, "rho"), "rho", 1, labels.size)
    scores = affine(b, _features(b, node, 0), matrix(node, "coefficients", labels.size), rho)
    return top_label(b, labels, scores), transformed(b, node, scores)


def _pair_weights(node: Node, counts: Array) -> Array:
    """A row for each pair. The attribute gives each vector a weight against each other class."""
    coefficients = matrix(node, "coefficients", counts.size - 1)
    require_length(coefficients, "coefficients", (counts.size - 1) * counts.sum())
    owner = np.repeat(np.arange(counts.size), counts)
    first, second = np.triu_indices(counts.size, 1)
    of_second = np.where(owner == second[:, None], coefficients[first], 0)
    return np.where(owner == first[:, None], coefficients[second - 1], of_second)


def _pair_probabilities(b: Builder, scores: Value, slopes: Array, offsets: Array) -> Value:
    """Platt's scaling: how likely the first class of each pair is to beat the second."""
    slope, offset = (b.constant(-table, scores.dtype) for table in (slopes, offsets))
    probabilities = b.emit(Sigmoid(), b.add(b.mul(scores, slope), offset))
    return b.clamp(probabilities, _LEAST_PROBABILITY, 1 - _LEAST_PROBABILITY)
