"""Which axis of which inputs ``set_dim`` is to change."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from typing import TypeAlias, cast

from ir.core.dims import Size
from ir.core.errors import Hint, Option, TransformError
from ir.core.graph import Graph, Value
from ir.core.op import Input
from ir.core.types import TensorType

Inputs: TypeAlias = Collection[str] | Mapping[str, int] | None

CHOOSE_INPUTS = Hint(
    "Name the inputs that carry the batch, or give each its axis, with {}.", (Option("inputs"),)
)
GIVE_SHAPES = Hint("Convert the model with {} so that the rank is known.", (Option("shapes"),))


def choose_axes(graph: Graph, index: int, size: Size, inputs: Inputs) -> dict[str, int]:
    """For each input that changes, the axis, counted from the front."""
    if inputs is None:
        inputs = _having_dim(graph, index)
    if not isinstance(inputs, Mapping):
        inputs = dict.fromkeys([inputs] if isinstance(inputs, str) else inputs, index)
    if not inputs:
        found = ", ".join(f"{name!r} is {value.type}" for name, value in graph.inputs.items())
        raise TransformError(
            f"no input is chosen to have its dim {index} set: {found or 'there are none'}",
            CHOOSE_INPUTS,
        )
    axes = {name: _checked_axis(graph, name, axis) for name, axis in inputs.items()}
    sizes = {name: graph.inputs[name].shape[axis] for name, axis in axes.items()}
    fixed = {name: old for name, old in sizes.items() if isinstance(old, int)}
    first = min(fixed, key=lambda name: fixed[name] != 1, default="")
    for name, old in fixed.items():
        if old != fixed[first] or old == 0 != size:
            clash = (
                f"but input {first!r} has a batch of {fixed[first]}" if old else "so it has no rows"
            )
            raise TransformError(
                f"input {name!r} is {graph.inputs[name].type}: its dim {axes[name]} is fixed at "
                f"{old}, {clash}",
                Hint("Leave it out or give it another axis with {}.", (Option("inputs"),)),
            )
    return axes


def _having_dim(graph: Graph, index: int) -> list[str]:
    tensors = {
        name: value
        for name, value in graph.inputs.items()
        if isinstance(value.type, TensorType) and cast(Input, value.producer.op).default is None
    }
    having = {n: v for n, v in tensors.items() if v.type.shape is None or _has_axis(v, index)}
    # A vector of fixed length beside other inputs is a list of settings, such as three scales.
    settings = [n for n, v in having.items() if _is_fixed_vector(v)]
    return [name for name in having if name not in settings] or settings


def _checked_axis(graph: Graph, name: str, axis: int) -> int:
    if name not in graph.inputs:
        raise TransformError(f"there is no input {name!r}; the inputs are {list(graph.inputs)}")
    value = graph.inputs[name]
    if not isinstance(value.type, TensorType):
        raise TransformError(f"input {name!r} is {value.type}, which has no dims", CHOOSE_INPUTS)
    if value.type.shape is None:
        raise TransformError(f"input {name!r} has an unknown rank", GIVE_SHAPES)
    if not _has_axis(value, axis):
        raise TransformError(
            f"input {name!r} is {value.type}, which has no dim {axis}", CHOOSE_INPUTS
        )
    return axis % value.rank


def _has_axis(value: Value, axis: int) -> bool:
    return axis in range(-value.rank, value.rank)


def _is_fixed_vector(value: Value) -> bool:
    shape = value.type.shape
    return shape is not None and len(shape) == 1 and isinstance(shape[0], int) and shape[0] != 1
