"""Reading the attribute tables and the input layouts that these operators share."""

from __future__ import annotations

from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from ir import Builder, Value
from ir.core import dims, dtypes
from ir.core.dtypes import FLOAT32, FLOAT64, INT64, STRING, Array, DType
from ir.ops.lookup import Lookup
from ir.ops.rules import require_rank
from opsets import Node, translates
from opsets.errors import InvalidModelError

translates_ml = partial(translates, domain="ai.onnx.ml")


def table(node: Node, name: str) -> Array:
    """A list or tensor attribute as a vector, empty if it is absent. Its name tells its type."""
    if name.endswith("tensor"):
        return node.tensor(name, np.empty(0, FLOAT32)).ravel()
    if "string" in name:
        return np.array(node.texts(name, ()), STRING)
    return integers(node, name) if "_int" in name or "int64" in name else floats(node, name)


def integers(node: Node, name: str) -> Array:
    return np.array(node.integers(name, ()), INT64)


def floats(node: Node, name: str) -> Array:
    return np.array(node.numbers(name, ()), FLOAT32)


def one_table(node: Node, *names: str) -> Array:
    """The one of several alternative attributes that the node gives."""
    tables = {name: table(node, name) for name in names}
    given = [name for name in names if tables[name].size] or list(filter(node.has, names))
    if len(given) != 1:
        raise InvalidModelError(f"exactly one of the attributes {list(names)} must be given")
    return tables[given[0]]


def require_length(array: Array, name: str, *lengths: int) -> Array:
    if array.size not in lengths:
        allowed = " or ".join(map(str, sorted(set(lengths))))
        raise InvalidModelError(f"attribute {name!r} has {array.size} items, not {allowed}")
    return array


def require_indices(indices: Array, name: str, count: int) -> Array:
    if (outside := indices[(indices < 0) | (indices >= count)]).size:
        raise InvalidModelError(f"attribute {name!r} holds {outside[0]}, not in [0, {count})")
    return indices


def matrix(node: Node, name: str, rows: int) -> Array:
    """A list of floats, cut into that many rows."""
    items = floats(node, name)
    if rows < 1 or items.size == 0 or items.size % rows:
        raise InvalidModelError(f"attribute {name!r} has {items.size} items, for {rows} rows")
    return items.reshape(rows, -1)


def as_rows(b: Builder, x: Value, width: int | None = None) -> Value:
    """A batch ``[N, F]``; a vector is a batch of one. A known width stands in for a lost rank."""
    if x.type.shape is None and width:
        last = b.gather(b.shape_of(x), b.scalar(-1))
        b.check(b.eq(last, width), f"the input must have {width} features")
        return b.reshape(x, [b.size(b.count(x)) // width, width])
    require_rank(x, "the input", 1, 2)
    if width is not None:
        b.require(dims.equal(x.shape[-1], width), f"{x.type} must have {width} features")
    return b.unsqueeze(x, 0) if x.rank == 1 else x


def float_type(x: Value) -> DType:
    """The dtype in which a model on this input computes."""
    return FLOAT64 if x.dtype == FLOAT64 else FLOAT32


def affine(b: Builder, x: Value, weights: Array, bias: ArrayLike) -> Value:
    """A score for each row of weights."""
    x = as_rows(b, b.cast(x, float_type(x)), weights.shape[1])
    return b.add(b.matmul(x, b.constant(weights.T, x.dtype)), b.constant(bias, x.dtype))


def positions_in(b: Builder, keys: Array, x: Value) -> Value:
    """The last position of each element among the keys, or -1."""
    if keys.dtype != x.dtype:
        raise InvalidModelError(f"the keys are {dtypes.onnx_name(keys.dtype)}, not {x.type}")
    return b.emit(Lookup(), b.constant(keys), x)


def pick(b: Builder, items: Value, default: ArrayLike, positions: Value) -> Value:
    """The items at these positions, and ``default`` at position -1."""
    choices = b.concat([items, b.constant(np.array(default, items.dtype).reshape(1))], 0)
    return b.take(choices, positions, 0)
