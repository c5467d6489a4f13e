"""``set_dim``, and what happens at a graph's inputs and outputs."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from functools import partial
from numbers import Integral

from ir.building.builder import Builder
from ir.core import dims
from ir.core.dims import Atom, Dim, Size
from ir.core.errors import Hint, TransformError
from ir.core.graph import Graph, Value
from ir.core.types import TensorType, Type, map_sizes
from ir.ops.batching import Batched
from ir.ops.rules import replaced
from ir.passes.batching.choosing import CHOOSE_INPUTS, Inputs, choose_axes
from ir.passes.batching.outputs import batch_outputs
from ir.passes.rewriter import Rewriter, declare_input


def set_dim(graph: Graph, index: int = 0, size: str | int = "N", inputs: Inputs = None) -> Graph:
    """The graph with dim ``index`` of its inputs set to ``size``, a name or a number.

    Where that dim is 1, the new graph on N samples equals the old graph on each sample, joined.
    Where it is symbolic, it is renamed or pinned. ``inputs`` names the inputs to change, or maps
    each to its own axis; the others are shared by all samples.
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
    if 1 not in old:
        return _substituted(graph, dict.fromkeys(symbols, count))
    for name, axis, dim in _input_dims(graph):
        if dims.as_atom(dim) in symbols and axes.get(name) != axis:
            raise TransformError(
                f"{dim} cannot be the batch, since it is also dim {axis} of input {name!r}",
                CHOOSE_INPUTS,
            )
    # Beside inputs that hold one sample, an input with a symbolic batch holds one too.
    single = _substituted(graph, dict.fromkeys(symbols, 1)) if symbols else graph
    return _rebatched(single, axes, count)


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


def _rebatched(graph: Graph, axes: Mapping[str, int], count: Size) -> Graph:
    b = Builder(graph.name)

    def argument(name: str, old: Value) -> Batched:
        if name not in axes:
            return Batched(declare_input(b, name, old, old.type), count)
        type = TensorType(old.dtype, replaced(old.shape, axes[name], count))
        return Batched(b.input(name, type), count, axes[name], 1)

    arguments = [argument(name, value) for name, value in graph.inputs.items()]
    return b.finish(batch_outputs(b, graph, arguments, count), graph.metadata)
