"""Calling a backend's kernel: what it is promised, and what is asked of its results."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from enum import Enum
from typing import Any

import attrs
import numpy as np

from ir.core import dims
from ir.core.errors import EvaluationError
from ir.core.graph import Node, Value
from ir.core.kernels import Kernel
from ir.core.op import as_tuple
from ir.core.types import TensorType, format_shape
from ir.ops import RandomUniform, Slice
from ir.ops.sizes import as_shape
from ir.runtime.plan import Run
from ir.runtime.tracer import Tracer, may_hold

_START, _LAST, _SIZE, _LENGTH = map(dims.element, ("start", "last", "size", "length"))
_INSIDE = dims.where(dims.at_most(0, _START), dims.indicator(dims.less(_LAST, _LENGTH)), 0)
_IN_RANGE = dims.where(dims.at_most(_SIZE, 0), 1, _INSIDE)


def bind(node: Node, kernel: Callable[..., Any], tracer: Tracer, site: int) -> Kernel:
    op, place = node.op, node.place
    fields = attrs.asdict(op, recurse=False)
    attributes = {key: x.value if isinstance(x, Enum) else x for key, x in fields.items()}

    def call(run: Run, *operands: Any) -> Sequence[Any]:
        given = attributes
        if isinstance(op, Slice):
            _check_sizes(operands[2])
            _check_slice(op, place, tracer, *operands)
        else:
            for position in op.size_operands:
                _check_sizes(as_tuple(operands[position]))
        if isinstance(op, RandomUniform):
            given = {**attributes, "seed": tracer.seed(op.seed, run.key, site, run.trips)}
        return _checked(node, kernel(*operands, **given))

    return call


def _check_sizes(sizes: Sequence[Any]) -> None:
    if any(isinstance(size, int) and size < 0 for size in sizes):
        as_shape(np.array(sizes, object))


def _check_slice(
    op: Slice, place: str, tracer: Tracer, x: Any, starts: Sequence[Any], sizes: Sequence[Any]
) -> None:
    """Most libraries clamp a slice silently."""
    for axis, start, size, step in zip(op.axes, starts, sizes, op.steps, strict=True):
        last, length = start + (size - 1) * step, x.shape[axis]
        known = {"start": start, "last": last, "size": size, "length": length}
        truth = dims.evaluate(_IN_RANGE, known, tracer.compute)
        if not may_hold(truth, tracer, lambda: f"{place}: the slice is out of range"):
            raise EvaluationError(
                f"elements {start} to {last} are outside axis {axis}, of size {length}"
            )


def _checked(node: Node, returned: Any) -> Sequence[Any]:
    """A wrong shape is reported at its cause, before a later op broadcasts it away."""
    results = as_tuple(returned)
    if len(results) != len(node.outputs):
        raise EvaluationError(
            f"the kernel {node.op.name!r} returned {len(results)} results, not {len(node.outputs)}"
        )
    for result, value in zip(results, node.outputs, strict=True):
        if isinstance(value.type, TensorType) and (found := misfit(result, value)):
            raise EvaluationError(
                f"the kernel {node.op.name!r} returned {found}, where {value.type} is expected"
            )
    return results


def misfit(tensor: Any, value: Value) -> str | None:
    """What the tensor is, if it has not the value's rank and fixed sizes."""
    if not hasattr(tensor, "shape"):
        return f"a {type(tensor).__name__}"
    expected, found = value.type.shape, tuple(tensor.shape)
    if expected is None:
        return None
    pairs = zip(found, expected, strict=False)
    differ = [n != size for n, size in pairs if isinstance(size, int) and isinstance(n, int)]
    return (
        f"the shape {format_shape(found)}" if len(found) != len(expected) or any(differ) else None
    )
