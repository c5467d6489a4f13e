"""Computing in one dtype what a graph computes in another."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import attrs
import numpy as np

from ir.building.builder import Builder
from ir.core import dtypes
from ir.core.dtypes import DType
from ir.core.errors import TransformError
from ir.core.graph import Graph, Node, Value
from ir.core.types import TensorType, Type
from ir.ops.convert import Bitcast
from ir.passes.rewriter import Rewriter


def retype(graph: Graph, changes: Mapping[DType, DType]) -> Graph:
    """Replace dtypes everywhere: in inputs, outputs, constants and the fields of ops."""

    def changed_type(type: Type) -> Type:
        if isinstance(type, TensorType):
            return attrs.evolve(type, dtype=changes.get(type.dtype, type.dtype))
        return attrs.evolve(type, element=changed_type(type.element))

    def changed_field(field: object) -> object:
        if isinstance(field, np.dtype):
            return changes.get(field, field)
        if isinstance(field, np.ndarray) and field.dtype in changes:
            with np.errstate(over="ignore"):
                return field.astype(changes[field.dtype])
        return changed_type(field) if isinstance(field, Type) else field

    def rule(b: Builder, node: Node, operands: Sequence[Value]) -> Sequence[Value]:
        op = node.op
        if isinstance(op, Bitcast):
            for dtype in changes.keys() & {op.dtype, node.inputs[0].dtype}:
                raise TransformError(f"{node.place} depends on the bits of {dtypes.spell(dtype)}")
        fields = attrs.asdict(op, recurse=False)
        new = {k: now for k, was in fields.items() if (now := changed_field(was)) is not was}
        return Rewriter([rule]).emit(b, attrs.evolve(op, **new) if new else op, operands)

    return Rewriter([rule]).apply(
        graph, {name: changed_type(v.type) for name, v in graph.inputs.items()}
    )
