"""How two graphs' inputs and outputs differ, and the feeds that both take."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from functools import partial

import ir
from frontend.onnx_backend import required_inputs
from frontend.requirements import input_symbols
from ir.core import dims, dtypes
from ir.core.dims import Atom, Condition, Size
from ir.core.types import map_sizes
from ir.passes.rewriter import declare_input, restate_constraints


class IncomparableError(ir.Error):
    """There are no feeds that both graphs take."""


class _Interface:
    """Symbols are named after the first axis that has them, so their own names do not count."""

    def __init__(self, label: str, graph: ir.Graph) -> None:
        self.label, self.graph = label, graph
        places = input_symbols(ir.Graph((), dict(sorted(graph.inputs.items())), {}))
        self._names = {
            atom: dims.symbol(place)
            for name, place in places.items()
            for atom in dims.symbol(name).variables
        }
        self.facts = dims.Facts()
        for constraint in graph.constraints:
            self.facts.assume(self.condition(constraint.condition))

    def size(self, size: Size) -> Size:
        return dims.substitute(size, self._names)

    def condition(self, condition: Condition) -> Condition:
        return condition.map(self.size)

    def follows_from_inputs(self, size: Size) -> bool:
        return dims.variables_of(size) <= self._names.keys()


def interface_differences(first: ir.Graph, second: ir.Graph) -> list[str]:
    a, b = _Interface("A", first), _Interface("B", second)
    found = list(_unshared("input", first.inputs, second.inputs))
    required = required_inputs(first), required_inputs(second)
    for name, x, y in _shared(first.inputs, second.inputs):
        if map_sizes(x, a.size) != map_sizes(y, b.size):
            found.append(f"input {name!r} is {x} in A, and {y} in B")
        if (name in required[0]) != (name in required[1]):
            found.append(f"input {name!r} has a default only in {'AB'[name in required[0]]}")
    if takes_the_same := not found:
        found += [*_stricter(a, b), *_stricter(b, a)]
    found += _unshared("output", first.outputs, second.outputs)
    for name, x, y in _shared(first.outputs, second.outputs):
        if not _is_same_kind(x, y) or (takes_the_same and _sizes_differ(a, x, b, y)):
            found.append(f"output {name!r} is {x} in A, and {y} in B")
    return found


def _shared(
    first: Mapping[str, ir.Value], second: Mapping[str, ir.Value]
) -> list[tuple[str, ir.Type, ir.Type]]:
    return [(name, x.type, second[name].type) for name, x in first.items() if name in second]


def _unshared(
    kind: str, first: Mapping[str, ir.Value], second: Mapping[str, ir.Value]
) -> Iterator[str]:
    for label, own, other in (("A", first, second), ("B", second, first)):
        yield from (f"{kind} {name!r} is only in {label}" for name in own if name not in other)
    if [name for name in first if name in second] != [name for name in second if name in first]:
        yield f"the {kind}s are in the order {list(first)} in A, and {list(second)} in B"


def _stricter(one: _Interface, other: _Interface) -> Iterator[str]:
    for constraint in one.graph.constraints:
        if not constraint.is_routine and other.facts.can_fail(one.condition(constraint.condition)):
            yield f"only {one.label} requires {constraint} ({constraint.reason})"


def _is_same_kind(x: ir.Type, y: ir.Type) -> bool:
    is_same_rank = x.shape is None or y.shape is None or len(x.shape) == len(y.shape)
    return type(x) is type(y) and x.dtype == y.dtype and is_same_rank


def _sizes_differ(a: _Interface, x: ir.Type, b: _Interface, y: ir.Type) -> bool:
    """Sizes that the data decides are left to the runs."""
    return any(
        all(side.facts.can_fail(dims.equal(a.size(one), b.size(other))) for side in (a, b))
        for one, other in zip(x.shape or (), y.shape or (), strict=False)
        if a.follows_from_inputs(one) and b.follows_from_inputs(other)
    )


def common_inputs(first: ir.Graph, second: ir.Graph) -> ir.Graph:
    """A graph of nothing but inputs and constraints, which takes the feeds that both do."""
    required = set(required_inputs(first)), set(required_inputs(second))
    if required[0] - second.inputs.keys() and required[1] - first.inputs.keys():
        raise IncomparableError("each has an input that the other lacks")
    pins: dict[Atom, Size] = {}
    for name, x, y in _shared(first.inputs, second.inputs):
        are_floats = type(x) is type(y) and dtypes.FLOATS.issuperset([x.dtype, y.dtype])
        if not _is_same_kind(x, y) and not (
            are_floats and len(x.shape or ()) == len(y.shape or ())
        ):
            raise IncomparableError(f"no value of input {name!r} fits both")
        for one, other in zip(x.shape or (), y.shape or (), strict=False):
            if (atom := dims.as_atom(one)) and isinstance(other, int):
                pins[atom] = other
    b = ir.Builder()
    for name in {**first.inputs, **second.inputs}:
        values = [graph.inputs[name] for graph in (first, second) if name in graph.inputs]
        value = next((x for x in values if x.type.shape is not None), values[0])
        pinned = map_sizes(value.type, partial(dims.substitute, values=pins))
        if name in required[0] | required[1]:
            b.input(name, pinned)
        else:
            declare_input(b, name, value, pinned)
    try:
        for graph in (first, second):
            _require_fit(b, graph)
    except ir.TypingError:
        raise IncomparableError("no sizes of the inputs fit both") from None
    return b.finish({})


def _require_fit(b: ir.Builder, graph: ir.Graph) -> None:
    types = [b.inputs[name].type for name in graph.inputs]
    sizes: dict[Size, Size] = {}
    for value, type in zip(graph.inputs.values(), types, strict=True):
        for own, common in zip(value.type.shape or (), type.shape or (), strict=False):
            needed = own if isinstance(own, int) else sizes.setdefault(own, common)
            b.require(dims.equal(needed, common))
    restate_constraints(b, graph, types)
