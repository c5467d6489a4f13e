"""Spelling ops in the arithmetic that chains are made of."""

from __future__ import annotations

import numpy as np

from ir.core.graph import Node, Value
from ir.core.types import TensorType
from ir.ops.elementwise import Add, Div, Mul, Sqrt, Sub
from ir.ops.layout import Reshape
from ir.ops.normalization import BatchNorm
from ir.runtime.plan.draft import Draft, is_large_float, scalar


def whole_power(node: Node) -> int | None:
    """The exponent of a ``pow`` that squares or cubes its first operand, and keeps its shape."""
    x, exponent = node.inputs
    number = scalar(exponent)
    return int(number) if number in (2, 3) and x.type == node.outputs[0].type else None


def square_as_product(draft: Draft, node: Node) -> Value | None:
    x = node.inputs[0]
    if not is_large_float(x) or whole_power(node) != 2:
        return None
    return draft.emit(Mul(), x, x, type=x.type)


def cube_as_product(draft: Draft, node: Node) -> Value | None:
    """NumPy's power of a negative number takes as long as hundreds of products."""
    x = node.inputs[0]
    if not is_large_float(x) or whole_power(node) != 3:
        return None
    return draft.emit(Mul(), draft.emit(Mul(), x, x, type=x.type), x, type=x.type)


def batch_norm_as_chain(draft: Draft, node: Node) -> Value | None:
    """The definition's own steps. Folded into weights, they would overflow and cancel otherwise."""
    x, scale, bias, mean, variance = node.inputs
    assert isinstance(node.op, BatchNorm)
    if not is_large_float(x) or not all(map(draft.is_fixed, node.inputs[1:])):
        return None
    epsilon = draft.constant(np.array(node.op.epsilon, x.dtype))
    variance = draft.emit(Add(), variance, epsilon, type=variance.type)
    deviation = draft.emit(Sqrt(), variance, type=variance.type)
    factor = draft.emit(Div(), scale, deviation, type=scale.type)
    vectors = [per_channel(draft, vector, x.rank) for vector in (mean, factor, bias)]
    for op, vector in zip((Sub(), Mul(), Add()), vectors, strict=True):
        x = draft.emit(op, x, vector, type=x.type)
    return x


def per_channel(draft: Draft, vector: Value, rank: int) -> Value:
    """A vector of fixed length, shaped to broadcast along the channels of a tensor of that rank."""
    shape = (*vector.shape, *[1] * (rank - 2))
    sizes = draft.constant(np.array(shape, np.int64))
    return draft.emit(Reshape(), vector, sizes, type=TensorType(vector.dtype, shape))
