"""Making a weight fit for BLAS once, where NumPy would copy it on every run."""

from __future__ import annotations

import numpy as np

from ir import dtypes
from ir.dtypes import NARROW_FLOATS, Array
from ir.graph import Node, Value
from ir.ops.base import Op
from ir.ops.layout import Reshape, Transpose
from ir.plan.draft import Draft, is_small
from ir.types import TensorType


class PreparedWeight(Op):
    """The same numbers, aligned in memory and at least as wide as float32."""

    widens = True

    def evaluate(self, weight: Array) -> Array:
        return weight if weight.flags.aligned else np.copy(weight, "K")


def prepare(draft: Draft, node: Node) -> Value | None:
    operands = [_prepared(draft, operand) for operand in node.inputs]
    if operands == [*node.inputs]:
        return None
    return draft.emit(node.op, *operands, type=node.outputs[0].type)


def _prepared(draft: Draft, value: Value) -> Value:
    if not draft.is_fixed(value) or is_small(value):
        return value
    if value.dtype not in NARROW_FLOATS and not _is_misaligned(value):
        return value
    type = TensorType(dtypes.widened(value.dtype), value.shape)
    return draft.kept(PreparedWeight(), value, type=type) or value


def _is_misaligned(value: Value) -> bool:
    """External data starts wherever its file puts it."""
    while isinstance(value.producer.op, Reshape | Transpose):
        value = value.producer.inputs[0]
    return value.constant is not None and not value.constant.flags.aligned
