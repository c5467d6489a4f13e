"""``convert``'s options, on a graph that is already stored."""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial
from typing import Any

from ir import Graph, InputError, TensorType, Type
from ir.building.stand_ins import builder_for
from ir.core import dims
from ir.core.dims import Atom, Size
from ir.core.op import Input
from ir.core.types import VARYING, map_sizes
from ir.passes.rewriter import Rewriter, declare_input
from opsets.engine.model import Shapes, bound_constant, with_shape


def specialize(
    graph: Graph, shapes: Shapes, constants: Mapping[str, Any], freeze_defaults: bool
) -> Graph:
    """The graph with symbols pinned or renamed, and inputs bound. It is the same if none are."""
    for name in sorted((shapes.keys() | constants.keys()) - graph.inputs.keys()):
        raise InputError(f"there is no input {name!r}; the inputs are {list(graph.inputs)}")
    types = {name: value.type for name, value in graph.inputs.items()}
    asked = {name: with_shape(name, types[name], shape) for name, shape in shapes.items()}
    arrays = {n: bound_constant(n, asked.get(n, types[n]), x) for n, x in constants.items()}
    for name, value in graph.inputs.items() if freeze_defaults else ():
        op = value.producer.op
        if isinstance(op, Input) and op.default is not None and name not in shapes:
            arrays.setdefault(name, op.default)
    asked |= {name: TensorType.of(array) for name, array in arrays.items()}
    if not asked:
        return graph

    narrowed = partial(dims.substitute, values=_symbols_given(types, asked))
    b, arguments = builder_for(graph), []
    for name, value in graph.inputs.items():
        if name in arrays:
            arguments.append(b.constant(arrays[name]))
        elif name in asked and value.type.shape is None:
            arguments.append(declare_input(b, name, value, asked[name]))
        else:
            arguments.append(declare_input(b, name, value, map_sizes(value.type, narrowed)))
    results = Rewriter().inline(b, graph, arguments)
    return b.finish(dict(zip(graph.outputs, results, strict=True)), graph.metadata)


def _symbols_given(types: Mapping[str, Type], asked: Mapping[str, Type]) -> dict[Atom, Size]:
    """Nothing can be freed, since lowering has made use of all that the types said."""
    given: dict[Atom, Size] = {}
    for name, new in asked.items():
        old = types[name]
        if old.shape is None or new.shape is None:
            continue
        fits = len(old.shape) == len(new.shape)
        for was, now in zip(old.shape, new.shape, strict=False):
            if now != VARYING and (symbol := dims.as_atom(was)):
                fits &= given.setdefault(symbol, now) == now
            else:
                fits &= was == now or (now == VARYING and not isinstance(was, int))
        if not fits:
            raise InputError(
                f"input {name!r} is stored as {old}, and cannot be {new}: a stored graph's symbols "
                "can be pinned or renamed, each in one way, but to free a size takes re-batching"
            )
    return given
