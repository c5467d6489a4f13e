"""Operators that compute nothing: constants, shapes and Identity."""

from __future__ import annotations

from collections.abc import Callable

from numpy.typing import ArrayLike

from ir import Builder, Value
from ir.core import dims
from ir.core.dtypes import FLOAT32, INT64, STRING, DType
from opsets import Node, translates
from opsets.errors import InvalidModelError

_CONSTANT_FORMS: dict[str, tuple[Callable[[Node, str], ArrayLike], DType | None]] = {
    "value": (Node.tensor, None),
    "sparse_value": (Node.sparse_tensor, None),
    "value_float": (Node.number, FLOAT32),
    "value_floats": (Node.numbers, FLOAT32),
    "value_int": (Node.integer, INT64),
    "value_ints": (Node.integers, INT64),
    "value_string": (Node.text, STRING),
    "value_strings": (Node.texts, STRING),
}


@translates("Constant", 1, 9, 11, 12, 13, 19, 21, 23, 24, 25)
def constant(b: Builder, node: Node) -> Value:
    given = [name for name in _CONSTANT_FORMS if node.has(name)]
    if len(given) != 1:
        raise InvalidModelError(f"it must have exactly one value attribute, and has {len(given)}")
    read, dtype = _CONSTANT_FORMS[given[0]]
    return b.constant(read(node, given[0]), dtype)


@translates("Identity", 1, 13, 14, 16, 19, 21, 23, 24, 25)
def identity(b: Builder, node: Node) -> Value:
    return node.input(0)


@translates("Shape", 1, 13, 15, 19, 21, 23, 24, 25)
def shape(b: Builder, node: Node) -> Value:
    (x,) = node.inputs
    sizes = b.shape_of(x)
    if x.type.shape is not None and not (node.has("start") or node.has("end")):
        return sizes
    (rank,) = sizes.shape
    start = node.integer("start", 0)
    end = dims.from_end(node.integer("end"), rank) if node.has("end") else rank
    first, last = (dims.clamp(axis, 0, rank) for axis in (dims.from_end(start, rank), end))
    return b.slice(sizes, 0, first, dims.maximum(last - first, 0))


@translates("Size", 1, 13, 19, 21, 23, 24, 25)
def size(b: Builder, node: Node) -> Value:
    return b.count(node.input(0))
