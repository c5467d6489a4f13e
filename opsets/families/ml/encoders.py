"""Operators that map categories to other values, and maps to and from tensors."""

from __future__ import annotations

import numpy as np

from ir import Builder, MapType, Value
from ir.core import dtypes
from ir.core.dtypes import FLOAT32, FLOATS, INT32, INT64, STRING, Array, DType
from ir.ops.lookup import Lookup
from ir.ops.maps import MapEntries, ZipMaps
from ir.ops.text_casts import FormatNumber, ParseNumber
from opsets import Node
from opsets.errors import InvalidModelError
from opsets.families.ml.tables import (
    as_rows,
    one_table,
    pick,
    positions_in,
    require_length,
    table,
    translates_ml,
)

_KINDS = ("strings", "int64s", "floats", "tensor")


@translates_ml("CategoryMapper", 1)
def category_mapper(b: Builder, node: Node) -> Value:
    strings = table(node, "cats_strings")
    numbers = require_length(table(node, "cats_int64s"), "cats_int64s", strings.size)
    return _map_either_way(b, node, strings, numbers)


@translates_ml("LabelEncoder", 1)
def label_encoder_1(b: Builder, node: Node) -> Value:
    strings = table(node, "classes_strings")
    return _map_either_way(b, node, strings, np.arange(strings.size, dtype=INT64))


@translates_ml("LabelEncoder", 2)
def label_encoder_2(b: Builder, node: Node) -> Value:
    """Floats are compared bit for bit, and the first of two equal keys counts."""
    (x,), (keys, values) = node.inputs, _keys_and_values(node)
    if keys.dtype == x.dtype == FLOAT32:
        keys, x = keys.view(INT32), b.bitcast(x, INT32)
    return _encode(b, node, keys[::-1], values[::-1], x)


@translates_ml("LabelEncoder", 4)
def label_encoder_4(b: Builder, node: Node) -> Value:
    return _encode(b, node, *_keys_and_values(node), node.inputs[0])


def _map_either_way(b: Builder, node: Node, strings: Array, numbers: Array) -> Value:
    (x,) = node.inputs
    keys, values = (strings, numbers) if x.dtype == STRING else (numbers, strings)
    return _encode(b, node, keys, values, x)


def _keys_and_values(node: Node) -> tuple[Array, Array]:
    keys, values = (one_table(node, *(f"{of}_{k}" for k in _KINDS)) for of in ("keys", "values"))
    return keys, require_length(values, "values_*", keys.size)


def _encode(b: Builder, node: Node, keys: Array, values: Array, x: Value) -> Value:
    return pick(b, b.constant(values), _default(node, values.dtype), positions_in(b, keys, x))


def _default(node: Node, dtype: DType) -> Array:
    text, whole = node.text("default_string"), node.integer("default_int64")
    real, tensor = node.number("default_float", -0.0), table(node, "default_tensor")
    if tensor.size == 0:
        return np.array(text if dtype == STRING else real if dtype in FLOATS else whole).astype(
            dtype
        )
    if tensor.dtype != dtype:
        raise InvalidModelError(
            f"'default_tensor' must be {dtypes.onnx_name(dtype)}, like the values"
        )
    return require_length(tensor, "default_tensor", 1)


@translates_ml("OneHotEncoder", 1)
def one_hot_encoder(b: Builder, node: Node) -> Value:
    (x,) = node.inputs
    categories = one_table(node, "cats_int64s", "cats_strings")
    positions = positions_in(b, categories, x if x.dtype == STRING else b.cast(x, INT64))
    if not node.flag("zeros"):
        b.check(b.ge(positions, 0), "an element is in no category, and 'zeros' is 0")
    column = b.reshape(positions, b.concat([b.shape_of(x), b.vector([1])], 0))
    return b.cast(b.eq(column, b.iota(categories.size)), FLOAT32)


@translates_ml("ZipMap", 1)
def zip_map(b: Builder, node: Node) -> Value:
    keys = one_table(node, "classlabels_int64s", "classlabels_strings")
    return b.emit(ZipMaps(), b.constant(keys), as_rows(b, node.inputs[0], keys.size))


@translates_ml("DictVectorizer", 1)
def dict_vectorizer(b: Builder, node: Node) -> Value:
    """The result is one row. Keys outside the vocabulary are dropped."""
    keys, items = _entries(b, node)
    vocabulary = one_table(node, "int64_vocabulary", "string_vocabulary")
    if vocabulary.dtype != keys.dtype:
        raise InvalidModelError(f"the vocabulary does not fit the keys of {node.inputs[0].type}")
    positions = b.emit(Lookup(), keys, b.constant(vocabulary[None]))
    return pick(b, items, "" if items.dtype == STRING else 0, positions)


@translates_ml("CastMap", 1)
def cast_map(b: Builder, node: Node) -> Value:
    """The result is one row."""
    keys, items = _entries(b, node)
    dtype = node.choice("cast_to", {"TO_FLOAT": FLOAT32, "TO_STRING": STRING, "TO_INT64": INT64})
    if (items.dtype == STRING) == (dtype == STRING):
        items = b.cast(items, dtype)
    else:
        items = b.emit(FormatNumber() if dtype == STRING else ParseNumber(dtype), items)
    length = node.integer("max_map")
    if node.choice("map_form", {"DENSE": True, "SPARSE": False}):
        return b.unsqueeze(items, 0)
    if length < 1:
        raise InvalidModelError(f"attribute 'max_map' is {length}, and must be positive")
    b.check(b.and_(b.ge(keys, 0), b.lt(keys, length)), f"the keys must be in [0, {length})")
    positions = b.emit(Lookup(), keys, b.positions(length, 1, 2))
    return pick(b, items, "0" if dtype == STRING else 0, positions)


def _entries(b: Builder, node: Node) -> tuple[Value, ...]:
    (mapping,) = node.inputs
    key = mapping.type.key if isinstance(mapping.type, MapType) else INT64
    return b.apply(MapEntries(key, mapping.dtype), mapping)
