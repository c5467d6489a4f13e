"""Ridding a graph of dtypes that only its weights have."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from contextlib import suppress

import numpy as np

from ir.building.builder import Builder
from ir.building.folding import SMALL
from ir.core import kernels
from ir.core.dtypes import Array, DType
from ir.core.errors import EvaluationError
from ir.core.graph import Graph, Node, Value
from ir.core.liveness import live_nodes
from ir.core.types import TensorType
from ir.passes.rewriter import Rewriter


def fold_away(graph: Graph, dtypes: Collection[DType]) -> Graph:
    """Compute whatever is made from constants in these dtypes, though storage grows by it."""
    nodes = list(graph.walk())
    fixed: dict[Node, None] = {}
    for node in nodes:
        if all(x.producer in fixed for x in node.inputs) and _is_cheap(node):
            fixed[node] = None
    wanted = [y for n in fixed if any(x.dtype in dtypes for x in n.inputs) for y in n.outputs]
    arrays: dict[Value, Array] = {}
    for node in live_nodes(fixed, wanted):
        kernel = kernels.bind(
            node.op, [x.type for x in node.inputs], [y.type for y in node.outputs]
        )
        with (
            suppress(EvaluationError, ArithmeticError, LookupError, ValueError),
            np.errstate(all="ignore"),
        ):
            arrays.update(zip(node.outputs, kernel(*(arrays[x] for x in node.inputs)), strict=True))

    def rule(b: Builder, node: Node, _: Sequence[Value]) -> list[Value] | None:
        is_known = node.inputs and node.outputs and node.outputs[0] in arrays
        return [b.constant(arrays[value]) for value in node.outputs] if is_known else None

    return Rewriter([rule]).apply(graph) if wanted else graph


def _is_cheap(node: Node) -> bool:
    """Whether it can be run now, and makes no more elements than it reads."""
    if node.outputs and node.outputs[0].constant is not None:
        return True
    op = node.op
    if not node.outputs or not op.pure or op.expands or op.subgraphs or not op.defines("evaluate"):
        return False
    budget = max(SMALL, sum(x.tensor.static_size or 0 for x in node.inputs))
    sizes = (y.type.static_size if isinstance(y.type, TensorType) else None for y in node.outputs)
    return all(size is not None and size <= budget for size in sizes)
