"""The one source of randomness."""

from __future__ import annotations

from typing import Any

import numpy as np
from attrs import frozen

from ir.core import dtypes
from ir.core.dtypes import FLOAT32, FLOAT64, Array, DType
from ir.core.emitter import Emitter
from ir.core.errors import TypingError
from ir.core.graph import Value
from ir.core.op import Op
from ir.core.types import TensorType, Type
from ir.ops.batching import Batched
from ir.ops.sizes import as_shape, checked_sizes


@frozen
class RandomUniform(Op):
    """A tensor of ``shape``, drawn evenly from [0, 1). ``dtype`` is float or double.

    With a ``seed``, which is below ``2 ** 32``, the draws are the same in every run, though not on
    every trip of a loop. With None they differ in each run. The generator is the backend's choice.
    """

    size_operands = (0,)
    pure = False

    dtype: DType = FLOAT32
    seed: int | None = None

    def infer(self, b: Emitter, shape: Value) -> Type:
        if self.dtype not in (FLOAT32, FLOAT64):
            raise TypingError(f"draws are float or double, not {dtypes.onnx_name(self.dtype)}")
        known = shape.tensor.static_size is not None
        return TensorType(self.dtype, checked_sizes(b, b.sizes(shape)) if known else None)

    def evaluate(self, shape: Array, trips: tuple[int, ...] = ()) -> Any:
        source = np.random.default_rng() if self.seed is None else _seeded(self.seed, trips)
        draws = source.uniform(size=as_shape(shape)).astype(self.dtype)
        return np.minimum(draws, 1 - np.finfo(self.dtype).epsneg)

    def batch(self, b: Emitter, shape: Batched) -> Batched | None:
        if not shape.shared:
            return None
        return Batched(b.emit(self, b.vector([shape.count, *b.sizes(shape.value)])), shape.count, 0)


def _seeded(seed: int, trips: tuple[int, ...]) -> np.random.RandomState:
    # NumPy promises that RandomState's stream will never change.
    return np.random.RandomState([seed, *trips] if any(trips) else seed)
