"""From an output that departs, back to the first value that does."""

from __future__ import annotations

from typing import Any

import networkx
from attrs import frozen

import ir
from frontend.cli.verification.resizing import Values
from frontend.comparison.measuring import Difference, cast, measure
from ir.core import dtypes


@frozen
class Departure:
    """``value`` is A's. ``weights`` are the constants that it reads, and that differ too."""

    output: str
    of_output: Difference
    name: str
    value: ir.Value
    of_value: Difference
    weights: list[str]
    is_narrowed_down: bool
    """False if the graphs share no name on the way, so that nothing inside could be compared."""


def fed(graph: ir.Graph, feeds: Values) -> Values:
    """The feeds that the graph takes, with floats in its own dtypes."""
    dtype_of = {name: value.dtype for name, value in graph.inputs.items() if name in feeds}
    return {n: cast(feeds[n], t) if t in dtypes.FLOATS else feeds[n] for n, t in dtype_of.items()}


def difference_of(
    value: ir.Value, expected: Any, found: Any, tolerance: float | None
) -> Difference:
    """Floats of two dtypes are compared in A's. The tolerance is for floats alone."""
    if value.dtype not in dtypes.FLOATS:
        return measure(expected, found, None, isinstance(value.producer.op, ir.ops.Quantize))
    if getattr(found, "dtype", None) in dtypes.FLOATS:
        found = cast(found, value.dtype)
    return measure(expected, found, tolerance)


def trace(
    first: ir.Graph,
    second: ir.Graph,
    feeds: Values,
    output: str,
    of_output: Difference,
    tolerance: float | None,
) -> Departure:
    """Values are paired by name. One that agrees clears those before it, which may be namesakes."""
    differences = _named_differences(first, second, feeds, output, tolerance)
    end = first.outputs[output]
    suspects = {end}
    for node in reversed(first.nodes):
        if not suspects.isdisjoint(node.outputs):
            suspects.update(
                x for x in node.inputs if x not in differences or differences[x].departs
            )
    values = (value for node in first.nodes for value in node.outputs)
    departing = [x for x in values if x in suspects and x in differences and x is not end]
    value = next((x for x in departing if x.constant is None), end)
    origin = value.producer.origin
    weights = [
        str(x.name)
        for x in departing
        if x.constant is not None and any(user.origin == origin for user in x.users)
    ]
    if value is not end:
        return Departure(
            output, of_output, str(value.name), value, differences[value], weights, True
        )
    inner = [x for x in _before(first, end) if x.name and x.producer.inputs and x is not end]
    is_narrowed_down = not inner or any(x in differences for x in inner)
    return Departure(output, of_output, output, end, of_output, weights, is_narrowed_down)


def _named_differences(
    first: ir.Graph, second: ir.Graph, feeds: Values, output: str, tolerance: float | None
) -> dict[ir.Value, Difference]:
    leading = _before(second, second.outputs[output])
    names = {x.name for x in _before(first, first.outputs[output])} - {None}
    found: dict[str | None, Any] = {}
    differences: dict[ir.Value, Difference] = {}

    def keep(value: ir.Value, result: Any) -> None:
        if value in leading and value.name in names:
            found[value.name] = result

    def judge(value: ir.Value, result: Any) -> None:
        if value.name in found:
            differences[value] = difference_of(value, result, found[value.name], tolerance)

    ir.run(second, fed(second, feeds), observe=keep)
    ir.run(first, fed(first, feeds), observe=judge)
    return differences


def _before(graph: ir.Graph, value: ir.Value) -> set[ir.Value]:
    nodes = networkx.ancestors(graph.nx, value.producer)
    return {value, *(x for node in nodes for x in node.outputs)}
