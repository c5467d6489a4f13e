"""Matching across casts, and taking the casts around a composite into it.

A cast that loses nothing is always passed. So is one to the dtype of the result, inside a match:
the composite rounds once, where the spelling rounded twice. Any other really rounds, and stays.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import cache, partial

import ml_dtypes
import numpy as np

from ir import ops
from ir.building.builder import Builder
from ir.building.folding import SMALL
from ir.core.dtypes import FLOAT32, FLOATS, NARROW_FLOATS, DType
from ir.core.graph import Node, Value
from ir.passes.patterns import Match, Pattern, match
from ir.passes.rewriter import rule

_RAISED = (
    *(ops.Normalize, ops.RmsNorm, ops.Softmax, ops.LogSoftmax, ops.Attention, ops.Rotary),
    *(ops.Gelu, ops.Swish, ops.HardSwish, ops.Sigmoid),
)


@cache
def holds(wide: DType, narrow: DType) -> bool:
    """Whether both are floats, and every number of ``narrow`` is one of ``wide``."""
    if not {wide, narrow} <= FLOATS or (wide.itemsize == 1 and wide != narrow):
        return False
    outer, inner = ml_dtypes.finfo(wide), ml_dtypes.finfo(narrow)
    return bool(outer.nmant >= inner.nmant and outer.maxexp >= inner.maxexp)


def is_exact_cast(node: Node) -> bool:
    return isinstance(node.op, ops.Cast) and holds(node.op.dtype, node.inputs[0].dtype)


def is_harmless_cast(node: Node, result: DType) -> bool:
    if not isinstance(node.op, ops.Cast) or node.inputs[0].dtype not in FLOATS:
        return False
    return holds(node.op.dtype, result) or is_exact_cast(node)


def unwidened(value: Value) -> Value:
    while is_exact_cast(value.producer):
        value = value.producer.inputs[0]
    return value


def find(
    node: Node,
    pattern: Pattern,
    where: Callable[[Match], object] | None = None,
    exclusive: bool = False,
) -> Match | None:
    """A match across casts. Cast to the node's dtype, its operands are what the spelling read."""
    dtype = node.outputs[0].dtype

    def fits(found: Match) -> bool:
        read = (x for n in found.nodes if not isinstance(n.op, ops.Cast) for x in n.inputs)
        operands = (x for x in map(unwidened, read) if x.producer not in found.nodes)
        tensors = (x for x in operands if x.constant is None or x.constant.size > 1)
        loses = any(x.dtype in FLOATS and not holds(dtype, x.dtype) for x in tensors)
        return not loses and bool(where is None or where(found))

    through = partial(is_harmless_cast, result=dtype)
    return match(node, pattern, where=fits, exclusive=exclusive, through=through)


def operand(b: Builder, node: Node, value: Value) -> Value:
    """An operand of a match, in the dtype of the node."""
    return b.cast(value, node.outputs[0].dtype)


@rule(ops.Cast)
def narrow(b: Builder, node: Node) -> Value | None:
    """A composite computes narrow floats in float32 itself, so the casts around it can go."""
    (wide,), dtype = node.inputs, node.outputs[0].dtype
    inner = wide.producer
    if not isinstance(inner.op, _RAISED) or wide.dtype != FLOAT32 or dtype not in NARROW_FLOATS:
        return None
    is_shared = wide.is_output or len(wide.users) > 1
    if is_shared or dtype.itemsize == 1 or not all(_fits(x, dtype) for x in inner.inputs):
        return None
    return b.emit(inner.op, *(_narrowed(b, x, dtype) for x in inner.inputs))


def _fits(value: Value, dtype: DType) -> bool:
    if (array := value.constant) is not None and array.size <= SMALL:
        with np.errstate(over="ignore"):
            return np.array_equal(array.astype(dtype).astype(array.dtype), array)
    if isinstance(value.producer.op, ops.Reshape):
        return unwidened(value.producer.inputs[0]).dtype == dtype
    return unwidened(value).dtype == dtype


def _narrowed(b: Builder, value: Value, dtype: DType) -> Value:
    if isinstance(value.producer.op, ops.Reshape):
        return b.reshape(unwidened(value.producer.inputs[0]), value.shape)
    return b.cast(unwidened(value), dtype)
