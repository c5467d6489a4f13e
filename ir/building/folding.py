"""Running an op while the graph is built, where its operands are constant and that is cheap."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ir.core import kernels
from ir.core.dtypes import Array
from ir.core.errors import EvaluationError
from ir.core.graph import Value
from ir.core.mapped import is_mapped
from ir.core.op import Op
from ir.core.types import TensorType, Type

SMALL = 1024
"""A tensor of this many elements costs nothing to make, read or keep."""


def fold(op: Op, operands: Sequence[Value], types: Sequence[Type]) -> Sequence[Array] | None:
    """The results, unless they would outgrow the operands or a large mapped weight be read."""
    arrays = [array for operand in operands if (array := operand.constant) is not None]
    if len(arrays) != len(operands) or not op.pure or op.subgraphs or not op.defines("evaluate"):
        return None
    if any(array.size > SMALL and is_mapped(array) for array in arrays):
        return None
    budget = SMALL if op.expands else max(SMALL, sum(array.size for array in arrays))
    if not all(isinstance(t, TensorType) and (t.static_size or 0) <= budget for t in types):
        return None
    try:
        with np.errstate(all="ignore"):
            results = kernels.bind(op, [operand.type for operand in operands], types)(*arrays)
    except (EvaluationError, ArithmeticError, LookupError, ValueError):
        return None  # it is a fault only if the node is ever run
    return results if all(result.size <= budget for result in results) else None
