"""What happens to a model's raw scores: the ``post_transform``, and the choice of a class."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import TypeAlias

from ir import Builder, Value
from ir.core.combiner import MAX
from ir.core.dtypes import FLOAT32, INT64, Array
from ir.ops.activations import Sigmoid
from ir.ops.softmax import Softmax
from opsets import Node

Transform: TypeAlias = Callable[[Builder, Value], Value]

_COUNTS_AS_ZERO = 1e-7
_WINITZKI = 0.147


def _unchanged(b: Builder, scores: Value) -> Value:
    return scores


def _softmax(b: Builder, scores: Value) -> Value:
    return b.emit(Softmax(1), scores)


def _logistic(b: Builder, scores: Value) -> Value:
    return b.emit(Sigmoid(), scores)


def _softmax_zero(b: Builder, scores: Value) -> Value:
    """Zeros stay zero, and the other scores share the whole."""
    zero = b.le(b.abs(scores), _COUNTS_AS_ZERO)
    return b.select(zero, 0, _softmax(b, b.select(zero, -math.inf, scores)))


def _probit(b: Builder, p: Value) -> Value:
    """By Winitzki's approximation of the inverse error function, as in onnxruntime."""
    centred = b.sub(b.add(p, p), 1)
    drop = b.neg(b.add(b.log(b.add(p, p)), b.log1p(b.neg(centred))))
    drop = b.select(b.lt(b.abs(centred), 0.5), b.neg(b.log1p(b.neg(b.mul(centred, centred)))), drop)
    half, scaled = b.sub(2 / (math.pi * _WINITZKI), b.mul(drop, 0.5)), b.div(drop, _WINITZKI)
    root = b.sqrt(b.add(b.mul(half, half), scaled))
    # Two spellings of root - half: the first does not cancel where half is positive.
    square = b.select(b.gt(half, 0), b.div(scaled, b.add(root, half)), b.sub(root, half))
    size = b.sqrt(b.add(square, square))
    return b.select(b.lt(centred, 0), b.neg(size), size)


TRANSFORMS: dict[str, Transform] = {
    "NONE": _unchanged,
    "SOFTMAX": _softmax,
    "LOGISTIC": _logistic,
    "SOFTMAX_ZERO": _softmax_zero,
    "PROBIT": _probit,
}
"""In the order of TreeEnsemble's codes."""


def transformed(b: Builder, node: Node, scores: Value) -> Value:
    """The scores as the node gives them out: always float."""
    return b.cast(node.choice("post_transform", TRANSFORMS)(b, scores), FLOAT32)


def both_classes(b: Builder, node: Node, score: Value, could_be_probability: bool) -> Value:
    """Two columns from the second class's alone, which is either a probability or a margin."""
    transform = node.choice("post_transform", TRANSFORMS)
    is_probability = transform is _probit or (transform is _unchanged and could_be_probability)
    return b.concat([b.sub(1, score) if is_probability else b.neg(score), score], 1)


def top_label(b: Builder, labels: Array, scores: Value) -> Value:
    """The first of the classes with the highest score."""
    return b.gather(b.constant(labels), b.arg_reduce(MAX, scores, 1))


def label_by_sign(b: Builder, labels: Array, score: Value) -> Value:
    """The second label where the one score is positive. Without two labels, they are 0 and 1."""
    pair = labels if labels.size == 2 else [0, 1] if labels.dtype == INT64 else ["0", "1"]
    positive = b.cast(b.gt(b.squeeze(score, 1), 0), INT64)
    return b.gather(b.constant(pair, labels.dtype), positive)
