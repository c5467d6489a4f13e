"""Ops that turn shapes into data, and the guard that checks what types cannot."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from attrs import frozen

from ir.core import dims
from ir.core.dims import Atom, Kind, Size
from ir.core.dtypes import BOOL, INT64, Array, DType
from ir.core.emitter import Emitter
from ir.core.errors import EvaluationError, TypingError
from ir.core.graph import Value
from ir.core.op import Op
from ir.core.types import VARYING, TensorType, Type
from ir.ops.batching import Batched
from ir.ops.rules import common_dtype


@frozen
class Source:
    """Where a variable gets its number: an axis of an operand, or a flat element of one."""

    variable: Atom
    operand: int
    index: int

    @property
    def is_axis(self) -> bool:
        return self.variable.kind is Kind.SYMBOL


@frozen
class Sizes(Op):
    """A small tensor of ``shape`` and ``dtype`` that holds ``formulas``, in row-major order.

    Each of ``sources`` binds a variable to the size of an operand's axis, or to one of its
    elements. ``op.evaluate(*operands)`` does the arithmetic on any tensors that have a ``shape``.
    """

    formulas: tuple[Size, ...]
    shape: tuple[int, ...]
    dtype: DType
    sources: tuple[Source, ...]

    def infer(self, b: Emitter, *operands: Value) -> Type:
        type = TensorType(self.dtype, self.shape)
        if type.static_size != len(self.formulas) or min(self.shape, default=0) < 0:
            raise TypingError(f"{type} cannot hold {len(self.formulas)} formulas")
        bound = {source.variable for source in self.sources}
        for formula in self.formulas:
            for variable in dims.variables_of(formula) - bound:
                raise TypingError(f"no source gives the size {variable}")
        return type

    def evaluate(self, *operands: Any) -> Array:
        """Asks little of its operands, so that a backend can pass its own tensors."""
        known = {
            source.variable.name: int(
                operands[source.operand].shape[source.index]
                if source.is_axis
                else operands[source.operand].reshape(-1)[source.index]
            )
            for source in self.sources
        }
        wrapped = [dims.evaluate(formula, known) % 2**64 for formula in self.formulas]
        return np.array(wrapped, np.uint64).astype(self.dtype).reshape(self.shape)

    def simplify(self, b: Emitter, *operands: Value) -> Value:
        def read(source: Source) -> Size:
            operand = operands[source.operand]
            return (operand.shape if source.is_axis else b.formulas(operand))[source.index]

        return self.restated(b, read)

    def restated(self, b: Emitter, read: Callable[[Source], Size]) -> Value:
        """The same tensor, given each variable as a formula of ``b``'s own."""
        values = {source.variable: read(source) for source in self.sources}
        formulas = [dims.substitute(formula, values) for formula in self.formulas]
        return b.from_sizes(formulas, self.shape, self.dtype)

    def batch(self, b: Emitter, *operands: Batched) -> Batched | None:
        """The samples share their shapes, though not their elements."""
        if not all(source.is_axis or operands[source.operand].shared for source in self.sources):
            return None

        def read(source: Source) -> Size:
            operand = operands[source.operand]
            return (operand.shape if source.is_axis else b.formulas(operand.value))[source.index]

        return Batched(self.restated(b, read), operands[0].count)


class ShapeOf(Op):
    """The operand's shape as an int64 vector. It remains only where the rank is unknown."""

    name = "shape"

    def infer(self, b: Emitter, x: Value) -> Type:
        shape = x.tensor.shape
        return TensorType(INT64, [VARYING if shape is None else len(shape)])

    def evaluate(self, x: Array) -> Array:
        return np.array(x.shape, INT64)

    def simplify(self, b: Emitter, x: Value) -> Value | None:
        return None if x.type.shape is None else b.vector(x.shape)


class Iota(Op):
    """The int64 vector 0, 1, ..., ``length - 1``. The scalar ``length`` may be 0."""

    size_operands = (0,)

    def infer(self, b: Emitter, length: Value) -> Type:
        return TensorType(INT64, checked_sizes(b, [b.size(length)]))

    def evaluate(self, length: Array) -> Array:
        shape = as_shape(length)
        return np.arange(*shape, dtype=INT64).reshape(shape)  # near 2**63, arange gives nothing


@frozen
class Check(Op):
    """Fail the run with ``message`` unless every bool in ``holds`` is true. It has no result."""

    guards = True

    message: str

    def infer(self, b: Emitter, holds: Value) -> tuple[Type, ...]:
        common_dtype(holds, among=[BOOL])
        return ()

    def evaluate(self, holds: Array) -> tuple[()]:
        if not holds.all():
            raise EvaluationError(self.message)
        return ()

    def simplify(self, b: Emitter, holds: Value) -> tuple[()] | None:
        if holds.constant is not None:
            b.require(dims.condition_of(int(holds.constant.all())), self.message)
            return ()
        if not b.is_symbolic(holds):
            return None
        for truth in b.sizes(holds):
            b.require(dims.condition_of(truth), self.message)
        return ()

    def batch(self, b: Emitter, holds: Batched) -> tuple[()]:
        b.apply(self, holds.value)
        return ()


def checked_sizes(b: Emitter, sizes: Sequence[Size]) -> Sequence[Size]:
    """Sizes that go into a shape. The kernel checks those that are read from data."""
    for size in sizes:
        if not dims.reads_data(size):
            b.require(dims.at_most(0, size), "a size cannot be negative")
    return sizes


def as_shape(sizes: Array) -> list[int]:
    """A size operand in a kernel, where NumPy would give -1 a meaning of its own."""
    shape: list[int] = sizes.reshape(-1).tolist()
    if any(size < 0 for size in shape):
        raise EvaluationError(f"a size cannot be negative, but the sizes are {shape}")
    return shape
