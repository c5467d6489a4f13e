"""``set_dim``, and what happens at a graph's inputs and outputs."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from functools import partial
from numbers import Integral

from ir.building.stand_ins import builder_for
from ir.core import dims
from ir.core.dims import Atom, Dim, Size
from ir.core.errors import Hint, Option, TransformError
from ir.core.graph import Graph, Value
from ir.core.types import TensorType, Type, map_sizes
from ir.ops.batching import Batched
from ir.ops.rules import replaced
from ir.passes.batching.choosing import CHOOSE_INPUTS, Inputs, choose_axes
from ir.passes.batching.outputs import batch_outputs
from ir.passes.batching.rows import MixedRowsError, SharedInputError, single_row
from ir.passes.rewriter import Rewriter, declare_input

_MIXED = Hint(
    "If an input has its batch on another axis, say so with {}. Otherwise export at batch 1.",
    (Option("inputs"),),
)


def set_dim(graph: Graph, index: int = 0, size: str | int = "N", inputs: Inputs = None) -> Graph:
    """The graph with dim ``index`` of its inputs set to ``size``, a name or a number.

    Where that dim is a number, each row of the new graph's batch gets the result that it gets in
    the old graph; a graph that mixes its rows is refused. Where it is symbolic, it is renamed or
    pinned. ``inputs`` names the inputs to change, or maps each to its own axis; the others are
    shared by all rows.
    """
    count = _as_size(size)
    axes = choose_axes(graph, index, count, inputs)
    old = {graph.inputs[name].shape[axis] for name, axis in axes.items()}
    symbols = {atom for dim in old if (atom := dims.as_atom(dim))}
    for name, _, dim in _input_dims(graph):
        if isinstance(count, Dim) and dim == count and count not in old:
            raise TransformError(
                f"{size!r} already names another dim, in input {name!r} "
                f"({graph.inputs[name].type})",
                Hint("Choose a name that the model does not use."),
            )
    rows = next((dim for dim in old if isinstance(dim, int)), None)
    if rows is None or rows == count != 1:
        return _substituted(graph, dict.fromkeys(symbols, count))
    for name, axis, dim in _input_dims(graph):
        if dims.as_atom(dim) in symbols and axes.get(name) != axis:
            raise TransformError(
                f"{dim} cannot be the batch, since it is also dim {axis} of input {name!r}",
                CHOOSE_INPUTS,
            )
    # Beside inputs with a fixed batch, an input with a symbolic one holds as many rows.
    fixed = _substituted(graph, dict.fromkeys(symbols, rows)) if symbols else graph
    if rows == 1:
        return _rebatched(fixed, axes, count, {})
    single, outputs = _single_row(fixed, axes, rows, may_add=inputs is None)
    return _rebatched(single, axes, count, outputs)


def _single_row(
    graph: Graph, axes: dict[str, int], rows: int, may_add: bool
) -> tuple[Graph, dict[str, int | None]]:
    """A vector that turns out to have an entry for each row, such as lengths, joins ``axes``."""
    while True:
        try:
            return single_row(graph, axes, rows)
        except SharedInputError as error:
            name = error.value.name
            if not (may_add and name and error.value.shape == (rows,)):
                raise TransformError(error.message, CHOOSE_INPUTS) from None
            axes[name] = 0
        except MixedRowsError as error:
            raise TransformError(error.message, _MIXED) from None


def _as_size(size: str | int) -> Size:
    if isinstance(size, str) and size:
        return dims.symbol(size)
    if isinstance(size, Integral) and not isinstance(size, bool) and int(size) >= 0:
        return int(size)
    raise TransformError(f"the size must be a name or a number that is not negative, not {size!r}")


def _input_dims(graph: Graph) -> Iterator[tuple[str, int, Size]]:
    for name, value in graph.inputs.items():
        type = value.type
        while not isinstance(type, TensorType):
            type = type.element
        yield from ((name, axis, dim) for axis, dim in enumerate(type.shape or ()))


def _substituted(graph: Graph, sizes: Mapping[Atom, Size]) -> Graph:
    change = partial(dims.substitute, values=sizes)
    types: dict[str, Type] = {n: map_sizes(v.type, change) for n, v in graph.inputs.items()}
    try:
        return Rewriter().apply(graph, types)
    except TransformError as error:
        way_out = "If the model holds only for one sample, set the dim to 1, and then set it again."
        raise TransformError(error.message, error.hint or Hint(way_out)) from error


def _rebatched(
    graph: Graph, axes: Mapping[str, int], count: Size, outputs: Mapping[str, int | None]
) -> Graph:
    b = builder_for(graph)

    def argument(name: str, old: Value) -> Batched:
        if name not in axes:
            return Batched(declare_input(b, name, old, old.type), count)
        type = TensorType(old.dtype, replaced(old.shape, axes[name], count))
        return Batched(b.input(name, type), count, axes[name], 1)

    arguments = [argument(name, value) for name, value in graph.inputs.items()]
    return b.finish(batch_outputs(b, graph, arguments, count, outputs), graph.metadata)
