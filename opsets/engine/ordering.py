"""The nodes that a graph's outputs need, in an order in which they can run."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import TypeAlias

from onnx import GraphProto, NodeProto, ValueInfoProto

from opsets.errors import InvalidModelError

_Names: TypeAlias = Sequence[Sequence[str]]


def subgraphs_of(node: NodeProto) -> Iterator[GraphProto]:
    for attribute in node.attribute[:]:  # protobuf slices a field in half the time that it iterates
        if attribute.HasField("g"):
            yield attribute.g
        yield from attribute.graphs[:]


def live_nodes(nodes: Sequence[NodeProto], outputs: Iterable[str]) -> list[NodeProto]:
    nodes = list(nodes)
    made, read = [node.output[:] for node in nodes], [list(reads(node)) for node in nodes]
    return [nodes[index] for index in live_order(made, read, list(outputs))]


def live_order(made: _Names, read: _Names, outputs: Sequence[str]) -> list[int]:
    """Given what each node makes and reads. The model's own order is kept wherever it is valid."""
    defined = [name for names in made for name in names if name]
    if len(distinct := set(defined)) < len(defined):
        seen: set[str] = set()
        for name in defined:
            if name in seen:
                raise InvalidModelError(f"value {name!r} is defined twice")
            seen.add(name)
    needed, order = set(outputs), []
    for index in reversed(range(len(made))):
        needed.discard("")
        if not needed.isdisjoint(made[index]):
            needed.difference_update(made[index])
            needed.update(read[index])
            order.append(index)
    return order[::-1] if needed.isdisjoint(distinct) else _sorted_afresh(made, read, outputs)


def _sorted_afresh(made: _Names, read: _Names, outputs: Sequence[str]) -> list[int]:
    import networkx  # takes longer than converting most models

    maker = {name: index for index, names in enumerate(made) for name in names if name}
    needs: dict[int, list[int]] = {}
    pending = [maker[name] for name in outputs if name in maker]
    while pending:
        if (index := pending.pop()) not in needs:
            needs[index] = [maker[name] for name in read[index] if name in maker]
            pending += needs[index]
    flow: networkx.DiGraph[int] = networkx.DiGraph()
    flow.add_nodes_from(needs)
    flow.add_edges_from((need, index) for index, needed in needs.items() for need in needed)
    try:
        return list(networkx.lexicographical_topological_sort(flow))
    except networkx.NetworkXUnfeasible:
        cycle = ", ".join(repr(made[index][0]) for index, _ in networkx.find_cycle(flow))
        raise InvalidModelError(f"there is a cycle through {cycle}") from None


def names_needed(graph: GraphProto, outputs: Sequence[str]) -> set[str]:
    """Every name on which these outputs of a graph depend."""
    return {*outputs, *(name for node in live_nodes(graph.node, outputs) for name in reads(node))}


def reads(node: NodeProto) -> Iterator[str]:
    """A node's inputs, and what its subgraphs take from outside."""
    yield from node.input[:]
    for graph in subgraphs_of(node):
        yield from captures(graph)


def captures(graph: GraphProto) -> set[str]:
    """The names that a subgraph takes from outside."""
    own = {item.name for item in graph.input} | _initializer_names(graph)
    own.update(name for inner in graph.node for name in inner.output)
    used = {name for inner in graph.node for name in reads(inner)}
    return (used | {output.name for output in graph.output}) - own


def parameters(graph: GraphProto, count: int) -> list[ValueInfoProto]:
    """The inputs to which a subgraph's ``count`` arguments go.

    Up to IR version 3 its initializers had to be listed as inputs too, and may stand anywhere.
    """
    constants = _initializer_names(graph)
    required = [item for item in graph.input if item.name not in constants]
    if len(required) == count:
        return required
    if count > len(graph.input) or any(item.name not in constants for item in graph.input[count:]):
        raise InvalidModelError(
            f"subgraph {graph.name!r} has {len(graph.input)} inputs, but is given {count}"
        )
    return graph.input[:count]


def _initializer_names(graph: GraphProto) -> set[str]:
    sparse = (tensor.values for tensor in graph.sparse_initializer)
    return {tensor.name for tensor in (*graph.initializer, *sparse)}


def place_of(node: NodeProto) -> str:
    """How a list of problems refers to a node."""
    return f"node {node.name or next(filter(None, node.output), node.op_type)!r}"
