"""Making a weight fit for BLAS once, where NumPy would copy it on every run."""

from __future__ import annotations

import math

import numpy as np

from ir.core import dtypes
from ir.core.dtypes import NARROW_FLOATS, Array
from ir.core.graph import Node, Value
from ir.core.op import Op
from ir.core.types import TensorType
from ir.ops.layout import Reshape, Transpose
from ir.runtime.fast.builder import PlanBuilder, is_large_float, is_small
from ir.runtime.fast.memory import Fused, empty


class PreparedWeight(Op):
    """The same numbers, aligned in memory and at least as wide as float32."""

    widens = True

    def evaluate(self, weight: Array) -> Array:
        return weight if weight.flags.aligned else np.copy(weight, "K")


def linear(x: Array, matrix: Array) -> Array:
    """One product for a whole stack of rows."""
    rows, width = math.prod(x.shape[:-1]), matrix.shape[1]
    result = empty((*x.shape[:-1], width), matrix.dtype)
    np.matmul(x.reshape(rows, x.shape[-1]), matrix, result.reshape(rows, width))
    return result


class Linear(Fused):
    """``matmul`` by a matrix, into memory that suits the chain that comes next."""

    def evaluate(self, x: Array, matrix: Array) -> Array:
        return linear(x, matrix)


def product_with_matrix(b: PlanBuilder, node: Node) -> Value | None:
    (x, matrix), (y,) = node.inputs, node.outputs
    if not is_large_float(y) or matrix.rank != 2 or not b.is_fixed(matrix):
        return None
    return b.place(Linear(), _prepared(b, x), _prepared(b, matrix), type=y.type)


def prepare(b: PlanBuilder, node: Node) -> Value | None:
    operands = [_prepared(b, operand) for operand in node.inputs]
    if operands == [*node.inputs]:
        return None
    return b.place(node.op, *operands, type=node.outputs[0].type)


def _prepared(b: PlanBuilder, value: Value) -> Value:
    if not b.is_fixed(value) or is_small(value):
        return value
    if value.dtype not in NARROW_FLOATS and not _is_misaligned(value):
        return value
    type = TensorType(dtypes.widened(value.dtype), value.shape)
    return b.kept(PreparedWeight(), value, type=type) or value


def _is_misaligned(value: Value) -> bool:
    """External data starts wherever its file puts it."""
    while isinstance(value.producer.op, Reshape | Transpose):
        value = value.producer.inputs[0]
    return value.constant is not None and not value.constant.flags.aligned
