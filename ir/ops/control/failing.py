"""Branches that can only fail. Models have them where the shapes at hand never lead."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ir.core.dtypes import STRING
from ir.core.emitter import Emitter
from ir.core.graph import Graph, Value
from ir.core.types import OptionalType, SequenceType, Type
from ir.ops.containers.optionals import OptionalEmpty
from ir.ops.containers.sequences import SequenceOf
from ir.ops.sizes import Check


def always_fails(graph: Graph) -> bool:
    known = (node.inputs[0].constant for node in graph.nodes if isinstance(node.op, Check))
    return any(holds is not None and not holds.all() for holds in known)


def fail(b: Emitter, message: str, like: Sequence[Value]) -> list[Value]:
    """Fail the run, and give results of the right kinds, which nothing will ever read."""
    b.check(b.constant(False), message)
    return [_stand_in(b, value.type) for value in like]


def _stand_in(b: Emitter, type: Type) -> Value:
    if isinstance(type, SequenceType):
        return b.emit(SequenceOf(type.dtype))
    if isinstance(type, OptionalType):
        return b.emit(OptionalEmpty(type.element))
    blank = "" if type.dtype == STRING else 0
    return b.constant(np.full([0] * len(type.shape or ()), blank, type.dtype))
