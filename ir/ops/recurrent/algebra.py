"""The arithmetic of a cell, so that its equations serve both the kernel and the decomposition."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import accumulate
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from ir.dtypes import Array
from ir.ops.base import Op

if TYPE_CHECKING:
    from ir.building.emitter import Emitter


class OnArrays:
    """Those of a builder's shorthands that cells use, carried out at once in NumPy."""

    add, sub, mul, div, matmul = np.add, np.subtract, np.multiply, np.divide, np.matmul
    abs, tanh, ge = np.abs, np.tanh, np.greater_equal
    select, clamp = staticmethod(np.where), staticmethod(np.clip)

    def emit(self, op: Op, x: Array) -> Any:
        return op.evaluate(x)

    def split(self, x: Array, axis: int, sizes: Sequence[Any]) -> list[Array]:
        """Only the last axis is ever split."""
        ends = accumulate(sizes)
        return [x[..., end - size : end] for size, end in zip(sizes, ends, strict=True)]


Algebra: TypeAlias = "Emitter | OnArrays"
