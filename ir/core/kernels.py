"""Calling an op's kernel: the one place where narrow floats are widened and rounded again."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np

from ir.core.dtypes import NARROW_FLOATS
from ir.core.op import Op, as_tuple
from ir.core.types import TensorType, Type

Kernel: TypeAlias = Callable[..., Sequence[Any]]


def bind(op: Op, operands: Sequence[Type], results: Sequence[Type]) -> Kernel:
    """The op's kernel for these types. Each tensor that it returns has its static dtype."""
    evaluate = op.evaluate
    if op.widens and any(operand.dtype in NARROW_FLOATS for operand in operands):
        evaluate = _in_float32(evaluate)
    wanted = [type.dtype if isinstance(type, TensorType) else None for type in results]
    if len(wanted) == 1 and (only := wanted[0]) is not None:
        return lambda *arrays: (np.asarray(evaluate(*arrays), only),)
    return lambda *arrays: [
        result if dtype is None else np.asarray(result, dtype)
        for result, dtype in zip(as_tuple(evaluate(*arrays)), wanted, strict=True)
    ]


def _in_float32(evaluate: Callable[..., Any]) -> Callable[..., Any]:
    return lambda *arrays: evaluate(
        *(array.astype(np.float32) if array.dtype in NARROW_FLOATS else array for array in arrays)
    )
