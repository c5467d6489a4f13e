"""Computing what depends on constants alone, when it is asked for."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ir.building.builder import Builder
from ir.core import kernels
from ir.core.dtypes import Array
from ir.core.errors import Error, EvaluationError
from ir.core.graph import Node, Value
from ir.core.op import Composite
from ir.passes.legalize import decompose


def can_evaluate(node: Node) -> bool:
    op = node.op
    has_definition = op.defines("evaluate") or isinstance(op, Composite)
    return has_definition and op.pure and not op.expands and not op.subgraphs


def evaluate(wanted: Sequence[Value], arrays: dict[Value, Array]) -> list[Array] | None:
    """The values' elements, or None if a run would fail. ``arrays`` keeps all that is computed."""
    try:
        with np.errstate(all="ignore"):
            return _evaluate(wanted, arrays)
    except (Error, ArithmeticError, LookupError, ValueError):
        return None


def _evaluate(wanted: Sequence[Value], arrays: dict[Value, Array]) -> list[Array]:
    waiting = list(wanted)
    while waiting:
        if (value := waiting.pop()) in arrays:
            continue
        node = value.producer
        if missing := [x for x in node.inputs if x not in arrays]:
            waiting += [value, *missing]
        else:
            results = _results(node, [arrays[x] for x in node.inputs])
            arrays.update(zip(node.outputs, results, strict=True))
    return [arrays[value] for value in wanted]


def _results(node: Node, operands: Sequence[Array]) -> Sequence[Array]:
    if node.op.defines("evaluate"):
        types = ([value.type for value in values] for values in (node.inputs, node.outputs))
        return kernels.bind(node.op, *types)(*operands)
    b = Builder()
    results = b.apply(node.op, *map(b.constant, operands))
    spelled = decompose(b.finish({str(place): y for place, y in enumerate(results)}))
    if not all(inner.op.defines("evaluate") and can_evaluate(inner) for inner in spelled.nodes):
        raise EvaluationError(f"{node.place} needs more than kernels")
    return _evaluate(list(spelled.outputs.values()), {})
