"""``extract``: the part of a graph between some values and others."""

from __future__ import annotations

import difflib
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import TypeAlias

from ir.core.errors import TransformError
from ir.core.graph import Graph, Node, Value
from ir.core.op import Input
from ir.passes.cutting.cutter import Cutter

Ports: TypeAlias = Iterable[Value | str] | Value | str | None


def extract(graph: Graph, inputs: Ports = None, outputs: Ports = None) -> Graph:
    """The graph that computes ``outputs`` from ``inputs``, each a value or the name of one.

    Without ``inputs``, it takes those of the graph's that it needs. Without ``outputs``, it gives
    the graph's. A size that is a formula becomes a symbol of its own, named ``value[axis]``.
    """
    named = {v.name: v for node in graph.nodes for v in node.outputs if v.name}
    named |= {**graph.inputs, **graph.outputs}
    given = {} if inputs is None else _ports(graph, inputs, named)
    wanted = graph.outputs if outputs is None else _ports(graph, outputs, named)
    if not wanted:
        raise TransformError("a cut needs at least one output")
    if len(set(given.values())) < len(given):
        raise TransformError(f"two of the inputs {list(given)} are the same value")
    own = {value: name for name, value in graph.inputs.items()}

    def boundary(value: Value) -> str | None:
        op = value.producer.op
        if isinstance(op, Input) and op.default is None and inputs is not None:
            raise TransformError(
                f"the outputs also depend on input {own[value]!r}, or on its shape; "
                "add it to the inputs, or cut every path from it"
            )
        return own.get(value)

    cutter = Cutter(graph)
    region = cutter.region(given, wanted.values(), boundary)
    origins, inside = {node.origin for node in region.nodes}, region.values
    guards: list[Node] = []
    for node in graph.nodes:
        if node.op.guards and node.origin in origins and node not in region.nodes:
            with suppress(TransformError):  # it checks something on the other side of the cut
                cutter.region(given, [node], lambda x: "" if x in inside else boundary(x))
                guards.append(node)
    region = cutter.region(given, [*wanted.values(), *guards], boundary)
    region.inputs = given | {n: v for n, v in graph.inputs.items() if n in region.inputs}
    return cutter.cut(region, wanted)


def _ports(graph: Graph, ports: Ports, named: Mapping[str, Value]) -> dict[str, Value]:
    found: dict[str, Value] = {}
    nodes = set(graph.nodes)
    for port in [ports] if isinstance(ports, str | Value) else ports or ():
        if isinstance(port, Value):
            if port.producer not in nodes:
                raise TransformError(f"{port!r} belongs to another graph, or to a subgraph")
            found[port.name or f"{port.producer.op.name}.{len(found)}"] = port
        elif port in named:
            found[port] = named[port]
        else:
            close = difflib.get_close_matches(str(port), list(named), 3)
            raise TransformError(
                f"no value of the graph is named {port!r}; conversion may have merged or folded it"
                + (f". The closest names are {close}" if close else "")
            )
    return found
