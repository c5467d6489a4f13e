"""Primitives that turn maps into tensors, and tensors into maps."""

from __future__ import annotations

from typing import Any

import numpy as np
from attrs import frozen

from ir.core import dims
from ir.core.dtypes import INDICES, STRING, Array, DType
from ir.core.emitter import Emitter
from ir.core.errors import EvaluationError, TypingError
from ir.core.graph import Value
from ir.core.op import Op
from ir.core.types import VARYING, MapType, SequenceType, TensorType, Type
from ir.ops.rules import common_dtype, require_rank


@frozen
class MapEntries(Op):
    """A map of scalars as two vectors: its keys in ascending order, and their values.

    ``key`` and ``item`` are their dtypes.
    """

    key: DType
    item: DType

    def infer(self, b: Emitter, mapping: Value) -> tuple[Type, Type]:
        match mapping.type:
            case MapType(TensorType(self.item), self.key):
                return TensorType(self.key, [VARYING]), TensorType(self.item, [VARYING])
        raise TypingError(f"{mapping.type} is not a map of the stated dtypes")

    def evaluate(self, mapping: dict[Any, Array]) -> tuple[Array, Array]:
        keys = sorted(mapping)
        for key in keys:
            if mapping[key].size != 1:
                raise EvaluationError(f"the value for the key {key!r} is not a scalar")
        items = [mapping[key].item() for key in keys]
        return np.array(keys, self.key), np.array(items, self.item)


class ZipMaps(Op):
    """A sequence with a map for each row of a matrix, from a vector of keys to the row's items."""

    def infer(self, b: Emitter, keys: Value, rows: Value) -> Type:
        require_rank(keys, "the table of keys", 1, 1)
        require_rank(rows, "the table of values", 2, 2)
        reason = f"{rows.type} must have a column for each of {keys.shape[0]} keys"
        b.require(dims.equal(keys.shape[0], rows.shape[1]), reason)
        mapping = MapType(TensorType(rows.dtype, ()), common_dtype(keys, among=(*INDICES, STRING)))
        return SequenceType(mapping, rows.shape[0])

    def evaluate(self, keys: Array, rows: Array) -> list[dict[Any, Array]]:
        columns = list(enumerate(keys.tolist()))
        return [{key: row[column, ...] for column, key in columns} for row in rows]
