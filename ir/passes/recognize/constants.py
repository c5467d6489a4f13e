"""What can be told of a value's elements before a run."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Mapping
from itertools import chain, product, starmap

from ir import ops
from ir.core import dtypes
from ir.core.dtypes import BOOL, FLOATS
from ir.core.graph import Node, Value
from ir.core.op import Op
from ir.passes.recognize.casts import is_exact_cast

MOVES = (ops.Reshape, ops.Broadcast, ops.Transpose, ops.Slice, ops.Take, ops.Gather)
_ARITHMETIC: Mapping[type[Op], Callable[..., float]] = {
    ops.Add: operator.add,
    ops.Sub: operator.sub,
    ops.Mul: operator.mul,
    ops.Neg: operator.neg,
    ops.Max: max,
}
_DEEPEST = 10


def number_in(value: Value) -> float | None:
    """The number that fills a tensor, if one does."""
    node = value.producer
    while isinstance(node.op, ops.Reshape | ops.Broadcast) or is_exact_cast(node):
        node = node.inputs[0].producer
    array = node.outputs[0].constant
    if array is None or not array.size or array.item(0) != array.item(-1):
        return None
    return float(array.item(0)) if (array == array.item(0)).all() else None


def is_all(value: Value, number: float) -> bool:
    return number_in(value) == number


def least(value: Value) -> float:
    """No element is below this. It is ``-inf`` where nothing is known."""
    return _range(value, _DEEPEST)[0]


def _range(value: Value, depth: int) -> tuple[float, float]:
    if value.dtype not in FLOATS:
        return (0, 1) if value.dtype == BOOL else dtypes.finite_range(value.dtype)
    ends = _ends(value.producer, depth) if depth else []
    if not ends or any(map(math.isnan, ends)):
        return -math.inf, math.inf
    low, high = dtypes.finite_range(value.dtype)
    return min(ends) if min(ends) >= low else -math.inf, max(ends) if max(
        ends
    ) <= high else math.inf


def _ends(node: Node, depth: int) -> list[float]:
    """Numbers between which the node's elements lie, or none."""

    def of(*values: Value) -> list[tuple[float, float]]:
        return [_range(value, depth - 1) for value in values]

    match node.op:
        case ops.Constant(array=array) if array.size:
            return [float(array.min()), float(array.max())]
        case ops.Select():
            return [*chain(*of(*node.inputs[1:]))]
        case ops.Concat():
            return [*chain(*of(*node.inputs))] if len(node.inputs) <= 2 else []
        case op if isinstance(op, (*MOVES, ops.Cast)):
            return [*chain(*of(node.inputs[0]))]
        case op if type(op) in _ARITHMETIC:
            return list(starmap(_ARITHMETIC[type(op)], product(*of(*node.inputs))))
    return []
