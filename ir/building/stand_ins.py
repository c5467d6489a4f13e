"""A builder that writes some dtypes in the place of others."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import attrs
import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from ir.building.builder import Builder
from ir.core import dtypes
from ir.core.dims import Size
from ir.core.dtypes import FLOATS, INT64, Array, DType
from ir.core.emitter.essentials import Closure
from ir.core.errors import OversizedError
from ir.core.graph import Graph, Value
from ir.core.op import Constant, Op
from ir.core.types import TensorType, Type


class StandInBuilder(Builder):
    """Whatever asks for one of the keys of ``stand_ins`` gets its value: ops' rules too."""

    def __init__(
        self,
        name: str,
        parent: StandInBuilder | None = None,
        stand_ins: Mapping[DType, DType] | None = None,
    ) -> None:
        super().__init__(name, parent)
        self.stand_ins: Mapping[DType, DType] = (
            parent.stand_ins
            if parent
            else {old: new for old, new in (stand_ins or {}).items() if old != new}
        )
        self._index_dtype = self.stand_ins.get(INT64, INT64)
        self._symbols.wrapping.index_dtype = self._index_dtype

    def input(self, name: str, type: Type, default: Array | None = None) -> Value:
        default = None if default is None else self._array(default)
        return super().input(name, self._type(type), default)

    def constant(self, array: ArrayLike, dtype: DTypeLike | None = None) -> Value:
        return super().constant(self._array(np.asarray(array, dtype)))

    def apply(self, op: Op, *operands: Value) -> tuple[Value, ...]:
        if isinstance(op, Constant) and op.array.dtype in self.stand_ins:
            return (self.constant(op.array),)
        return super().apply(self._op(op) if self.stand_ins else op, *operands)

    def from_sizes(self, formulas: Iterable[Size], shape: tuple[int, ...], dtype: DType) -> Value:
        if dtype == INT64 and dtype in self.stand_ins:
            plain = map(self.simplify, formulas)
            formulas = [int(self._array(np.array(n))) if isinstance(n, int) else n for n in plain]
        return super().from_sizes(formulas, shape, self.stand_ins.get(dtype, dtype))

    def finish(
        self, outputs: Mapping[str, Value], metadata: Mapping[str, Any] | None = None
    ) -> Graph:
        graph = super().finish(outputs, metadata)
        graph.index_dtype = self._index_dtype
        return graph

    def close(self, results: Sequence[Value]) -> Closure:
        closure = super().close(results)
        closure.graph.index_dtype = self._index_dtype
        return closure

    def _infer(self, op: Op, operands: Sequence[Value]) -> Sequence[Type]:
        return [self._type(type) for type in super()._infer(op, operands)]

    def _type(self, type: Type) -> Type:
        if type.dtype not in self.stand_ins:
            return type
        if isinstance(type, TensorType):
            return attrs.evolve(type, dtype=self.stand_ins[type.dtype])
        return attrs.evolve(type, element=self._type(type.element))

    def _op(self, op: Op) -> Op:
        changed = {
            name: self.stand_ins.get(x, x) if isinstance(x, np.dtype) else self._type(x)
            for name, x in attrs.asdict(op, recurse=False).items()
            if isinstance(x, np.dtype | Type)
        }
        return attrs.evolve(op, **changed) if changed else op

    def _array(self, array: Array) -> Array:
        """The ends of a dtype's range mean "no limit", and so do those of its stand-in."""
        if (new := self.stand_ins.get(array.dtype)) is None:
            return array
        with np.errstate(over="ignore"):
            result = array.astype(new)
        (least, greatest), (low, high) = map(dtypes.finite_range, (array.dtype, new))
        if least < low or high < greatest:
            outside = np.isfinite(array) & ((array < low) | (array > high))
            unlimited = outside & ((array > greatest // 2) | (array < least // 2))
            if new not in FLOATS or new.itemsize < 4:  # as in a cast, a double may overflow
                for number in array[outside & ~unlimited][:1]:
                    raise OversizedError(
                        f"the constant {number} does not fit {dtypes.onnx_name(new)}"
                    )
            result[unlimited] = np.where(array[unlimited] > 0, high, low)
        return result


def builder_for(graph: Graph) -> Builder:
    """A builder whose sizes and indices are of the same dtype as the graph's."""
    if graph.index_dtype == INT64:
        return Builder(graph.name)
    return StandInBuilder(graph.name, stand_ins={INT64: graph.index_dtype})
