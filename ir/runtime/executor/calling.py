"""Calling a backend's kernel: what it is promised, and what is asked of its results."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from enum import Enum
from typing import Any

import attrs
import numpy as np

from ir.core.dtypes import FLOAT32, NARROW_FLOATS
from ir.core.errors import EvaluationError
from ir.core.graph import Node, Value
from ir.core.kernels import Kernel
from ir.core.op import as_tuple
from ir.core.types import TensorType, spell_shape
from ir.ops.layout import Slice
from ir.ops.random import RandomUniform
from ir.ops.sizes import as_shape
from ir.ops.trips import current_trips


def needs_widening(node: Node) -> bool:
    return node.op.widens and any(value.dtype in NARROW_FLOATS for value in node.inputs)


def bind(node: Node, kernels: Mapping[str, Callable[..., Any]], widen: bool) -> Kernel:
    op, kernel = node.op, kernels[node.op.name]
    fields = attrs.asdict(op, recurse=False)
    attributes = {key: x.value if isinstance(x, Enum) else x for key, x in fields.items()}

    def call(*operands: Any) -> Sequence[Any]:
        given = attributes
        if isinstance(op, RandomUniform):
            given = {**attributes, "seed": _seed_of_trip(op.seed)}
        if isinstance(op, Slice):
            _check_slice(op, *operands)
        else:
            for position in op.size_operands:
                as_shape(np.array(operands[position]))
        return _checked(node, kernel(*operands, **given))

    return _widened(call, node, kernels["cast"]) if widen and needs_widening(node) else call


def _widened(call: Kernel, node: Node, cast: Callable[..., Any]) -> Kernel:
    def widened(*operands: Any) -> Sequence[Any]:
        wide = (
            cast(x, dtype=FLOAT32) if value.dtype in NARROW_FLOATS else x
            for x, value in zip(operands, node.inputs, strict=True)
        )
        return [
            cast(y, dtype=value.dtype) if value.dtype in NARROW_FLOATS else y
            for y, value in zip(call(*wide), node.outputs, strict=True)
        ]

    return widened


def _seed_of_trip(seed: int | None) -> int | None:
    trips = current_trips()
    if seed is None or not any(trips):
        return seed
    return int(np.random.SeedSequence([seed, *trips]).generate_state(1)[0])


def _check_slice(op: Slice, x: Any, starts: Sequence[int], sizes: Sequence[int]) -> None:
    """Most libraries clamp a slice silently. The op's own kernel does not, and reads no element."""
    op.evaluate(np.broadcast_to(False, tuple(x.shape)), np.array(starts), np.array(sizes))


def _checked(node: Node, returned: Any) -> Sequence[Any]:
    """A wrong shape is reported at its cause, before a later op broadcasts it away."""
    results = as_tuple(returned)
    if len(results) != len(node.outputs):
        raise EvaluationError(
            f"the kernel {node.op.name!r} returned {len(results)} results, not {len(node.outputs)}"
        )
    for result, value in zip(results, node.outputs, strict=True):
        if isinstance(value.type, TensorType) and (found := _misfit(result, value)):
            raise EvaluationError(
                f"the kernel {node.op.name!r} returned {found}, where {value.type} is expected"
            )
    return results


def _misfit(result: Any, value: Value) -> str | None:
    if not hasattr(result, "shape"):
        return f"a {type(result).__name__}"
    expected, found = value.type.shape, tuple(result.shape)
    fits = expected is None or (
        len(found) == len(expected)
        and all(n == size for n, size in zip(found, expected, strict=True) if isinstance(size, int))
    )
    return None if fits else f"the shape {spell_shape(found)}"
