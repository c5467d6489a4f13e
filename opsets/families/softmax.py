"""Softmax, LogSoftmax and Hardmax."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import TypeAlias

from ir import Builder, Value, dims
from ir.ops.reduce import MAX
from ir.ops.rules import normalize_axis, replaced
from ir.ops.softmax import LogSoftmax, Softmax
from opsets import Node, translates

Formula: TypeAlias = Callable[[Builder, Value, int], Value]


def _softmax(b: Builder, x: Value, axis: int) -> Value:
    return b.emit(Softmax(axis), x)


def _log_softmax(b: Builder, x: Value, axis: int) -> Value:
    return b.emit(LogSoftmax(axis), x)


def _hardmax(b: Builder, x: Value, axis: int) -> Value:
    length, zeros = x.shape[axis], (0,) * x.rank
    # An empty axis has no greatest element, so it is given one.
    filled = b.pad(x, zeros, replaced(zeros, axis, dims.maximum(1 - length, 0)))
    first = b.unsqueeze(b.arg_reduce(MAX, filled, axis), axis)
    return b.cast(b.eq(b.positions(length, axis, x.rank), first), x.dtype)


def _over_flattened_axes(formula: Formula, b: Builder, node: Node) -> Value:
    """Before opset 13, all the axes from ``axis`` on count as one."""
    (x,) = node.inputs
    axis = node.integer("axis")
    if axis == -1:
        return _over_one_axis(formula, b, node)
    axis = normalize_axis(axis, x.rank)
    rows = b.reshape(x, [*x.shape[:axis], dims.product(x.shape[axis:])])
    return b.reshape(formula(b, rows, axis), x.shape)


def _over_one_axis(formula: Formula, b: Builder, node: Node) -> Value:
    (x,) = node.inputs
    return formula(b, x, node.integer("axis") if x.type.shape is None else node.axis(x.rank))


_FORMULAS: dict[str, Formula] = {
    "Softmax": _softmax,
    "LogSoftmax": _log_softmax,
    "Hardmax": _hardmax,
}
for _operator, _formula in _FORMULAS.items():
    translates(_operator, 1, 11)(partial(_over_flattened_axes, _formula))
    translates(_operator, 13)(partial(_over_one_axis, _formula))
