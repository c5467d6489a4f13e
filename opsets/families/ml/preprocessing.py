"""Operators that select, fill in and rescale features. Features lie along the last axis."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from ir import Builder, Value
from ir.core import dims, dtypes
from ir.core.combiner import MAX, SUM
from ir.core.dtypes import FLOAT32, FLOATS, Array
from ir.ops.rules import require_rank
from opsets import Node
from opsets.common import flat
from opsets.errors import InvalidModelError
from opsets.families.ml.tables import (
    as_rows,
    float_type,
    floats,
    integers,
    one_table,
    require_length,
    translates_ml,
)

_NORMS: dict[str, Callable[[Builder, Value], Value]] = {
    "MAX": lambda b, x: b.reduce(MAX, x, [-1], keepdims=True),
    "L1": lambda b, x: b.reduce(SUM, b.abs(x), [-1], keepdims=True),
    "L2": lambda b, x: b.sqrt(b.reduce(SUM, b.mul(x, x), [-1], keepdims=True)),
}


@translates_ml("ArrayFeatureExtractor", 1)
def array_feature_extractor(b: Builder, node: Node) -> Value:
    """The indices are flattened, and a vector gives one row."""
    x, indices = node.inputs
    require_rank(x, "the input", 1)
    b.check(b.ge(indices, 0), "the indices must not be negative")
    return b.take(b.unsqueeze(x, 0) if x.rank == 1 else x, flat(b, indices), -1)


@translates_ml("Binarizer", 1)
def binarizer(b: Builder, node: Node) -> Value:
    (x,), threshold = node.inputs, node.number("threshold")
    if x.dtype in FLOATS:
        return b.cast(b.gt(x, threshold), x.dtype)
    least, greatest = dtypes.finite_range(x.dtype)
    if least <= threshold <= greatest:
        return b.cast(b.gt(x, math.floor(threshold)), x.dtype)
    return b.full(b.shape_of(x), threshold < least, x.dtype)


@translates_ml("FeatureVectorizer", 1)
def feature_vectorizer(b: Builder, node: Node) -> Value:
    """Each input is cut, or padded with zeros, to its stated width."""
    widths = integers(node, "inputdimensions")
    require_length(widths, "inputdimensions", 0, len(node.inputs))
    if (widths < 0).any():
        raise InvalidModelError("attribute 'inputdimensions' holds a negative size")
    parts = [_flat_rows(b, b.cast(x, FLOAT32)) for x in node.inputs]
    for index, width in enumerate(widths.tolist()):
        kept = dims.minimum(parts[index].shape[1], width)
        parts[index] = b.pad(b.slice(parts[index], 1, 0, kept), [0, 0], [0, width - kept])
    return b.concat(parts, 1)


def _flat_rows(b: Builder, x: Value) -> Value:
    return b.reshape(x, [x.shape[0], dims.product(x.shape[1:])]) if x.rank > 2 else as_rows(b, x)


@translates_ml("Imputer", 1)
def imputer(b: Builder, node: Node) -> Value:
    (x,) = node.inputs
    fill = one_table(node, "imputed_value_floats", "imputed_value_int64s")
    real, whole = node.number("replaced_value_float"), node.integer("replaced_value_int64")
    if x.dtype in FLOATS and fill.dtype in FLOATS:
        absent = b.ne(x, x) if math.isnan(real) else b.eq(x, real)
    elif x.dtype not in FLOATS and np.array_equal(fill.astype(x.dtype), fill):
        absent = b.eq(b.cast(x, dtypes.INT64), whole)
    else:
        raise InvalidModelError(f"the imputed values do not fit the input, {x.type}")
    return b.select(absent, _per_feature(b, x, fill), x)


@translates_ml("Scaler", 1)
def scaler(b: Builder, node: Node) -> Value:
    x = b.cast(node.inputs[0], float_type(node.inputs[0]))
    offset, scale = floats(node, "offset"), floats(node, "scale")
    x = b.sub(x, _per_feature(b, x, offset)) if offset.size else x
    return b.cast(b.mul(x, _per_feature(b, x, scale)) if scale.size else x, FLOAT32)


@translates_ml("Normalizer", 1)
def normalizer(b: Builder, node: Node) -> Value:
    x = b.cast(node.inputs[0], float_type(node.inputs[0]))
    norm = node.choice("norm", _NORMS)(b, x)
    return b.cast(b.div(x, b.select(b.eq(norm, 0), 1, norm)), FLOAT32)


def _per_feature(b: Builder, x: Value, items: Array) -> Value:
    """One item for all features, or one for each."""
    if items.size == 1:
        return b.constant(items[0], x.dtype)
    if x.type.shape is not None:
        require_rank(x, "the input", 1)
        b.require(dims.equal(x.shape[-1], items.size), f"{x.type} must have {items.size} features")
    return b.constant(items, x.dtype)
