"""The arithmetic of a cell, so that its equations serve both the kernel and the decomposition."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import accumulate
from typing import Any, TypeAlias

import numpy as np

from ir.core.dtypes import Array
from ir.core.emitter import Emitter
from ir.core.op import Op


class OnArrays:
    """Those of a builder's shorthands that cells use, carried out at once in NumPy."""

    add: Any = np.add
    sub: Any = np.subtract
    mul: Any = np.multiply
    div: Any = np.divide
    matmul: Any = np.matmul
    abs: Any = np.abs
    tanh: Any = np.tanh
    ge: Any = np.greater_equal
    select: Any = staticmethod(np.where)
    clamp: Any = staticmethod(np.clip)

    def emit(self, op: Op, x: Array) -> Any:
        return op.evaluate(x)

    def split(self, x: Any, axis: int, sizes: Sequence[Any]) -> list[Any]:
        """Only the last axis is ever split."""
        ends = accumulate(sizes)
        return [x[..., end - size : end] for size, end in zip(sizes, ends, strict=True)]


Algebra: TypeAlias = "Emitter | OnArrays"
