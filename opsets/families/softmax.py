"""Softmax, LogSoftmax and Hardmax."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import TypeAlias

from ir import Builder, Value
from ir.core import dims
from ir.core.axes import normalize_axis
from ir.core.combiner import MAX
from ir.ops.rules import replaced
from ir.ops.softmax import LogSoftmax, Softmax
from opsets import Node, translates
from opsets.families.tensors.unranked import as_matrix, as_three_axes

Formula: TypeAlias = Callable[[Builder, Value, int], Value]


def softmax(b: Builder, x: Value, axis: int) -> Value:
    return b.emit(Softmax(axis), x)


def _log_softmax(b: Builder, x: Value, axis: int) -> Value:
    return b.emit(LogSoftmax(axis), x)


def _hardmax(b: Builder, x: Value, axis: int) -> Value:
    if x.type.shape is None:
        return b.reshape(_hardmax(b, as_three_axes(b, x, axis), 1), b.shape_of(x))
    length, zeros = x.shape[axis], (0,) * x.rank
    # An empty axis has no greatest element, so it is given one.
    filled = b.pad(x, zeros, replaced(zeros, axis, dims.maximum(1 - length, 0)))
    first = b.unsqueeze(b.arg_reduce(MAX, filled, axis), axis)
    return b.cast(b.eq(b.positions(length, axis, x.rank), first), x.dtype)


def over_flattened_axes(formula: Formula, b: Builder, x: Value, axis: int) -> Value:
    """Before opset 13, all the axes from ``axis`` on count as one."""
    if axis == -1:
        return over_one_axis(formula, b, x, axis)
    if x.type.shape is None:
        return b.reshape(formula(b, as_matrix(b, x, axis), 1), b.shape_of(x))
    axis = normalize_axis(axis, x.rank)
    rows = b.reshape(x, [*x.shape[:axis], dims.product(x.shape[axis:])])
    return b.reshape(formula(b, rows, axis), x.shape)


def over_one_axis(formula: Formula, b: Builder, x: Value, axis: int) -> Value:
    return formula(b, x, axis if x.type.shape is None else normalize_axis(axis, x.rank))


def _translate(formula: Formula, b: Builder, node: Node) -> Value:
    return formula(b, node.input(0), node.integer("axis"))


_FORMULAS: dict[str, Formula] = {
    "Softmax": softmax,
    "LogSoftmax": _log_softmax,
    "Hardmax": _hardmax,
}
for _operator, _formula in _FORMULAS.items():
    translates(_operator, 1, 11)(partial(_translate, partial(over_flattened_axes, _formula)))
    translates(_operator, 13)(partial(_translate, partial(over_one_axis, _formula)))
