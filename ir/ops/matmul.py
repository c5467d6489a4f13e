"""The matrix product."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from ir import dims
from ir.dims import Size
from ir.dtypes import NUMBERS, Array
from ir.ops.base import Op
from ir.ops.rules import broadcast_shapes, common_dtype, element_count, require_rank
from ir.types import TensorType, Type

if TYPE_CHECKING:
    from ir.building.emitter import Emitter
    from ir.graph import Value


class Matmul(Op):
    """``[..., m, k]`` times ``[..., k, n]``; the leading axes broadcast. Integers are exact."""

    widens = True

    def infer(self, b: Emitter, x: Value, y: Value) -> Type:
        for operand in (x, y):
            require_rank(operand, "a factor", 2)
        reason = f"the columns of {x.type} must match the rows of {y.type}"
        b.require(dims.equal(x.shape[-1], y.shape[-2]), reason)
        stack = broadcast_shapes(b, x.shape[:-2], y.shape[:-2]) or ()
        return TensorType(common_dtype(x, y, among=NUMBERS), (*stack, x.shape[-2], y.shape[-1]))

    def evaluate(self, x: Array, y: Array) -> Any:
        return np.matmul(x, y)

    def flops(self, operands: Sequence[Value], results: Sequence[Value]) -> Size:
        return 2 * element_count(results[0]) * operands[0].shape[-1]
