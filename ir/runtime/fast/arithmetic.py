"""Spelling ops in the arithmetic that chains are made of."""

from __future__ import annotations

import numpy as np

from ir.core.dtypes import FLOAT32
from ir.core.graph import Node, Value
from ir.core.types import TensorType
from ir.ops.elementwise import Add, Div, Mul, Sqrt, Sub
from ir.ops.layout import Reshape
from ir.ops.normalization import BatchNorm
from ir.runtime.fast.builder import PlanBuilder, is_large_float
from ir.runtime.fast.exact_erf import ExactErf


def _is_power(node: Node, times: int) -> bool:
    x, exponent = node.inputs[0], node.inputs[1].constant
    is_scalar = exponent is not None and exponent.size == 1 and exponent.item() == times
    return is_scalar and is_large_float(x) and x.type == node.outputs[0].type


def square_as_product(b: PlanBuilder, node: Node) -> Value | None:
    x = node.inputs[0]
    return b.place(Mul(), x, x, type=x.type) if _is_power(node, 2) else None


def cube_as_product(b: PlanBuilder, node: Node) -> Value | None:
    """NumPy's power of a negative number takes as long as hundreds of products."""
    x = node.inputs[0]
    if not _is_power(node, 3):
        return None
    return b.place(Mul(), b.place(Mul(), x, x, type=x.type), x, type=x.type)


def erf_by_table(b: PlanBuilder, node: Node) -> Value | None:
    (x,) = node.inputs
    return b.place(ExactErf(), x, type=x.type) if is_large_float(x) and x.dtype == FLOAT32 else None


def batch_norm_as_chain(b: PlanBuilder, node: Node) -> Value | None:
    """The definition's own steps. Folded into weights, they would overflow and cancel otherwise."""
    x, scale, bias, mean, variance = node.inputs
    assert isinstance(node.op, BatchNorm)
    if not is_large_float(x) or not all(map(b.is_fixed, node.inputs[1:])):
        return None
    epsilon = b.constant(np.array(node.op.epsilon, x.dtype))
    variance = b.place(Add(), variance, epsilon, type=variance.type)
    deviation = b.place(Sqrt(), variance, type=variance.type)
    factor = b.place(Div(), scale, deviation, type=scale.type)
    vectors = [per_channel(b, vector, x.rank) for vector in (mean, factor, bias)]
    for op, vector in zip((Sub(), Mul(), Add()), vectors, strict=True):
        x = b.place(op, x, vector, type=x.type)
    return x


def per_channel(b: PlanBuilder, vector: Value, rank: int) -> Value:
    """A vector of fixed length, shaped to broadcast along the channels of a tensor of that rank."""
    shape = (*vector.shape, *[1] * (rank - 2))
    sizes = b.constant(np.array(shape, np.int64))
    return b.place(Reshape(), vector, sizes, type=TensorType(vector.dtype, shape))
